// The shapes of a block's work on Hopper. Its warpgroups share out the rows, in strips of 64.
#pragma once

#include <string_view>

#include "cuda/kernels/mapped/ring.cuh"

namespace twofour::cuda::hopper {

// For few input vectors, where the work is to stream weights. A block has one tile, or one split of
// it, and takes long pieces of each row. Where two blocks fit an SM, the next kernel's can start
// while this one's finish.
template <int kRowCount, int kColCount, int kSlabCount, int kResidentCount>
struct Streaming {
  static constexpr int kRows = kRowCount;
  static constexpr int kCols = kColCount;
  static constexpr int kSlabs = kSlabCount;
  static constexpr int kGroups = kRows / 64;
  static constexpr int kThreads = 128 * kGroups + kWarp;
  static constexpr int kResident = kResidentCount;
  static constexpr unsigned kSharedBytes = (kMostSharedBytes + 1024) / kResident - 1024;
  static constexpr unsigned kExitBytes = 0;  // the sums leave through the ring
  static constexpr int kClusterTiles = 1;
  static constexpr bool kPersists = false;
  static constexpr bool kMovesPositions = false;
};

// For many. A sparse product takes inputs twice as fast as a dense one, which L2 cannot give each
// block by itself, so two blocks load them together. A block stays for tile after tile, and its
// producer fills the ring for the next while the last one leaves.
template <int kRowCount, int kColCount>
struct Persistent {
  static constexpr int kRows = kRowCount;
  static constexpr int kCols = kColCount;
  static constexpr int kSlabs = 1;
  static constexpr int kGroups = 2;
  static constexpr int kThreads = 128 * (kGroups + 1);  // registers move between whole warpgroups
  static constexpr int kResident = 1;
  static constexpr unsigned kSharedBytes = kMostSharedBytes;
  static constexpr unsigned kExitBytes = kGroups * 9 * 1024;
  static constexpr int kClusterTiles = 2;
  static constexpr bool kPersists = true;
  static constexpr bool kMovesPositions = false;
};

// clang-format off
struct Tile8   : Streaming< 64,   8, 4, 2> { static constexpr std::string_view kName = "hopper64x8"; };
struct Tile16  : Streaming< 64,  16, 4, 2> { static constexpr std::string_view kName = "hopper64x16"; };
struct Tile32  : Streaming< 64,  32, 2, 2> { static constexpr std::string_view kName = "hopper64x32"; };
struct Tile64  : Streaming< 64,  64, 2, 2> { static constexpr std::string_view kName = "hopper64x64"; };
struct Tile128 : Streaming<128, 128, 2, 1> { static constexpr std::string_view kName = "hopper128x128"; };
struct Tile256 : Persistent<128, 256>      { static constexpr std::string_view kName = "hopper128x256"; };
// For short sums, of which a step's would not fit in the registers beside Tile256's.
struct Tall128 : Persistent<256, 128>      { static constexpr std::string_view kName = "hopper256x128"; };
// clang-format on

}  // namespace twofour::cuda::hopper
