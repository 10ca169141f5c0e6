#include "harness/product.hpp"

#include <cmath>

namespace twofour::test {
namespace {

// With the sparse operand on the left, or the whole product transposed to put it there, the
// weights are [rows, k] and the inputs [k, vectors].
Index rows_of(const Product& p) { return p.form.b_is_sparse ? p.n : p.m; }
Index vectors_of(const Product& p) { return p.form.b_is_sparse ? p.m : p.n; }
bool stores_vectors_as_rows(const Form& form) {
  return form.b_is_sparse != form.dense_is_transposed;
}

Index sparse_count(const Product& p) { return p.sparse_is_shared ? 1 : p.batches; }

Parts make_parts(const Product& p) {
  const bool across = p.form.groups_across_k;
  return {p.sparse_type, across ? p.k : rows_of(p), across ? rows_of(p) : p.k, p.sparse_layout,
          sparse_count(p)};
}

Matrix make_dense(const Product& p) {
  const bool as_rows = stores_vectors_as_rows(p.form);
  return {p.dense_type, as_rows ? vectors_of(p) : p.k, as_rows ? p.k : vectors_of(p),
          p.dense_layout, p.dense_is_shared ? 1 : p.batches};
}

// Turns each batch of [k, lines] into [lines, k].
Values with_k_last(const Values& values, Index k, Index lines) {
  Values turned(values.size());
  for (Index start = 0; start < std::ssize(values); start += k * lines) {
    for (Index i = 0; i < k; ++i) {
      for (Index line = 0; line < lines; ++line) {
        turned[start + line * k + i] = values[start + i * lines + line];
      }
    }
  }
  return turned;
}

// The relative error of a chain of f32 roundings: (1 + u)^count - 1 is no larger.
double growth(double count) { return count * kRoundoff / (1 - count * kRoundoff); }

// In whatever order a sum is taken, a product meets at most one rounding for each non-zero term.
Estimate dot(const double* weights, const double* inputs, Index k, int scalings) {
  double sum = 0;
  double magnitude = 0;
  double terms = scalings;
  for (Index i = 0; i < k; ++i) {
    sum += weights[i] * inputs[i];
    magnitude += std::abs(weights[i] * inputs[i]);
    terms += static_cast<double>(weights[i] != 0);
  }
  return {sum, growth(terms) * magnitude};
}

}  // namespace

std::vector<Form> all_forms() {
  std::vector<Form> forms(8);
  for (int i = 0; i < 8; ++i) forms[i] = {i % 2 != 0, i / 2 % 2 != 0, i / 4 != 0};
  return forms;
}

std::vector<Product> every_kind_of_kernel() {
  std::vector<Product> kinds{{.sparse_type = DType::bf16, .dense_type = DType::bf16}};
  for (const DType dtype : kWeightTypes) kinds.push_back({.sparse_type = dtype});
  for (const DType inputs : {DType::i8, DType::u8}) {
    kinds.push_back({.sparse_type = DType::i8, .dense_type = inputs, .output_type = DType::i32});
  }
  for (const Quantization quantization : {Quantization{8, 0}, Quantization{4, 64}}) {
    kinds.push_back(
        {.sparse_type = DType::i8, .dense_type = DType::bf16, .quantization = quantization});
    for (const bool inputs_too : {false, true}) {
      kinds.push_back(
          {.sparse_type = DType::i8, .quantization = quantization, .quantize_inputs = inputs_too});
    }
  }
  return kinds;
}

Product random_product(Bits seed) {
  Random random(seed);
  const auto term = [&] {
    return Term{random.pick(kSpreads), random.pick(kComputeTypes), random_layout(random),
                random.one_in(2)};
  };
  const auto factor = [&] { return random.one_in(2) ? 1 : static_cast<float>(2 * random.real()); };
  Product p{.m = random.size(100),
            .n = random.size(100),
            .k = random.size(300),
            .batches = random.one_in(3) ? 3 : 1,
            .form = {random.one_in(2), random.one_in(3), random.one_in(2), random.one_in(2)},
            .sparse_type = random.pick(kComputeTypes),
            .dense_type = random.pick(kComputeTypes),
            .output_type = random.pick(kComputeTypes),
            .sparse_layout = random_layout(random),
            .dense_layout = random_layout(random),
            .output_layout = random_layout(random),
            .sparse_is_shared = random.one_in(2),
            .dense_is_shared = random.one_in(4),
            .alpha = factor(),
            .seed = seed};
  if (random.one_in(4)) p.alphas = term();
  if (random.one_in(2)) p.bias = term();
  if (random.one_in(2)) {
    p.beta = factor();
    p.c_is_output = random.one_in(3);
    if (!p.c_is_output) p.c = term();
    if (random.one_in(3)) p.betas = term();
  }
  if (random.one_in(2)) {
    p.activation = {.kind = random.pick(kActivationKinds),
                    .threshold = static_cast<float>(random.real()),
                    .bound = 2,
                    .slope = factor(),
                    .input_scale = factor(),
                    .output_scale = factor()};
  }
  return p;
}

namespace {

void round_to_eighths(const Matrix& matrix) {
  Values values = matrix.values();
  for (double& value : values) value = std::round(8 * value) / 8;
  matrix.set(values);
}

}  // namespace

Trial::Trial(const Product& product)
    : product_(product),
      random_(product.seed),
      parts_(make_parts(product)),
      dense_(make_dense(product)),
      output_(product.output_type, product.m, product.n, product.output_layout, product.batches) {
  make_weights();
  dense_.randomize(random_);
  if (product.is_in_eighths) round_to_eighths(dense_);
  if (product.quantize_inputs) make_inputs_exact_in_int8();
  add_products();
  add_epilogue();
}

void Trial::make_weights() {
  const Product& p = product_;
  parts_.randomize(random_);
  if (p.is_in_eighths) round_to_eighths(parts_.values);
  if (p.quantization && p.quantization->bits == 4) {
    Values codes = parts_.values.values();
    for (double& code : codes) code = std::floor(code / 16);
    parts_.values.set(codes);
  }
  weights_ = parts_.to_dense();
  const Index rows = parts_.values.view().rows;
  const Index cols = parts_.cols;
  for (Index batch = 0; !p.form.is_view && batch < sparse_count(p); ++batch) {
    const SparseView view = parts_.view_of_batch(batch);
    if (!p.quantization) {
      matrices_.push_back(SparseMatrix::from_parts(view));
      continue;
    }
    const Index groups = p.quantization->groups(cols);
    const Index group_size = p.quantization->group_size != 0 ? p.quantization->group_size : cols;
    const Matrix scales = Matrix(DType::f32, rows, groups, p.sparse_layout).randomize(random_);
    matrices_.push_back(SparseMatrix::from_codes(view, scales.view(), *p.quantization));
    const Values factors = scales.values();
    for (Index i = 0; i < rows * cols; ++i) {
      weights_[batch * rows * cols + i] *= factors[i / cols * groups + i % cols / group_size];
    }
  }
}

// Each vector becomes integers that reach 127, times a power of two of its own.
void Trial::make_inputs_exact_in_int8() const {
  Values values = dense_.values();
  const MatrixView view = dense_.view();
  for (Index i = 0; i < dense_.size(); ++i) {
    Index vector = i / view.cols % view.rows;
    Index k = i % view.cols;
    if (!stores_vectors_as_rows(product_.form)) std::swap(vector, k);
    const Index place = (k + product_.k - vector % product_.k) % product_.k;
    double code = place == 0 ? -127 : std::round(127 * values[i]);
    if (product_.has_outliers && place % 29 == 7 && vector % 3 != 2)
      code = std::ldexp(k % 2 == 0 ? 127 : -127, static_cast<int>(8 + k % 3 * 6));
    values[i] = std::ldexp(code, -static_cast<int>((vector + i / (view.rows * view.cols)) % 5));
  }
  dense_.set(values);
}

void Trial::add_products() {
  const Product& p = product_;
  Values weights = weights_;
  if (p.form.groups_across_k) weights = with_k_last(weights, p.k, rows_of(p));
  Values inputs = dense_.values();
  if (!stores_vectors_as_rows(p.form)) inputs = with_k_last(inputs, p.k, vectors_of(p));

  // A scale adds a rounding, and so does turning an integer sum into a float.
  const int scalings = p.quantization ? 2 : 0;
  for (Index index = 0; index < output_.size(); ++index) {
    const Index batch = index / (p.m * p.n);
    Index row = index / p.n % p.m;
    Index vector = index % p.n;
    if (p.form.b_is_sparse) std::swap(row, vector);
    if (!p.sparse_is_shared) row += batch * rows_of(p);
    if (!p.dense_is_shared) vector += batch * vectors_of(p);
    expected_.push_back(
        dot(weights.data() + row * p.k, inputs.data() + vector * p.k, p.k, scalings));
  }
}

// Makes the term's matrix, and gives its value for each element of the output.
Values Trial::add_term(const std::optional<Term>& term, std::optional<MatrixView>& view,
                       float constant) {
  const Product& p = product_;
  Values stretched(output_.size(), constant);
  if (!term) return stretched;
  const Index rows = term->spread == Spread::full || term->spread == Spread::per_row ? p.m : 1;
  const Index cols = term->spread == Spread::full || term->spread == Spread::per_column ? p.n : 1;
  const Index batches = term->shared ? 1 : p.batches;
  const Matrix& matrix = terms_.emplace_back(term->dtype, rows, cols, term->layout, batches);
  view = matrix.randomize(random_).view();
  const Values values = matrix.values();
  for (Index index = 0; index < output_.size(); ++index) {
    const Index batch = index / (p.m * p.n) % batches;
    stretched[index] = values[(batch * rows + index / p.n % rows) * cols + index % cols];
  }
  return stretched;
}

void Trial::add_epilogue() {
  const Product& p = product_;
  epilogue_ = {.alpha = p.alpha, .beta = p.beta, .activation = p.activation};
  const Values alpha = add_term(p.alphas, epilogue_.alphas, p.alpha);
  const Values beta = add_term(p.betas, epilogue_.betas, p.beta);
  const Values bias = add_term(p.bias, epilogue_.bias, 0);
  Values c = add_term(p.c, epilogue_.c, 0);
  if (p.c_is_output) {
    c = output_.randomize(random_).values();
    output_as_c_ = output_.bits();
    epilogue_.c = output_.view();
  }

  const bool is_exact = p.output_type == DType::i32 &&
                        (p.dense_type == DType::i8 || p.dense_type == DType::u8) &&
                        !p.quantization && p.alpha == 1 && !p.alphas && !epilogue_.c && !p.bias &&
                        p.activation.kind == ActivationKind::none;
  for (Index i = 0; i < output_.size(); ++i) {
    Estimate& e = expected_[i];
    if (is_exact) {
      e.error = 0;
      continue;
    }
    e = {alpha[i] * e.value, std::abs(alpha[i]) * e.error};
    // Each of the three terms meets at most three more roundings.
    e.error +=
        growth(3) * (std::abs(e.value) + e.error + std::abs(beta[i] * c[i]) + std::abs(bias[i]));
    e.value += beta[i] * c[i] + bias[i];
    e = activate(p.activation, e);
    e.error += rounding_error(p.output_type, std::abs(e.value) + e.error);
  }
}

std::array<Operand, 2> Trial::operands() const {
  const Form& form = product_.form;
  Operand sparse = form.is_view ? Operand(parts_.view()) : Operand(matrices_);
  sparse.is_transposed = form.b_is_sparse != form.groups_across_k;
  Operand dense = dense_.view();
  dense.is_transposed = form.dense_is_transposed;
  return form.b_is_sparse ? std::array{dense, sparse} : std::array{sparse, dense};
}

Plan Trial::plan(MatmulOptions options) const {
  options.batches = product_.batches;
  options.quantize_inputs = product_.quantize_inputs;
  const auto [a, b] = operands();
  return plan_matmul(a, b, output_.view(), epilogue_, options);
}

testing::AssertionResult Trial::passes(MatmulOptions options) const {
  const Product& p = product_;
  output_.poison();
  if (p.c_is_output) output_.set_bits(output_as_c_);
  options.batches = p.batches;
  options.quantize_inputs = p.quantize_inputs;
  const auto [a, b] = operands();
  matmul(a, b, output_.view(), epilogue_, options);

  const auto failure = [&] {
    return testing::AssertionFailure()
           << "m " << p.m << ", n " << p.n << ", k " << p.k << ", batches " << p.batches << ", "
           << name_of(p.sparse_type) << (p.form.b_is_sparse ? " B" : " A")
           << (p.form.is_view ? " as a view" : "") << (p.form.groups_across_k ? " across k" : "")
           << ", seed " << p.seed << ", " << to_string(plan(options)) << ": ";
  };
  const Values result = output_.values();
  for (Index i = 0; i < output_.size(); ++i) {
    if (expected_[i].admits(result[i])) continue;
    return failure() << "batch " << i / (p.m * p.n) << ", row " << i / p.n % p.m << ", column "
                     << i % p.n << " is " << result[i] << ", expected " << expected_[i].value
                     << " within " << expected_[i].error;
  }
  if (!output_.gaps_are_untouched()) return failure() << "a write fell outside the output";
  return testing::AssertionSuccess();
}

testing::AssertionResult Trial::passes_on(std::string_view isa) const {
  const MatmulOptions expanding{.isa = isa, .kernel = expanding_kernel(isa)};
  if (!expanding.kernel.empty() && plan(expanding).kernel == expanding.kernel) {
    if (const testing::AssertionResult result = passes(expanding); !result) return result;
  }
  const testing::AssertionResult narrow = passes({.isa = isa, .kernel = "narrow"});
  return narrow ? passes({.isa = isa, .kernel = "wide"}) : narrow;
}

std::string_view expanding_kernel(std::string_view isa) {
  if (isa == "amx") return "tiles";
  return isa == "neon_mmla" ? "dense" : "";
}

}  // namespace twofour::test
