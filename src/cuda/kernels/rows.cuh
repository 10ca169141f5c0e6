// From a list of maths to their rows of the kernel table.
#pragma once

#include <vector>

#include "cuda/kernel_table.hpp"
#include "cuda/kernels/product.cuh"

namespace twofour::cuda {

template <class Math, class Tile>
Kernel row() {
  using Stage = Stage<Math, Tile>;
  return {
      .function = reinterpret_cast<const void*>(sparse_product<Math, Tile>),
      .name = Tile::kName,
      .types = {Math::kWeights, Math::kInputs},
      .sums_integers = std::is_integral_v<typename Math::Sum>,
      .rows = Tile::kRows,
      .cols = Tile::kCols,
      .depth = Stage::kDepth,
      .stages = Tile::kStages,
      .weight_bytes = Tile::kRows * (Stage::Values::kRowBytes + Stage::Positions::kRowBytes),
      .shared_bytes = std::max<int>(Tile::kStages * Stage::kBytes, TileExit<Math, Tile>::kBytes)};
}

template <class Math>
using Largest = std::conditional_t<Math::kHasGroupScales || Math::kHasShortSums, Flat128, Wide128>;

// Common types get every tile. Rare ones get one for each path, as each costs seconds to compile.
template <class... Maths>
struct EveryTile {
  static void add_to(std::vector<Kernel>& rows) {
    (rows.insert(rows.end(), {row<Maths, Narrow8>(), row<Maths, Narrow16>(), row<Maths, Narrow32>(),
                              row<Maths, Wide64>(), row<Maths, Largest<Maths>>()}),
     ...);
  }
};

template <class... Maths>
struct TwoTiles {
  static void add_to(std::vector<Kernel>& rows) {
    (rows.insert(rows.end(), {row<Maths, Narrow32>(), row<Maths, Largest<Maths>>()}), ...);
  }
};

template <template <DType, DType> class Math>
std::span<const Kernel> fp8_table() {
  using enum DType;
  return table<EveryTile<Math<e4m3, e4m3>>,
               TwoTiles<Math<e4m3, e5m2>, Math<e5m2, e4m3>, Math<e5m2, e5m2>>>();
}

}  // namespace twofour::cuda
