#include "api/lower.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/quantize.hpp"
#include "core/views.hpp"

namespace twofour::core {
namespace {

// [lines, k] of 4-bit pairs becomes [lines, 2 * padded] of i8: all the low nibbles, then all the
// high ones. Each half of the weights is then 2:4, and the order of a sum does not matter.
void split_nibbles(const MatrixView& pairs, Index padded, std::int8_t* to) {
  const auto nibble = pairs.dtype == DType::i4x2 ? NibblePair<DType::i4x2>::nibble
                                                 : NibblePair<DType::u4x2>::nibble;
  for (Index line = 0; line < pairs.rows; ++line, to += 2 * padded) {
    for (Index k = 0; k < pairs.cols; ++k) {
      const auto both = static_cast<std::uint8_t>(*address(pairs, line, k));
      for (int half = 0; half < 2; ++half)
        to[half * padded + k] = static_cast<std::int8_t>(nibble(both, half));
    }
  }
}

void lower_nibble_pairs(Problem& problem, Lowered& lowered) {
  const Index padded = round_up(problem.k, 4);
  const SparseOperand& weights = problem.weights;
  const bool is_view = weights.matrices.empty();
  std::vector<std::uint8_t> pairs(problem.m * problem.k);
  std::vector<std::int8_t> bytes(problem.m * 2 * padded);
  const auto dense = row_major(pairs.data(), weights.encoding.dtype, problem.m, problem.k);
  for (Index batch = 0; batch < (is_view ? problem.batches : std::ssize(weights.matrices));
       ++batch) {
    is_view ? decompress(batch_of(weights.view, batch), dense)
            : decompress(weights.matrices[batch], dense);
    split_nibbles(dense, padded, bytes.data());
    lowered.weights.push_back(compress(row_major(bytes.data(), DType::i8, problem.m, 2 * padded)));
  }

  const Index batch_size = problem.n * 2 * padded;
  lowered.inputs.resize(problem.batches * batch_size);
  for (Index batch = 0; batch < problem.batches; ++batch) {
    split_nibbles(transposed(batch_of(problem.inputs, batch)), padded,
                  lowered.inputs.data() + batch * batch_size);
  }
  problem.k = 2 * padded;
  problem.inputs =
      col_major(lowered.inputs.data(), DType::i8, problem.k, problem.n).batched(batch_size);
  problem.weights = {lowered.weights, {}, {}, {DType::i8}, {}, false};
}

SparseMatrix copy_of_quantized_view(const SparseOperand& weights, Index batch) {
  SparseView codes = batch_of(weights.view, batch);
  std::vector<std::int8_t> bytes;
  if (weights.encoding.is_nibbles) {
    const MatrixView pairs = codes.values;
    for (Index row = 0; row < pairs.rows; ++row) {
      for (Index kept = 0; kept < 2 * pairs.cols; ++kept) {
        const auto both = static_cast<std::uint8_t>(*address(pairs, row, kept / 2));
        bytes.push_back(
            static_cast<std::int8_t>(NibblePair<DType::i4x2>::nibble(both, kept % 2 != 0)));
      }
    }
    codes.values = row_major(bytes.data(), DType::i8, pairs.rows, 2 * pairs.cols);
  }
  return SparseMatrix::from_codes(codes, batch_of(weights.scales, batch),
                                  weights.quantization.value_or(Quantization{}));
}

}  // namespace

Lowered lower(Problem& problem) {
  Lowered lowered;
  SparseOperand& weights = problem.weights;
  if (weights.quantization && weights.matrices.empty()) {
    const bool is_shared = weights.view.values.batch_stride == 0 &&
                           weights.view.metadata.batch_stride == 0 &&
                           weights.scales.batch_stride == 0;
    const Index copies = is_shared ? std::min<Index>(problem.batches, 1) : problem.batches;
    for (Index batch = 0; batch < copies; ++batch) {
      lowered.weights.push_back(copy_of_quantized_view(weights, batch));
    }
    weights.matrices = lowered.weights;
  }
  if (is_nibble_pair(weights.encoding.dtype)) {
    lower_nibble_pairs(problem, lowered);
  } else if (weights.quantization && weights.is_transposed) {
    // Scales that vary along k cannot be applied to sums.
    std::vector<SparseMatrix> floats;
    for (const SparseMatrix& matrix : weights.matrices) floats.push_back(dequantize(matrix));
    lowered.weights = std::move(floats);
    weights = {lowered.weights, {}, {}, {DType::f32}, {}, true};
  }
  return lowered;
}

}  // namespace twofour::core
