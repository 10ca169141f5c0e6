#include "core/problem.hpp"

#include <cstdio>

#include "core/checks.hpp"
#include "core/elements.hpp"
#include "core/environment.hpp"

namespace twofour::core {
namespace {

struct Extent {
  Index rows;
  Index cols;
};

void check_dense(std::string_view what, const MatrixView& view, Index batches) {
  check_input(what, view, batches);
  check_compute_type(what, view.dtype);
}

void check_not_pairs(std::string_view what, DType dtype) {
  if (is_nibble_pair(dtype))
    fail(ErrorCode::unsupported, what, " is ", name_of(dtype), ", which only A and B can be");
}

// Checks an operand and gives its shape, after any transposition.
Extent check_operand(std::string_view what, const Operand& operand, Index batches) {
  Extent extent{};
  if (const auto* dense = std::get_if<MatrixView>(&operand.matrix)) {
    check_dense(what, *dense, batches);
    extent = {dense->rows, dense->cols};
  } else if (const auto* view = std::get_if<SparseView>(&operand.matrix)) {
    check_input(what, *view, batches);
    extent = {view->values.rows, view->cols};
  } else if (const auto* quantized = std::get_if<QuantizedView>(&operand.matrix)) {
    check_input(what, *quantized, batches);
    extent = {quantized->codes.values.rows, quantized->codes.cols};
  } else {
    const auto matrices = std::get<std::span<const SparseMatrix>>(operand.matrix);
    if (matrices.empty() || (matrices.size() != 1 && std::ssize(matrices) != batches)) {
      fail(ErrorCode::invalid_argument, what, " has ", matrices.size(), " matrices for ", batches,
           " batches");
    }
    extent = {matrices[0].rows(), matrices[0].cols()};
    for (const SparseMatrix& matrix : matrices) {
      check_matches(what, {.dtype = matrix.dtype(), .rows = matrix.rows(), .cols = matrix.cols()},
                    matrices[0].dtype(), extent.rows, extent.cols);
      if (matrix.quantization() != matrices[0].quantization()) {
        fail(ErrorCode::invalid_argument, what, " has matrices that are quantized differently");
      }
    }
  }
  return operand.is_transposed ? Extent{extent.cols, extent.rows} : extent;
}

// Stretches a term of the epilogue to D's shape, with stride 0 where it repeats.
void broadcast(std::string_view what, std::optional<MatrixView>& term, const MatrixView& d,
               Index batches, bool transpose) {
  if (!term) return;
  check_dense(what, *term, batches);
  check_not_pairs(what, term->dtype);
  if ((term->rows != d.rows && term->rows != 1) || (term->cols != d.cols && term->cols != 1)) {
    fail(ErrorCode::invalid_argument, what, " is ", shape_text(term->rows, term->cols),
         ", which does not broadcast to the output's ", shape_text(d.rows, d.cols));
  }
  if (term->rows == 1) term->row_stride = 0;
  if (term->cols == 1) term->col_stride = 0;
  term->rows = d.rows;
  term->cols = d.cols;
  if (transpose) term = transposed(*term);
}

Epilogue check_epilogue(Epilogue epilogue, const MatrixView& d, Index batches, bool transpose) {
  if (!epilogue.betas && epilogue.beta == 0) {
    epilogue.c.reset();
  } else if (!epilogue.c) {
    fail(ErrorCode::invalid_argument, "matmul: beta is not 0, but there is no C");
  }
  broadcast("matmul: alphas", epilogue.alphas, d, batches, transpose);
  broadcast("matmul: betas", epilogue.betas, d, batches, transpose);
  broadcast("matmul: C", epilogue.c, d, batches, transpose);
  broadcast("matmul: bias", epilogue.bias, d, batches, transpose);
  const ActivationKind kind = epilogue.activation.kind;
  if (kind < ActivationKind::none || kind > ActivationKind::abs) {
    fail(ErrorCode::invalid_argument, "matmul: unknown activation ", static_cast<int>(kind));
  }
  return epilogue;
}

void check_integer_depth(Index depth, Index limit) {
  if (depth > limit) {
    fail(ErrorCode::too_large, "matmul: K is ", depth, ", but past ", limit,
         " an integer sum could overflow int32");
  }
}

void check_types(const Problem& problem) {
  const SparseOperand& weights = problem.weights;
  const DType inputs = problem.inputs.dtype;
  if (inputs == DType::i32) {
    fail(ErrorCode::unsupported, "matmul: the dense operand is i32; use a float type, i8 or u8");
  }
  if (is_nibble_pair(inputs) || is_nibble_pair(weights.encoding.dtype)) {
    if (is_nibble_pair(inputs) != is_nibble_pair(weights.encoding.dtype) || weights.is_transposed ||
        problem.quantize_inputs) {
      fail(ErrorCode::unsupported,
           "matmul: 4-bit pairs go only with each other, and with their groups along K");
    }
    return check_integer_depth(problem.k, kMaxIntegerTerms);
  }
  if (weights.encoding.is_scaled() && (weights.is_transposed || !problem.quantize_inputs)) {
    fail(ErrorCode::unsupported,
         "matmul: a BlockMatrix needs quantize_inputs, and its groups along K");
  }
  if (!problem.is_integer()) return;
  if (problem.quantize_inputs && (inputs == DType::i8 || inputs == DType::u8)) {
    fail(ErrorCode::invalid_argument, "matmul: quantize_inputs is set, but the inputs are ",
         name_of(inputs), " already");
  }
  if (weights.encoding.dtype != DType::i8) {
    fail(ErrorCode::unsupported,
         "matmul: integer or quantized inputs need i8 or quantized weights, not ",
         name_of(weights.encoding.dtype));
  }
  if (weights.quantization && weights.is_transposed) {
    fail(ErrorCode::unsupported,
         "matmul: quantized weights with their groups across K take only float inputs");
  }
  // Each group of 4-bit weights has an integer sum of its own.
  const Index depth = weights.quantization && weights.encoding.is_nibbles
                          ? weights.quantization->group_size
                          : problem.k;
  check_integer_depth(depth, weights.is_transposed ? kMaxIntegerTerms : 2 * kMaxIntegerTerms);
}

bool is_verbose() {
  static const bool verbose = [] {
    const std::string value = from_environment("TWOFOUR_VERBOSE");
    return !value.empty() && value != "0";
  }();
  return verbose;
}

}  // namespace

Problem make_problem(const Operand& a, const Operand& b, const MutableMatrixView& d,
                     const Epilogue& epilogue, Index batches, bool quantize_inputs) {
  if (batches < 0) fail(ErrorCode::invalid_argument, "matmul: ", batches, " batches");
  const bool b_is_sparse = !std::holds_alternative<MatrixView>(b.matrix);
  if (b_is_sparse != std::holds_alternative<MatrixView>(a.matrix)) {
    fail(ErrorCode::invalid_argument, "matmul: exactly one of A and B must be sparse, but ",
         b_is_sparse ? "both are" : "neither is");
  }
  const Extent left = check_operand("matmul: A", a, batches);
  const Extent right = check_operand("matmul: B", b, batches);
  if (left.cols != right.rows || d.rows != left.rows || d.cols != right.cols) {
    fail(ErrorCode::invalid_argument, "matmul: A ", shape_text(left.rows, left.cols), " times B ",
         shape_text(right.rows, right.cols), " does not give D ", shape_text(d.rows, d.cols));
  }
  check_compute_type("matmul: D", d.dtype);
  check_not_pairs("matmul: D", d.dtype);
  check_output("matmul: D", d, batches);

  // With B sparse, compute transposed(D) = transposed(B) transposed(A).
  const Operand& sparse = b_is_sparse ? b : a;
  const Operand& dense = b_is_sparse ? a : b;
  Problem problem;
  problem.out = b_is_sparse ? transposed(d) : d;
  problem.m = problem.out.rows;
  problem.n = problem.out.cols;
  problem.k = left.cols;
  problem.batches = batches;
  problem.inputs = std::get<MatrixView>(dense.matrix);
  if (dense.is_transposed != b_is_sparse) problem.inputs = transposed(problem.inputs);
  problem.epilogue = check_epilogue(epilogue, d, batches, b_is_sparse);

  SparseOperand& weights = problem.weights;
  weights.is_transposed = sparse.is_transposed != b_is_sparse;
  if (const auto* view = std::get_if<SparseView>(&sparse.matrix)) {
    check_apart("matmul: D", *view, d, batches);
    weights.view = *view;
    weights.encoding = {view->values.dtype};
  } else if (const auto* quantized = std::get_if<QuantizedView>(&sparse.matrix)) {
    check_apart("matmul: D", quantized->codes, d, batches);
    if (may_overlap(quantized->scales, d, batches)) {
      fail(ErrorCode::invalid_argument, "matmul: D shares memory with the scales");
    }
    weights.view = quantized->codes;
    weights.scales = quantized->scales;
    weights.encoding = {DType::i8, quantized->quantization.bits == 4};
    weights.quantization = quantized->quantization;
  } else {
    weights.matrices = std::get<std::span<const SparseMatrix>>(sparse.matrix);
    weights.encoding = weights.matrices[0].panels().encoding();
    weights.quantization = weights.matrices[0].quantization();
  }
  problem.quantize_inputs = quantize_inputs;
  check_types(problem);
  return problem;
}

bool stays_in_integers(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const auto is_i32 = [](const std::optional<MatrixView>& term) {
    return !term || term->dtype == DType::i32;
  };
  return problem.out.dtype == DType::i32 && !problem.weights.quantization &&
         !problem.quantize_inputs && epilogue.alpha == 1 && !epilogue.alphas && !epilogue.betas &&
         (!epilogue.c || epilogue.beta == 1) && is_i32(epilogue.c) && is_i32(epilogue.bias) &&
         is_identity(epilogue.activation);
}

void announce(const Problem& problem, const std::function<std::string()>& plan) {
  if (!is_verbose()) return;
  const std::string line =
      join("twofour: ", name_of(problem.weights.encoding.dtype), " ",
           shape_text(problem.m, problem.k), " x ", problem.n, ": ", plan(), "\n");
  std::fputs(line.c_str(), stderr);
}

}  // namespace twofour::core
