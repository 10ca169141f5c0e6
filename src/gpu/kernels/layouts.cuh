// How a stage lies in shared memory. Each layout maps (row, byte) to an offset such that neither
// the copies in nor the reads out meet twice in one bank.
#pragma once

#include "core/arithmetic.hpp"

namespace twofour::gpu {

inline constexpr unsigned kBankBytes = 128;  // of all the banks, once round

// Row after row. A warp reads the same 16-byte chunk of eight rows at once, so each row's chunks
// are permuted by XOR. With rows of 128 bytes:
//
//   row 0   0 1 2 3 4 5 6 7
//   row 1   1 0 3 2 5 4 7 6
//   row 2   2 3 0 1 6 7 4 5   ...
template <unsigned kRowCount, unsigned kBytesInRow>
struct Swizzled {
  static constexpr unsigned kRows = kRowCount;
  static constexpr unsigned kRowBytes = kBytesInRow;
  static constexpr unsigned kPieceBytes = 16;
  static constexpr unsigned kBytes = kRows * kRowBytes;

  static constexpr unsigned offset(unsigned row, unsigned byte) {
    constexpr unsigned kSpan = kRowBytes < kBankBytes ? kRowBytes : kBankBytes;
    const unsigned turn = row % 8 / (kBankBytes / kSpan);
    return row * kRowBytes + (byte ^ turn * kPieceBytes);
  }

  static constexpr unsigned add(unsigned address, unsigned offset) {
    return (address ^ offset % kBankBytes) + offset / kBankBytes * kBankBytes;
  }
};

// For the metadata and the scales, of which a warp reads one small piece of sixteen rows: the first
// piece of every row, then the second. The gap between them spreads one row's copies over the
// banks.
template <unsigned kRowCount, unsigned kPieces, unsigned kBytesInPiece>
struct Columns {
  static constexpr unsigned kRows = kRowCount;
  static constexpr unsigned kPieceBytes = kBytesInPiece;
  static constexpr unsigned kRowBytes = kPieces * kPieceBytes;
  static constexpr unsigned kColumnBytes = kRows * kPieceBytes + kBankBytes / kPieces;
  static constexpr unsigned kBytes = round_up(kPieces * kColumnBytes, kBankBytes);

  static constexpr unsigned offset(unsigned row, unsigned byte) {
    return byte / kPieceBytes * kColumnBytes + row * kPieceBytes + byte % kPieceBytes;
  }

  static constexpr unsigned add(unsigned address, unsigned offset) { return address + offset; }
};

}  // namespace twofour::gpu
