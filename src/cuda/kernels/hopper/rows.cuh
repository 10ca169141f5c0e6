// From a list of maths to their rows of the kernel table.
#pragma once

#include "cuda/kernels/hopper/product.cuh"
#include "cuda/kernels/hopper/tiles.cuh"
#include "cuda/kernels/mapped/row.cuh"

namespace twofour::cuda::hopper {

template <class Math, class... Tiles>
void add_rows(std::vector<Kernel>& rows) {
  (rows.push_back(mapped_row<Math, Tiles>(sparse_product<Math, Tiles>,
                                          Exit<Math, Tiles>::kBufferBytes / kWgmmaRows,
                                          Exit<Math, Tiles>::kOverlaidBytes)),
   ...);
}

template <class Math>
using Largest = std::conditional_t<Math::kHasShortSums, Tall128, Tile256>;

// Rare types get one tile, as each costs seconds to compile.
template <class... Maths>
struct EveryTile {
  static void add_to(std::vector<Kernel>& rows) {
    (add_rows<Maths, Tile8, Tile16, Tile32, Tile64, Tile128, Largest<Maths>>(rows), ...);
  }
};

template <class... Maths>
struct OneTile {
  static void add_to(std::vector<Kernel>& rows) { (add_rows<Maths, Largest<Maths>>(rows), ...); }
};

}  // namespace twofour::cuda::hopper
