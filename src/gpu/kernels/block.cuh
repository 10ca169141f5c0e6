// A block's place in a product, and the way out for its sums.
#pragma once

#include "gpu/kernels/finish.cuh"

namespace twofour::gpu {

// Blocks that start together should share operands in L2. So tiles are numbered down a band of
// kBand rows of them before they move to the next columns, and the batches and splits come last.
struct TileIndex {
  static constexpr unsigned kBand = 8;

  TWOFOUR_DEVICE TileIndex(const ProductArguments& product, unsigned rows, unsigned cols,
                           unsigned number) {
    const unsigned down = (product.m + rows - 1U) / rows;
    const unsigned across = (product.n + cols - 1U) / cols;
    const unsigned tile = number % (down * across);
    const unsigned top = tile / (kBand * across) * kBand;
    const unsigned height = min(kBand, down - top);
    const unsigned in_band = tile - top * across;
    row = (top + in_band % height) * rows;
    col = in_band / height * cols;
    layer = number / (down * across);
  }

  unsigned row;
  unsigned col;
  unsigned layer;
};

struct Place {
  // `split` is added to that of the layer.
  TWOFOUR_DEVICE Place(const ProductArguments& product, const TileIndex& tile, int split = 0)
      : row(static_cast<int>(tile.row)),
        col(static_cast<int>(tile.col)),
        layer(static_cast<int>(tile.layer)),
        batch(layer % product.batches),
        k_begin((layer / product.batches + split) * product.split_depth),
        k_end(min(product.k, k_begin + product.split_depth)) {}

  int row;
  int col;
  int layer;  // split * batches + batch
  int batch;
  int k_begin;
  int k_end;
};

// Sums pass through shared memory, where they are laid out the way that the output is. The padding
// suits the order in which tensor cores hold them: lanes step by one row, and by two columns.
template <class Sum, int kRows, int kCols, int kSlices>
struct Exit {
  static constexpr unsigned kTurnedStride = kRows + 4;
  static constexpr unsigned kStraightStride = kCols % 16 == 0 ? kCols + 8 : kCols;
  static constexpr unsigned kSliceSize = std::max(kCols * kTurnedStride, kRows* kStraightStride);
  static constexpr int kBytes = kSlices * kSliceSize * sizeof(Sum);

  // Calls `for_each_pair(put)`, which calls put(row, even column, its sum, the next column's).
  template <class ForEachPair>
  TWOFOUR_DEVICE static void leave(const Finish& finish, const Place& place, void* shared,
                                   unsigned slice, const ForEachPair& for_each_pair) {
    struct alignas(2 * sizeof(Sum)) Pair {
      Sum first;
      Sum second;
    };
    Sum* const sums = static_cast<Sum*>(shared);
    Sum* const mine = sums + slice * kSliceSize;
    const bool is_turned = finish.is_turned;

    __syncthreads();  // the operands that were here have been read
    if (is_turned) {
      for_each_pair([&](int row, int col, Sum first, Sum second) {
        mine[col * int{kTurnedStride} + row] = first;
        mine[(col + 1) * int{kTurnedStride} + row] = second;
      });
    } else {
      for_each_pair([&](int row, int col, Sum first, Sum second) {
        *reinterpret_cast<Pair*>(mine + (row * int{kStraightStride} + col)) = {first, second};
      });
    }
    __syncthreads();

    finish_tile(
        finish,
        Sums<Sum, unsigned>{sums, is_turned ? kTurnedStride : kStraightStride, kSliceSize, kSlices},
        is_turned ? OutputTile{place.col, place.row, place.layer, kCols, kRows}
                  : OutputTile{place.row, place.col, place.layer, kRows, kCols});
  }
};

}  // namespace twofour::gpu
