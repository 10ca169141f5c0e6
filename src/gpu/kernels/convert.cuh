// Prune, check, compress and decompress, by the rules in core/groups.hpp that the CPU follows too.
#pragma once

#include "core/elements.hpp"
#include "core/groups.hpp"
#include "gpu/kernels/basics.cuh"

namespace twofour::gpu::conversion {

using namespace core;

__constant__ const BlockMasks kMasks = kBlockMasks;

// Calls `body(row, col)` for the corner of each kHeight x kWidth patch, one for each thread.
// Neighbouring threads take the patches that are neighbours in `along`'s memory.
template <int kHeight, int kWidth, class Body>
TWOFOUR_DEVICE void for_each_patch(const ConvertArguments& matrix, const Strided& along,
                                   const Body& body) {
  const Index down = ceil_div(matrix.rows, kHeight);
  const Index across = ceil_div(matrix.cols, kWidth);
  const bool down_first = llabs(along.row_stride) < llabs(along.col_stride);
  const Index line = down_first ? down : across;
  for (Index i = Index{blockIdx.x} * kThreads + threadIdx.x; i < down * across;
       i += Index{gridDim.x} * kThreads) {
    body((down_first ? i % line : i / line) * kHeight, (down_first ? i / line : i % line) * kWidth);
  }
}

template <class Bits>
TWOFOUR_DEVICE Bits& element(const Strided& matrix, Index row, Index col) {
  return *reinterpret_cast<Bits*>(matrix.at(row, col));
}

// Four dense columns. Outside the matrix they read as zeros, and are not written.
template <class Bits>
TWOFOUR_DEVICE void load_group(const ConvertArguments& matrix, Index row, Index col,
                               Bits (&group)[4]) {
  TWOFOUR_UNROLL
  for (int i = 0; i < 4; ++i) {
    group[i] =
        row < matrix.rows && col + i < matrix.cols ? element<Bits>(matrix.dense, row, col + i) : 0;
  }
}

template <class Bits>
TWOFOUR_DEVICE void store_group(const ConvertArguments& matrix, const Strided& to, Index row,
                                Index col, const Bits (&group)[4]) {
  TWOFOUR_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (row < matrix.rows && col + i < matrix.cols) element<Bits>(to, row, col + i) = group[i];
  }
}

template <class Element>
TWOFOUR_DEVICE unsigned load_positions(const Strided& metadata, Index row, Index col) {
  if (Element::kType == DType::tf32)
    return positions_of_pairs(element<std::uint8_t>(metadata, row, col / 4));
  return element<std::uint8_t>(metadata, row, col / 8) >> col % 8 & 15U;
}

TWOFOUR_DEVICE void report(unsigned long long& fault, const ConvertArguments& matrix, Index row,
                           Index col) {
  // Most faults are not the first, and in a dense matrix all threads find one.
  const unsigned long long place = row * round_up(matrix.cols, 8) + col;
  if (place < *static_cast<volatile unsigned long long*>(&fault)) atomicMin(&fault, place);
}

// The sums are those of the CPU, in its order, so that even their roundings pick the same mask.
template <class Element, class Bits>
TWOFOUR_DEVICE void keep_best_mask(Bits (&block)[4][4]) {
  double losses[4][kPairCount];
  TWOFOUR_UNROLL
  for (int i = 0; i < 4 * kPairCount; ++i) {
    const auto [first, second] = dropped_by(i % kPairCount);
    const Bits* row = block[i / kPairCount];
    losses[i / kPairCount][i % kPairCount] =
        Element::score(row[first]) + Element::score(row[second]);
  }
  double least = INFINITY;
  unsigned best = 0;
  TWOFOUR_NO_UNROLL
  for (unsigned index = 0; index < kMasks.size(); ++index) {
    const auto [p0, p1, p2, p3] = kMasks[index];
    const double loss = (losses[0][p0] + losses[1][p1]) + (losses[2][p2] + losses[3][p3]);
    best = loss < least ? index : best;
    least = fmin(least, loss);
  }
  TWOFOUR_UNROLL
  for (int i = 0; i < 16; ++i) {
    const auto [first, second] = dropped_by(kMasks[best][i / 4]);
    if (i % 4 == first || i % 4 == second) block[i / 4][i % 4] = 0;
  }
}

template <class Element>
TWOFOUR_DEVICE void prune_matrix(const ConvertArguments& matrix) {
  for_each_patch<4, 4>(matrix, matrix.dense, [&](Index top, Index col) {
    typename Element::Bits block[4][4];
    TWOFOUR_UNROLL
    for (int row = 0; row < 4; ++row) load_group(matrix, top + row, col, block[row]);
    if constexpr (Element::kType == DType::tf32) {
      TWOFOUR_UNROLL
      for (int i = 0; i < 4; ++i) {
        keep_one_of_two<Element>(&block[i / 2 * 2][i % 2 * 2], &block[i / 2 * 2 + 1][i % 2 * 2],
                                 matrix.as_tile);
      }
    } else if (matrix.as_tile) {
      keep_best_mask<Element>(block);
    } else {
      TWOFOUR_UNROLL
      for (auto& group : block) keep_two_of_four<Element>(group);
    }
    TWOFOUR_UNROLL
    for (int row = 0; row < 4; ++row)
      store_group(matrix, matrix.pruned, top + row, col, block[row]);
  });
}

template <class Element>
TWOFOUR_DEVICE void zero_nan(const ConvertArguments& matrix) {
  using Bits = typename Element::Bits;
  for_each_patch<1, 1>(matrix, matrix.dense, [&](Index row, Index col) {
    const Bits bits = element<Bits>(matrix.dense, row, col);
    element<Bits>(matrix.pruned, row, col) = Element::is_nan(bits) ? 0 : bits;
  });
}

template <class Element>
TWOFOUR_DEVICE void scan_dense(const ConvertArguments& matrix) {
  for_each_patch<1, 4>(matrix, matrix.dense, [&](Index row, Index col) {
    typename Element::Bits group[4];
    load_group(matrix, row, col, group);
    const unsigned mask = nonzero_mask<Element>(group);
    constexpr bool kIsOneOfTwo = Element::kType == DType::tf32;
    const bool is_dense = kIsOneOfTwo ? (mask & mask >> 1U & 0b0101U) != 0 : __popc(mask) > 2;
    if (matrix.flag != nullptr) {
      if (is_dense) *matrix.flag = 1;
      return;
    }
    if (is_dense)
      report(matrix.faults->dense_group, matrix, row, col + (kIsOneOfTwo && mask % 4 != 3 ? 2 : 0));
    TWOFOUR_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (Element::is_nan(group[i])) report(matrix.faults->nan, matrix, row, col + i);
    }
  });
}

template <class Element>
TWOFOUR_DEVICE void compress_matrix(const ConvertArguments& matrix) {
  using Bits = typename Element::Bits;
  for_each_patch<1, 8>(matrix, matrix.dense, [&](Index row, Index first) {
    unsigned byte = 0;
    TWOFOUR_NO_UNROLL
    for (Index col = first; col < first + 8; col += 4) {
      Bits group[4];
      load_group(matrix, row, col, group);
      const unsigned positions = positions_of_mask(nonzero_mask<Element>(group), Element::kType);
      const auto kept = [&](unsigned at) {
        const Bits bits = at < 2 ? (at == 0 ? group[0] : group[1]) : at == 2 ? group[2] : group[3];
        return Element::is_zero(bits) ? Bits{0} : bits;
      };
      element<Bits>(matrix.values, row, col / 2) = kept(positions % 4);
      element<Bits>(matrix.values, row, col / 2 + 1) = kept(positions / 4);
      if (Element::kType == DType::tf32)
        element<std::uint8_t>(matrix.metadata, row, col / 4) = pairs_of_positions(positions);
      byte |= positions << col % 8;
    }
    if (Element::kType != DType::tf32)
      element<std::uint8_t>(matrix.metadata, row, first / 8) = byte;
  });
}

template <class Element>
TWOFOUR_DEVICE void scan_parts(const ConvertArguments& matrix) {
  for_each_patch<1, 8>(matrix, matrix.values, [&](Index row, Index first) {
    TWOFOUR_NO_UNROLL
    for (int kept = 0; kept < 4; ++kept) {
      const Index start = first + kept / 2 * 4;
      const unsigned positions = load_positions<Element>(matrix.metadata, row, start);
      const Index col = start + (positions >> kept % 2 * 2 & 3U);
      const auto bits = element<typename Element::Bits>(matrix.values, row, first / 2 + kept);
      Faults& faults = *matrix.faults;
      if (!ascends(positions)) report(faults.illegal_positions, matrix, row, start);
      if (col >= matrix.cols && !Element::is_zero(bits))
        report(faults.nonzero_padding, matrix, row, col);
      if (Element::is_nan(bits)) report(faults.nan, matrix, row, col);
    }
  });
}

template <class Element>
TWOFOUR_DEVICE void decompress_matrix(const ConvertArguments& matrix) {
  using Bits = typename Element::Bits;
  for_each_patch<1, 4>(matrix, matrix.dense, [&](Index row, Index col) {
    const unsigned positions = load_positions<Element>(matrix.metadata, row, col);
    const Bits first = element<Bits>(matrix.values, row, col / 2);
    const Bits second = element<Bits>(matrix.values, row, col / 2 + 1);
    Bits group[4];
    TWOFOUR_UNROLL
    for (unsigned i = 0; i < 4; ++i)
      group[i] = i == positions % 4 ? first : i == positions / 4 ? second : 0;
    store_group(matrix, matrix.dense, row, col, group);
  });
}

}  // namespace twofour::gpu::conversion
