// AMD's epilogue, made of the library's, on either device.
#include <cmath>

#include "hipsparselt/device.hpp"
#include "shared/backend.hpp"
#include "shared/batches.hpp"

namespace twofour::compat::backend {
namespace {

bool is_relu(const Product& product) { return product.nonlinearity() == Nonlinearity::relu; }
bool has_negative_bound(const Product& product) {
  return is_relu(product) && product.relu_bound < 0;
}

void multiply_and_activate(const Product& product, const Operands& call, void* stream) {
  amd::run(call, stream);
  // AMD's ReLU asks whether v is above the threshold, which a NaN is not.
  for (int batch = 0; is_relu(product) && batch < call.batches; ++batch)
    amd::zero_nan(batch_of(call.d, batch), stream);
}

// A product of no depth leaves only its epilogue.
void apply(const Epilogue& epilogue, const MutableMatrixView& out, int batches, void* stream) {
  const void* const none = nullptr;
  amd::run({sparse_view(none, none, DType::f32, out.rows, 0),
            row_major(none, DType::f32, 0, out.cols), out, epilogue, batches},
           stream);
}

// For the steps that the library's epilogue lacks, which must come before the one rounding.
void multiply_through_floats(const Product& product, Operands call, int first_batch, void* stream) {
  const MutableMatrixView d = call.d;
  const auto floats = amd::allocate(call.batches * d.rows * d.cols * sizeof(float), stream);
  const auto order = product.d.is_row_major ? row_major<void> : col_major<void>;
  const auto x = order(floats.get(), DType::f32, d.rows, d.cols, 0).batched(d.rows * d.cols);
  call.d = x;
  // What is not above the threshold becomes 0, and AMD bounds that too. So such a bound comes last.
  if (has_negative_bound(product)) call.epilogue.activation.bound = INFINITY;
  multiply_and_activate(product, call, stream);
  if (has_negative_bound(product)) {
    const Activation bound{
        .kind = ActivationKind::relu, .threshold = -INFINITY, .bound = product.relu_bound};
    apply({.bias = x, .activation = bound}, x, call.batches, stream);
  }

  // X, or X G + G.
  Epilogue last{.bias = x};
  if (product.gate_pointer != nullptr) {
    const MatrixView gate = batch_of(product.gate.view(product.gate_pointer), first_batch);
    last = {.betas = x, .c = gate, .bias = gate};
  }
  apply(last, d, call.batches, stream);
}

}  // namespace

// Both devices run every type, in one configuration, and the library finds its own scratch memory.
void check_hardware_types(const Product& /*product*/) {}
bool has_split_k_mode(int mode) { return mode == Choice{}.split_k_mode; }
void prepare(ProductPlan& /*plan*/, const Choice& /*choice*/) {}
Choice search(ProductPlan& /*plan*/, const ProductArguments& /*arguments*/) { return {}; }

void multiply(const ProductPlan& plan, const ProductArguments& arguments, int first_batch) {
  const Product& product = plan.product;
  const Operands call = operands_of(product, arguments, first_batch);
  if (product.gate_pointer != nullptr || has_negative_bound(product))
    return multiply_through_floats(product, call, first_batch, arguments.stream);
  multiply_and_activate(product, call, arguments.stream);
}

}  // namespace twofour::compat::backend
