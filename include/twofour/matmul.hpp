// D = activation(alpha * A B + beta * C + bias), where A or B is 2:4.
//
//   matmul(w, b, d);                                               // d = w b
//   matmul(x, transposed(w), y, {.bias = per_column(b, f32, m)});  // a linear layer
//
// Float inputs go with any weights but 4-bit pairs, and sum in f32. i8 and u8 inputs go with i8 or
// quantized weights, and 4-bit pairs with each other; these sum exactly in int32. The epilogue is
// in f32, except that integer sums reach an i32 D exactly when all it does is add i32 terms. Other
// integer outputs round to nearest even and clamp, with NaN as 0; fp8 saturates.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "twofour/blocks.hpp"
#include "twofour/export.h"
#include "twofour/matrix.hpp"
#include "twofour/sparse.hpp"

namespace twofour {

// One side of a product. It borrows what it is made from.
//
// A sparse operand runs at full speed when its groups lie along the summed axis: as A, or
// transposed as B. The other two forms, which gradients need, are decompressed panel by panel.
struct Operand {
  Operand(const MatrixView& dense) : matrix(dense) {}
  Operand(const MutableMatrixView& dense) : matrix(MatrixView(dense)) {}
  Operand(const SparseMatrix& sparse) : matrix(std::span(&sparse, 1)) {}
  // Only with its groups along the summed axis, and with quantize_inputs.
  Operand(const BlockMatrix& sparse) : Operand(sparse.codes_) {}
  // One matrix for each batch, all of one shape and type.
  Operand(std::span<const SparseMatrix> batch) : matrix(batch) {}
  // A view's contents are read anew at each call, and are not validated.
  Operand(const SparseView& sparse) : matrix(sparse) {}
  Operand(const MutableSparseView& sparse) : matrix(SparseView(sparse)) {}
  // Meant for the GPU. The CPU makes a SparseMatrix of it at each call.
  Operand(const QuantizedView& sparse) : matrix(sparse) {}

  std::variant<MatrixView, std::span<const SparseMatrix>, SparseView, QuantizedView> matrix;
  bool is_transposed = false;
};

inline Operand transposed(Operand operand) {
  operand.is_transposed = !operand.is_transposed;
  return operand;
}

enum class ActivationKind {
  none = 0,
  relu = 1,        // v <= threshold ? 0 : min(v, bound)
  leaky_relu = 2,  // v > 0 ? v : slope * v
  gelu = 3,        // with erf
  gelu_tanh = 4,   // with the tanh approximation
  silu = 5,
  sigmoid = 6,
  tanh = 7,
  abs = 8,
};

// output_scale * kind(input_scale * v). Every kind passes NaN on.
struct Activation {
  ActivationKind kind = ActivationKind::none;
  float threshold = 0.0F;
  float bound = std::numeric_limits<float>::infinity();
  float slope = 0.01F;
  float input_scale = 1.0F;
  float output_scale = 1.0F;
};

// Each view has D's shape, or 1 in place of either size to repeat along that axis.
struct Epilogue {
  float alpha = 1.0F;
  float beta = 0.0F;
  std::optional<MatrixView> alphas = {};  // replaces alpha
  std::optional<MatrixView> betas = {};   // replaces beta; where it is 0, C has no effect
  std::optional<MatrixView> c = {};       // never read when beta is 0; may be D
  std::optional<MatrixView> bias = {};
  Activation activation = {};
  bool wrap = false;  // an exact integer result that leaves int32 wraps, instead of saturating
};

// The most non-zero weights that one integer sum may have: with more, it could overflow int32.
inline constexpr std::int64_t kMaxIntegerTerms = 65536;

struct MatmulOptions {
  std::int64_t batches = 1;
  int threads = 0;               // at most this many; 0: get_num_threads()
  std::string_view isa = {};     // one of available_isas(); empty: TWOFOUR_ISA, else the best
  std::string_view kernel = {};  // a name as in Plan; empty: TWOFOUR_KERNEL, else by shape
  // Rounds each float input vector to int8 with a scale of its own, to use the integer kernels.
  // Up to 16 of its values that are far above the rest stay floats.
  // It needs i8 or quantized weights, and throws on an input that is not finite.
  // For a BlockMatrix it is as blocks.hpp says.
  bool quantize_inputs = false;
};

// How a product would run. With one plan, results repeat bit for bit at any thread count.
struct Plan {
  std::string backend;
  std::string isa;
  std::string kernel;           // narrow, wide, trio, dense, tiles or scaled; in place, dot or axpy
  std::string arithmetic;       // what is multiplied: "f32", "bf16", "int16" or "int8"
  std::int64_t tile_rows = 0;   // rows of the sparse operand in one task
  std::int64_t tile_cols = 0;   // input vectors in one task
  std::int64_t tile_depth = 0;  // dense columns in one kernel call
  int threads = 1;
};

TWOFOUR_API std::string to_string(const Plan& plan);

TWOFOUR_API Plan plan_matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                             const Epilogue& epilogue = {}, const MatmulOptions& options = {});

// D may share memory with any dense input; unless that is C exactly, it costs a copy.
TWOFOUR_API void matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                        const Epilogue& epilogue = {}, const MatmulOptions& options = {});

}  // namespace twofour
