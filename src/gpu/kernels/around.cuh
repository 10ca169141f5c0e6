// The small kernels around a product: staging its operands before, and adding its splits after.
#pragma once

#include "core/outliers.hpp"
#include "gpu/kernels/finish.cuh"

namespace twofour::gpu::around {

// Through shared memory, so that reads and writes are both contiguous where the copy transposes.
TWOFOUR_DEVICE void copy_matrix(const CopyArguments& copy) {
  __shared__ Word staged[kCopyTile][kCopyTile + 1];
  const OutputTile tile = tile_of_block(copy.rows, copy.cols, kCopyTile, kCopyTile);
  const auto for_each_element = [&](bool down_rows, const auto& body) {
    const int lane = static_cast<int>(threadIdx.x % kCopyTile);
    for (int line = static_cast<int>(threadIdx.x / kCopyTile); line < kCopyTile;
         line += kThreads / kCopyTile) {
      const int row = down_rows ? lane : line;
      const int col = down_rows ? line : lane;
      if (tile.row + row < copy.rows && tile.col + col < copy.cols) {
        body(staged[row][col], tile.row + row, tile.col + col);
      }
    }
  };
  with_size(copy.to.size, [&]<class Bits>(Bits) {
    const bool is_column_major = llabs(copy.from.row_stride) < llabs(copy.from.col_stride);
    for_each_element(is_column_major, [&](Word& slot, int row, int col) {
      slot = *reinterpret_cast<const Bits*>(copy.from.at(row, col, tile.batch));
      if (copy.to.dtype == DType::tf32) slot = as_tf32(slot);  // wgmma would drop the low bits
    });
    __syncthreads();
    for_each_element(false, [&](Word slot, int row, int col) {
      *reinterpret_cast<Bits*>(copy.to.at(row, col, tile.batch)) = static_cast<Bits>(slot);
    });
  });
}

// A block's largest word, and the sum of another.
TWOFOUR_DEVICE void combine(Word& largest, Word& count) {
  __shared__ Word of_warp[2][kThreads / kWarp];
  largest = largest_in_warp(largest);
  count = sum_of_warp(count);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) {
    of_warp[0][threadIdx.x / kWarp] = largest;
    of_warp[1][threadIdx.x / kWarp] = count;
  }
  __syncthreads();
  count = 0;
  for (const Word other : of_warp[0]) largest = max(largest, other);
  for (const Word other : of_warp[1]) count += other;
}

// Rounds one row to int8, and lists its outliers.
TWOFOUR_DEVICE void quantize_rows(const QuantizeArguments& arguments) {
  __shared__ core::Outlier found[core::kMostOutliers];
  __shared__ int count;
  const auto& [from, to, rows, cols] = arguments.copy;
  const Index row = blockIdx.x % rows;
  const Index batch = blockIdx.x / rows;
  const auto value = [&, &from = from](Index col) {
    return load_float(from.at(row, col, batch), from.dtype, from.size);
  };
  // As integers, magnitudes keep their order and NaN is the largest.
  const auto take_census = [&, cols = cols](float threshold, Index /*most*/) {
    Word other = 0;
    Word above = 0;
    for (Index col = threadIdx.x; col < cols; col += kThreads) {
      const float magnitude = fabsf(value(col));
      above += magnitude > threshold ? 1 : 0;
      other = max(other, magnitude > threshold ? 0 : __float_as_uint(magnitude));
    }
    combine(other, above);
    return core::Census{above, __uint_as_float(other)};
  };

  if (threadIdx.x == 0) count = 0;
  const float largest = take_census(INFINITY, 0).largest_other;
  const float limit = core::input_limit(largest, cols, take_census);
  // An infinite scale makes every code 0 and the result NaN.
  const float scale = core::input_scale(limit);
  if (threadIdx.x == 0) *reinterpret_cast<float*>(arguments.scales.at(0, row, batch)) = scale;
  for (Index col = threadIdx.x; col < cols; col += kThreads) {
    const float input = value(col);
    const bool is_outlier = fabsf(input) > limit;
    if (is_outlier) found[atomicAdd(&count, 1)] = {static_cast<int>(col), input / scale};
    *to.at(row, col, batch) =
        static_cast<std::byte>(is_outlier ? 0 : __float2int_rn(input * (1 / scale)));
  }
  __syncthreads();

  // In the order of k, not of arrival, so that results repeat.
  if (const int slot = static_cast<int>(threadIdx.x); slot < core::kMostOutliers) {
    const core::Outlier outlier = slot < count ? found[slot] : core::Outlier{};
    int place = slot < count ? 0 : slot;
    for (int other = 0; other < count; ++other) place += found[other].k < outlier.k ? 1 : 0;
    reinterpret_cast<core::Outlier*>(arguments.outliers.at(row, 0, batch))[place] = outlier;
  }
}

template <class Sum>
TWOFOUR_DEVICE void reduce_splits(const ReduceArguments& reduce) {
  const OutputTile tile =
      tile_of_block(reduce.finish.rows, reduce.finish.cols, kReduceRows, kReduceCols);
  finish_tile(reduce.finish, raw_sums<Sum>(reduce, tile), tile);
}

}  // namespace twofour::gpu::around
