// A piece of a tile's sums in shared memory, laid out the way that the output is, for kThreads
// threads to finish.
#pragma once

#include <bit>

#include "cuda/kernels/mapped/ptx.cuh"
#include "cuda/kernels/ptx.cuh"
#include "gpu/kernels/block.cuh"

namespace twofour::cuda {

// Like Sums, with one slice in each block of the cluster.
template <class Sum>
struct ClusterSums {
  SharedAddress start;
  unsigned row_stride;
  int blocks;

  TWOFOUR_DEVICE Run<Sum> total(unsigned row, unsigned col) const {
    Run<Sum> run = Run<Sum>::filled(0);
    for (int block = 0; block < blocks; ++block) {
      Word part[kRun];
      load_from_cluster(part, in_block(block, start + (row * row_stride + col) * sizeof(Sum)));
      TWOFOUR_UNROLL
      for (int i = 0; i < kRun; ++i) run.at[i] += std::bit_cast<Sum>(part[i]);
    }
    return run;
  }
};

template <class Sum, unsigned kRows, unsigned kCols>
class Piece {
  static constexpr unsigned kTurnedStride = kRows + kRun;
  static constexpr unsigned kStraightStride = kCols + kRun;

 public:
  static constexpr unsigned kBytes =
      sizeof(Sum) * std::max(kCols * kTurnedStride, kRows* kStraightStride);

  TWOFOUR_DEVICE Piece(const Finish& finish, std::byte* shared)
      : finish_(finish), sums_(reinterpret_cast<Word*>(shared)) {}

  // Calls `for_each_sum(put)`, which calls put(rows below `row`, columns right of `col`, bits).
  template <class ForEachSum>
  TWOFOUR_DEVICE void put(unsigned row, unsigned col, const ForEachSum& for_each_sum) const {
    const auto with_strides = [&](int down, int across) {
      Word* const mine = sums_ + row * down + col * across;
      for_each_sum([&](int i, int j, Word sum) { mine[i * down + j * across] = sum; });
    };
    finish_.is_turned ? with_strides(1, kTurnedStride) : with_strides(kStraightStride, 1);
  }

  // The piece starts at `row` and `col` of the place's tile.
  TWOFOUR_DEVICE void finish(const Place& place, int row, int col) const {
    finish_tile(finish_, Sums<Sum, unsigned>{reinterpret_cast<Sum*>(sums_), stride(), 0, 1},
                output_tile(place, row, col));
  }

  // Each block of the cluster has this piece for one split, and finishes a share of its lines.
  TWOFOUR_DEVICE void finish_share(const Place& place, int row, int blocks) const {
    OutputTile tile = output_tile(place, row, 0);
    const unsigned rank = blockIdx.x % blocks;
    const unsigned first = tile.rows * rank / blocks;
    tile.rows = tile.rows * (rank + 1) / blocks - first;
    tile.row += static_cast<int>(first);
    finish_tile(finish_,
                ClusterSums<Sum>{shared_address(sums_ + first * stride()), stride(), blocks}, tile);
  }

 private:
  TWOFOUR_DEVICE unsigned stride() const {
    return finish_.is_turned ? kTurnedStride : kStraightStride;
  }

  TWOFOUR_DEVICE OutputTile output_tile(const Place& place, int row, int col) const {
    return finish_.is_turned
               ? OutputTile{place.col + col, place.row + row, place.layer, kCols, kRows}
               : OutputTile{place.row + row, place.col + col, place.layer, kRows, kCols};
  }

  const Finish& finish_;
  Word* sums_;
};

}  // namespace twofour::cuda
