// The shapes of a block's work.
//
// A block has four warps. In a wide tile they share a stage's rows and columns, and reuse what
// they load many times. In a narrow tile there is little to reuse and the work is to stream
// weights, so they share its depth instead:
//
//     wide       inputs           narrow           K
//             +-----+-----+               +---+---+---+---+
//     weights |  0  |  1  |       weights | 0 | 1 | 2 | 3 |
//             +-----+-----+               +---+---+---+---+
//             |  2  |  3  |
//             +-----+-----+
#pragma once

#include <string_view>

#include "cuda/kernels/maths.cuh"

namespace twofour::cuda {

template <int kRowCount, int kColCount, int kStageCount>
struct Tile {
  static constexpr int kRows = kRowCount;
  static constexpr int kCols = kColCount;
  static constexpr int kStages = kStageCount;
  static constexpr bool kIsNarrow = kCols <= 32;
  static constexpr int kSlabs = kIsNarrow ? 4 : 1;  // in a stage, one for each warp along K
  static constexpr int kWarpsEachWay = kIsNarrow ? 1 : 2;
  static constexpr int kWarpRows = kRows / kWarpsEachWay;
  static constexpr int kWarpCols = kCols / kWarpsEachWay;
};

// Every block reads all of its inputs from L2, so more input vectors call for more rows. Each ring
// fits the 99 KiB of the smallest GPUs, and an A100 holds at least two of it.
// clang-format off
struct Narrow8  : Tile< 16,   8, 4> { static constexpr std::string_view kName = "narrow8"; };
struct Narrow16 : Tile< 32,  16, 3> { static constexpr std::string_view kName = "narrow16"; };
struct Narrow32 : Tile< 32,  32, 3> { static constexpr std::string_view kName = "narrow32"; };
struct Wide64   : Tile< 64,  64, 4> { static constexpr std::string_view kName = "wide64"; };
struct Wide128  : Tile<128, 128, 3> { static constexpr std::string_view kName = "wide128"; };
// Where each step has sums of its own, which would not fit in the registers beside Wide128's.
struct Flat128  : Tile< 64, 128, 3> { static constexpr std::string_view kName = "wide128"; };
// clang-format on

// One stage of the ring:  [ inputs | values | positions | scales ]
template <class Math, class Tile>
struct Stage {
  static constexpr int kDepth = Tile::kSlabs * kSlabInputBytes / Math::kInputBytes;
  static constexpr int kSteps = Tile::kSlabs * Math::kSteps;
  static constexpr int kStepDepth = kDepth / kSteps;

  using Inputs = Swizzled<Tile::kCols, Tile::kSlabs * kSlabInputBytes>;
  using Values = Swizzled<Tile::kRows, kDepth / 2 * Math::kValueBits / 8>;
  using Positions = Columns<Tile::kRows, kSteps / Math::kSelectors, 8>;
  using Scales = Columns<Tile::kRows, kSteps, 4>;

  static constexpr unsigned kValuesAt = Inputs::kBytes;
  static constexpr unsigned kPositionsAt = kValuesAt + Values::kBytes;
  static constexpr unsigned kScalesAt = kPositionsAt + Positions::kBytes;
  static constexpr unsigned kBytes = kScalesAt + (Math::kHasGroupScales ? Scales::kBytes : 0);
};

}  // namespace twofour::cuda
