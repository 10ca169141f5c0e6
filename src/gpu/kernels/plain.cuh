// The product for whatever tensor cores cannot take: f32, mixed types, groups across K. It expands
// both operands into shared memory, a few columns at a time, and multiplies them as dense.
#pragma once

#include "core/groups.hpp"
#include "core/outliers.hpp"
#include "gpu/kernel_table.hpp"
#include "gpu/kernels/block.cuh"

namespace twofour::gpu::plain {

inline constexpr int kRows = PlainTile::kRows;
inline constexpr int kCols = PlainTile::kCols;
inline constexpr int kDepth = PlainTile::kDepth;
static_assert(kRows * kCols == kThreads * kRun * kRun, "a thread has a square of runs");

// A product of 4-bit pairs is that of their low halves plus that of their high halves.
TWOFOUR_DEVICE int halves_in(const ProductArguments& product) {
  return core::is_nibble_pair(product.inputs.dtype) ? 2 : 1;
}

TWOFOUR_DEVICE float half_of(const std::byte* pair, DType dtype, int half) {
  const auto bits = static_cast<std::uint8_t>(*pair);
  return static_cast<float>(dtype == DType::i4x2
                                ? core::NibblePair<DType::i4x2>::nibble(bits, half)
                                : core::NibblePair<DType::u4x2>::nibble(bits, half));
}

TWOFOUR_DEVICE Run<float> load_inputs(const ProductArguments& product, int vector, int k, int batch,
                                      int count, int half) {
  const Strided& inputs = product.inputs;
  if (halves_in(product) == 1) return load_run(inputs, vector, k, batch, count);
  Run<float> run;
  transform({0, 1, 2, 3}, run.at, [&](int i) {
    return i < count ? half_of(inputs.at(vector, k + i, batch), inputs.dtype, half) : 0;
  });
  return run;
}

// Dense columns `col` to `col + 3` of a stored row.
TWOFOUR_DEVICE Run<float> load_weights(const ProductArguments& product, int row, int col, int batch,
                                       int half = 0) {
  const Strided& values = product.values;
  const bool is_one_of_two = values.dtype == DType::tf32;
  const auto byte =
      static_cast<unsigned>(*product.metadata.at(row, is_one_of_two ? col / 4 : col / 8, batch));
  const unsigned positions = is_one_of_two ? core::positions_of_pairs(byte) : byte >> col % 8 & 15U;

  float kept[2];
  if (halves_in(product) == 2) {
    transform({0, 1}, kept, [&](int i) {
      return half_of(values.at(row, col / 2 + i, batch), values.dtype, half);
    });
  } else if (values.dtype == DType::i4x2) {  // quantized: a group's two codes share a byte
    transform({0, 1}, kept,
              [&](int i) { return half_of(values.at(row, col / 4, batch), DType::i4x2, i); });
  } else {
    const std::byte* first = values.at(row, col / 2, batch);
    widen(values.dtype,
          {load_bits(first, values.size), load_bits(first + values.col_stride, values.size)}, kept);
  }
  if (product.scales.data != nullptr) {
    const float scale = *reinterpret_cast<const float*>(
        product.scales.at(row, product.groups.group_of(col), batch));
    transform(kept, kept, [&](float code) { return code * scale; });
  }
  Run<float> group;
  transform({0U, 1U, 2U, 3U}, group.at, [&](unsigned i) {
    return i == positions % 4 ? kept[0] : i == positions / 4 ? kept[1] : 0;
  });
  return group;
}

// Both operands with K as their first axis, so that a thread reads a run of each at once.
template <class Sum>
class Operands {
 public:
  TWOFOUR_DEVICE void fetch(const ProductArguments& product, const Place& place, int start,
                            int half) {
    const int depth = place.k_end - start;
    const bool across = product.is_transposed;
    TWOFOUR_NO_UNROLL
    for (int i = static_cast<int>(threadIdx.x); i < kRows * kDepth / 4; i += kThreads) {
      // A group is four steps of one row, or across K four rows of one step.
      const int row = across ? i % (kRows / 4) * 4 : i / (kDepth / 4);
      const int k = across ? i / (kRows / 4) : i % (kDepth / 4) * 4;
      const int top = place.row + row;
      Run<float> group = Run<float>::filled(0);
      if (top < product.m && k < depth) {
        group = load_weights(product, across ? start + k : top, across ? top : start + k,
                             place.batch, half);
      }
      put(group, &weights_[k][row], across ? 1 : kWeightStride);
    }
    TWOFOUR_NO_UNROLL
    for (int i = static_cast<int>(threadIdx.x); i < kCols * kDepth / 4; i += kThreads) {
      const int vector = i / (kDepth / 4);
      const int k = i % (kDepth / 4) * 4;
      const int count = place.col + vector < product.n ? depth - k : 0;
      put(load_inputs(product, place.col + vector, start + k, place.batch, count, half),
          &inputs_[k][vector], kInputStride);
    }
  }

  TWOFOUR_DEVICE void add_step(Sum (&sums)[kRun][kRun], int k, int top, int left) const {
    const Run<Sum> weights = *reinterpret_cast<const Run<Sum>*>(&weights_[k][top]);
    const Run<Sum> inputs = *reinterpret_cast<const Run<Sum>*>(&inputs_[k][left]);
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun * kRun; ++i) {
      Sum& sum = sums[i / kRun][i % kRun];
      if constexpr (std::is_integral_v<Sum>) {
        sum += weights.at[i / kRun] * inputs.at[i % kRun];
      } else {
        sum = fmaf(weights.at[i / kRun], inputs.at[i % kRun], sum);
      }
    }
  }

 private:
  static constexpr int kWeightStride = kRows + kRun;
  static constexpr int kInputStride = kCols + kRun;

  TWOFOUR_DEVICE static void put(const Run<float>& run, Sum* to, int stride) {
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun; ++i) to[i * stride] = static_cast<Sum>(run.at[i]);
  }

  Sum weights_[kDepth][kWeightStride];
  Sum inputs_[kDepth][kInputStride];
};

template <class Sum>
using PlainExit = Exit<Sum, kRows, kCols, 1>;

template <class Sum>
inline constexpr int kSharedBytes = std::max<int>(sizeof(Operands<Sum>), PlainExit<Sum>::kBytes);

template <class Sum>
TWOFOUR_DEVICE void multiply(const ProductArguments& product, std::byte* shared) {
  auto& operands = *reinterpret_cast<Operands<Sum>*>(shared);
  const Place place(product, {product, kRows, kCols, blockIdx.x});
  // A warp has 64 rows of 8 columns, so those past a narrow product's last column have no work.
  const int top = static_cast<int>(threadIdx.x % (kRows / kRun)) * kRun;
  const int left = static_cast<int>(threadIdx.x / (kRows / kRun)) * kRun;

  Sum sums[kRun][kRun] = {};
  for (int start = place.k_begin; start < place.k_end; start += kDepth) {
    const int depth = place.col + left < product.n ? min(kDepth, place.k_end - start) : 0;
    TWOFOUR_NO_UNROLL
    for (int half = 0; half < halves_in(product); ++half) {
      __syncthreads();
      operands.fetch(product, place, start, half);
      __syncthreads();
      for (int k = 0; k < depth; ++k) operands.add_step(sums, k, top, left);
    }
  }

  PlainExit<Sum>::leave(product.finish, place, shared, 0, [&](const auto& put) {
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun; ++i) {
      put(top + i, left, sums[i][0], sums[i][1]);
      put(top + i, left + 2, sums[i][2], sums[i][3]);
    }
  });
}

// An outlier needs single weights too, and a thread finds those for its one run of sums.
template <class Sum>
TWOFOUR_DEVICE void reduce_with_outliers(const OutlierArguments& arguments) {
  __shared__ Run<float> totals[kThreads];
  const auto& [reduce, product, outliers] = arguments;
  const Finish& finish = reduce.finish;
  const OutputTile tile = tile_of_block(finish.rows, finish.cols, kReduceRows, kReduceCols);
  const int row = static_cast<int>(threadIdx.x * kRun / kReduceCols);
  const int col = static_cast<int>(threadIdx.x * kRun % kReduceCols);
  const int count = tile.row + row < finish.rows ? min(kRun, finish.cols - tile.col - col) : 0;
  float* total = totals[threadIdx.x].at;
  if (count > 0) {
    const Run<Sum> sums = raw_sums<Sum>(reduce, tile).total(row, col);
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun; ++i) total[i] = static_cast<float>(sums.at[i]);
  }
  TWOFOUR_NO_UNROLL
  for (int i = 0; i < count; ++i) {
    const int output = finish.is_turned ? tile.col + col + i : tile.row + row;
    const int vector = finish.is_turned ? tile.row + row : tile.col + col + i;
    const auto* list = reinterpret_cast<const core::Outlier*>(outliers.at(vector, 0, tile.batch));
    TWOFOUR_NO_UNROLL
    for (int slot = 0; slot < core::kMostOutliers && list[slot].steps != 0; ++slot) {
      const int line = product.is_transposed ? list[slot].k : output;
      const int along = product.is_transposed ? output : list[slot].k;
      const auto [a, b, c, d] = load_weights(product, line, along / 4 * 4, tile.batch).at;
      total[i] +=
          (along % 4 < 2 ? (along % 2 == 0 ? a : b) : (along % 2 == 0 ? c : d)) * list[slot].steps;
    }
  }
  __syncthreads();
  finish_tile(finish, Sums<float, int>{totals[0].at, kReduceCols, 0, 1}, tile);
}

}  // namespace twofour::gpu::plain
