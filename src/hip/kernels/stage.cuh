// A stage of K in LDS, and its way there. CDNA3 has no wide copy from memory to LDS, so the next
// stage waits in registers.
#pragma once

#include "core/groups.hpp"
#include "gpu/kernels/block.cuh"
#include "gpu/kernels/layouts.cuh"
#include "hip/kernels/smfmac.cuh"
#include "hip/tiles.hpp"

namespace twofour::hip {

// [ inputs | values | positions ]
template <class Tile, DType kType>
struct Stage {
  static constexpr int kDepth = Tile::depth(kType);

  using Inputs = Swizzled<Tile::kCols, Tile::kInputBytes>;
  using Values = Swizzled<Tile::kRows, Tile::kValueBytes>;
  using Positions = Columns<Tile::kRows, kDepth / 8 / 4, 4>;

  static constexpr unsigned kValuesAt = Inputs::kBytes;
  static constexpr unsigned kPositionsAt = kValuesAt + Values::kBytes;
  static constexpr unsigned kBytes = kPositionsAt + Positions::kBytes;
};

// One thread's share of a Layout: the same piece of every few rows, so that neighbouring lanes read
// neighbouring bytes.
template <class Layout, int kPieceBytes>
class Feed {
  using Piece = Vector<Word, kPieceBytes / 4>;
  static constexpr unsigned kPiecesInRow = Layout::kRowBytes / kPieceBytes;
  static constexpr unsigned kRowsAtOnce = kProductThreads / kPiecesInRow;
  static constexpr int kPieces = ceil_div(Layout::kRows, kRowsAtOnce);

 public:
  // Rows past the matrix repeat its last. Their sums are never stored, so that is all that the main
  // loop needs for those two edges.
  TWOFOUR_DEVICE Feed(const Strided& matrix, int first_row, int rows, int batch) {
    TWOFOUR_UNROLL
    for (int i = 0; i < kPieces; ++i)
      from_[i] = matrix.at(min(first_row + static_cast<int>(row(i)), rows - 1), 0, batch) + byte();
  }

  TWOFOUR_DEVICE void fetch(unsigned stage) {
    for_each_piece([&](int i) { pieces_[i] = *reinterpret_cast<const Piece*>(source(i, stage)); });
  }

  // The same for rows that end at byte `end`. `filler` stands for each byte from there on.
  TWOFOUR_DEVICE void fetch_ragged(unsigned stage, int end, std::uint8_t filler) {
    const int valid = end - static_cast<int>(stage * Layout::kRowBytes + byte());
    if (valid >= kPieceBytes) return fetch(stage);
    for_each_piece([&](int i) {
      auto bytes = ~__uint128_t{0} / 0xFF * filler;
      TWOFOUR_NO_UNROLL
      for (int at = valid - 1; at >= 0; --at)
        bytes = bytes << 8U | static_cast<std::uint8_t>(source(i, stage)[at]);
      __builtin_memcpy(&pieces_[i], &bytes, kPieceBytes);
    });
  }

  TWOFOUR_DEVICE void deposit(std::byte* layout) const {
    using Part = Vector<Word, Layout::kPieceBytes / 4>;
    for_each_piece([&](int i) {
      TWOFOUR_UNROLL
      for (unsigned at = 0; at < kPieceBytes; at += sizeof(Part)) {
        *reinterpret_cast<Part*>(layout + Layout::offset(row(i), byte() + at)) = __builtin_bit_cast(
            std::array<Part, kPieceBytes / sizeof(Part)>, pieces_[i])[at / sizeof(Part)];
      }
    });
  }

 private:
  TWOFOUR_DEVICE static unsigned row(int i) { return threadIdx.x / kPiecesInRow + i * kRowsAtOnce; }
  TWOFOUR_DEVICE static unsigned byte() { return threadIdx.x % kPiecesInRow * kPieceBytes; }

  TWOFOUR_DEVICE const std::byte* source(int i, unsigned stage) const {
    return from_[i] + stage * Layout::kRowBytes;
  }

  template <class Body>
  TWOFOUR_DEVICE static void for_each_piece(const Body& body) {
    if (kRowsAtOnce > Layout::kRows && row(0) >= Layout::kRows) return;
    TWOFOUR_UNROLL
    for (int i = 0; i < kPieces; ++i) body(i);
  }

  const std::byte* from_[kPieces];
  Piece pieces_[kPieces] = {};
};

// A block's next stage, between memory and LDS.
template <class Stage>
class Fetcher {
  using Inputs = typename Stage::Inputs;
  using Values = typename Stage::Values;
  using Positions = typename Stage::Positions;

 public:
  TWOFOUR_DEVICE Fetcher(const ProductArguments& product, const Place& at)
      : inputs_(product.inputs, at.col, product.n, at.batch),
        values_(product.values, at.row, product.m, at.batch),
        positions_(product.metadata, at.row, product.m, at.batch) {}

  TWOFOUR_DEVICE void fetch(unsigned stage) {
    values_.fetch(stage);
    positions_.fetch(stage);
    inputs_.fetch(stage);
  }

  // The compressed rows are padded to eights. The inputs are not.
  TWOFOUR_DEVICE void fetch_ragged(unsigned stage, int k_end) {
    constexpr int kSize = Inputs::kRowBytes / Stage::kDepth;
    const int eights = (k_end + 7) / 8;
    values_.fetch_ragged(stage, eights * 4 * kSize, 0);
    positions_.fetch_ragged(stage, eights, core::kEmptyMetadata);
    inputs_.fetch_ragged(stage, k_end * kSize, 0);
  }

  TWOFOUR_DEVICE void deposit(std::byte* stage) const {
    values_.deposit(stage + Stage::kValuesAt);
    positions_.deposit(stage + Stage::kPositionsAt);
    inputs_.deposit(stage);
  }

 private:
  // The positions are few. Their pieces are as small as gives every thread one.
  static constexpr int kPositionsEach = Positions::kRows * Positions::kRowBytes / kProductThreads;

  Feed<Inputs, 16> inputs_;
  Feed<Values, 16> values_;
  Feed<Positions, std::clamp(kPositionsEach, 4, 8)> positions_;
};

}  // namespace twofour::hip
