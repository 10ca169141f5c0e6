// The shapes of a block's work, and the list of product kernels. The host and the device both read
// this.
//
// A block has four waves of 64 lanes, one for each SIMD of a compute unit. In a wide tile they
// share a stage's rows and columns. In a narrow tile the work is to stream weights, so they share
// its depth:
//
//     wide       inputs           narrow           K
//             +-----+-----+               +---+---+---+---+
//     weights |  0  |  1  |       weights | 0 | 1 | 2 | 3 |
//             +-----+-----+               +---+---+---+---+
//             |  2  |  3  |
//             +-----+-----+
#pragma once

#include "gpu/kernel_table.hpp"

namespace twofour::hip {

inline constexpr int kWaves = 4;
inline constexpr int kProductThreads = 64 * kWaves;

// A wave takes K in slabs, of this many bytes of each input vector.
inline constexpr int kSlabInputBytes = 128;

template <int kRowCount, int kColCount>
struct Tile {
  static constexpr int kRows = kRowCount;
  static constexpr int kCols = kColCount;
  static constexpr bool kIsNarrow = kCols <= gpu::kMostNarrowCols;
  static constexpr int kSlabs = kIsNarrow ? kWaves : 1;  // in a stage
  static constexpr int kWaveRows = kIsNarrow ? kRows : kRows / 2;
  static constexpr int kWaveCols = kIsNarrow ? kCols : kCols / 2;
  // Of the instruction's square of sums. The larger leaves more cycles for other instructions.
  static constexpr int kSide = kIsNarrow ? 16 : 32;

  // Of one row of a stage.
  static constexpr int kInputBytes = kSlabs * kSlabInputBytes;
  static constexpr int kValueBytes = kInputBytes / 2;
  static constexpr int depth(DType inputs) {
    return inputs == DType::f16 || inputs == DType::bf16 ? kInputBytes / 2 : kInputBytes;
  }
};

}  // namespace twofour::hip

// Calls ROW(weights, inputs, name, rows, columns) for each kernel. Every stage is under half of a
// compute unit's 64 KiB, so that one block multiplies while another waits at its barriers.
// clang-format off
#define TWOFOUR_HIP_TWO_TILES(ROW, weights, inputs) \
  ROW(weights, inputs, narrow32,  32,  32)          \
  ROW(weights, inputs, wide128,  128, 128)

#define TWOFOUR_HIP_EVERY_TILE(ROW, type) \
  ROW(type, type, narrow8,   16,   8)     \
  ROW(type, type, narrow16,  32,  16)     \
  ROW(type, type, wide64,   128,  64)     \
  TWOFOUR_HIP_TWO_TILES(ROW, type, type)

// CDNA3 has only the FNUZ kind of fp8. The other kind has no row, and takes the plain kernel.
#define TWOFOUR_HIP_PRODUCTS(ROW)                  \
  TWOFOUR_HIP_EVERY_TILE(ROW, f16)                 \
  TWOFOUR_HIP_EVERY_TILE(ROW, bf16)                \
  TWOFOUR_HIP_EVERY_TILE(ROW, i8)                  \
  TWOFOUR_HIP_EVERY_TILE(ROW, e4m3_fnuz)           \
  TWOFOUR_HIP_TWO_TILES(ROW, e4m3_fnuz, e5m2_fnuz) \
  TWOFOUR_HIP_TWO_TILES(ROW, e5m2_fnuz, e4m3_fnuz) \
  TWOFOUR_HIP_TWO_TILES(ROW, e5m2_fnuz, e5m2_fnuz)
// clang-format on
