// Describes a product, fills it with seeded data, and compares the library with float64.
#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "harness/activation.hpp"
#include "harness/parts.hpp"

namespace twofour::test {

enum class Spread { single, per_row, per_column, full };
inline constexpr std::array kSpreads{Spread::single, Spread::per_row, Spread::per_column,
                                     Spread::full};

// A matrix of the epilogue.
struct Term {
  Spread spread = Spread::full;
  DType dtype = DType::f32;
  Layout layout = {};
  bool shared = false;  // one for all batches
};

// How the two operands reach the call.
struct Form {
  bool b_is_sparse = false;
  bool groups_across_k = false;  // the form that gradients need
  bool is_view = false;
  bool dense_is_transposed = false;
};

// Every combination of the first three.
std::vector<Form> all_forms();

// Of the operands of a product that names none. A back end sets it to a type that its fast kernels
// take.
inline DType usual_type = DType::f32;

// D [m, n] = A [m, k] B [k, n]
struct Product {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index batches = 1;
  Form form = {};
  DType sparse_type = usual_type;
  DType dense_type = usual_type;
  DType output_type = DType::f32;
  Layout sparse_layout = {};
  Layout dense_layout = {};
  Layout output_layout = {};
  bool sparse_is_shared = false;
  bool dense_is_shared = false;
  float alpha = 1;
  float beta = 0;
  std::optional<Term> alphas = {};
  std::optional<Term> betas = {};
  std::optional<Term> c = {};
  std::optional<Term> bias = {};
  bool c_is_output = false;
  Activation activation = {};
  std::optional<Quantization> quantization = {};  // of i8 weights, with random scales
  bool quantize_inputs = false;                   // on inputs that it leaves unchanged
  bool has_outliers = false;                      // among those inputs
  bool is_in_eighths = false;                     // both operands, so that short sums are exact
  Bits seed = 1;
};

// One product, still without sizes, for each pairing of weights and arithmetic in the table.
std::vector<Product> every_kind_of_kernel();

Product random_product(Bits seed);

// The data and the reference are made once, and serve any number of runs.
class Trial {
 public:
  explicit Trial(const Product& product);

  // Runs into a poisoned output, and checks every element and every gap.
  testing::AssertionResult passes(MatmulOptions options = {}) const;
  // The same, with each kernel shape of one instruction set.
  testing::AssertionResult passes_on(std::string_view isa) const;
  Plan plan(MatmulOptions options) const;
  const Matrix& output() const { return output_; }

 private:
  std::array<Operand, 2> operands() const;
  Values add_term(const std::optional<Term>& term, std::optional<MatrixView>& view, float constant);
  void make_weights();
  void make_inputs_exact_in_int8() const;
  void add_products();
  void add_epilogue();

  Product product_;
  Random random_;
  Parts parts_;
  Values weights_;
  std::vector<SparseMatrix> matrices_;
  Matrix dense_;
  Matrix output_;
  std::vector<Bits> output_as_c_;
  std::vector<Matrix> terms_;
  Epilogue epilogue_;
  std::vector<Estimate> expected_;
};

// The kernel of an instruction set that expands weights for a matrix instruction, if it has one.
std::string_view expanding_kernel(std::string_view isa);

}  // namespace twofour::test
