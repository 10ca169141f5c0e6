// A product after its checks, in the one form that back ends see:
//
//   out [m, n] = activation(alpha * weights [m, k] inputs [k, n] + beta * c + bias)
//
// with the sparse operand on the left. A call with B sparse arrives transposed as a whole.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "core/panels.hpp"
#include "core/patches.hpp"
#include "twofour/matmul.hpp"

namespace twofour::core {

struct SparseOperand {
  std::span<const SparseMatrix> matrices;  // one, or one for each batch; if empty, `view`
  SparseView view;
  MatrixView scales;  // of a quantized view
  Encoding encoding;
  std::optional<Quantization> quantization;
  bool is_transposed = false;  // stored as [k, m], so its groups do not lie along k
};

struct Problem {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index batches = 1;
  SparseOperand weights;
  MatrixView inputs;
  // On the CPU only. `inputs` then starts at each batch's first image, and has no other strides.
  const Patches* patches = nullptr;
  bool quantize_inputs = false;
  MutableMatrixView out;
  // Its views have stride 0 along the axes that they repeat on, and `c` is set only if it is read.
  Epilogue epilogue;

  // Under scaled weights the inputs are quantized block by block instead, and sums are floats.
  bool quantizes_vectors() const { return quantize_inputs && !weights.encoding.is_scaled(); }
  // 4-bit pairs are lowered to i8 before anyone asks.
  bool is_integer() const {
    return quantizes_vectors() || inputs.dtype == DType::i8 || inputs.dtype == DType::u8;
  }
};

// Checks the arguments of a product, and describes it.
Problem make_problem(const Operand& a, const Operand& b, const MutableMatrixView& d,
                     const Epilogue& epilogue, Index batches, bool quantize_inputs);

inline bool is_identity(const Activation& activation) {
  return activation.kind == ActivationKind::none && activation.input_scale == 1 &&
         activation.output_scale == 1;
}

// Whether integer sums get nothing but integers added, and so never become floats.
bool stays_in_integers(const Problem& problem);

// Prints a product's plan if TWOFOUR_VERBOSE asks for it.
void announce(const Problem& problem, const std::function<std::string()>& plan);

}  // namespace twofour::core
