#include "layer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <numeric>

namespace twofour::ort {
namespace {

[[noreturn]] void refuse(const std::string& reason) { throw std::invalid_argument(reason); }

DType type_of(const Tensor& tensor, const std::string& what) {
  switch (tensor.element) {
    case Element::f32: return DType::f32;
    case Element::f16: return DType::f16;
    case Element::bf16: return DType::bf16;
    case Element::i8: return DType::i8;
    case Element::u8: return DType::u8;
    default: refuse(what + " has ONNX's type " + std::to_string(static_cast<int>(tensor.element)));
  }
}

MatrixView matrix_of(const std::optional<Tensor>& tensor, const std::string& what) {
  if (!tensor || tensor->shape.size() != 2) refuse(what + " is not a matrix");
  return row_major(tensor->data, type_of(*tensor, what), tensor->shape[0], tensor->shape[1]);
}

// The runtime keeps a constant for as long as the session. Where it has mapped that from a file,
// this gives the pages back. They come in again if anything reads them.
void page_out(const MatrixView& view) {
#ifdef MADV_PAGEOUT
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(view.data) % page;
  const auto bytes = static_cast<std::uintptr_t>(view.rows * view.cols * size_of(view.dtype));
  if (bytes > skipped) {
    madvise(static_cast<std::byte*>(const_cast<void*>(view.data)) + skipped,
            (bytes - skipped) / page * page, MADV_PAGEOUT);
  }
#endif
}

// The first of two codes is in the low bits.
std::vector<std::int8_t> unpacked(const MatrixView& nibbles) {
  if (nibbles.dtype != DType::u8) refuse("4-bit values are not uint8");
  std::vector<std::int8_t> codes;
  codes.reserve(2 * nibbles.rows * nibbles.cols);
  for (const int pair :
       std::span(static_cast<const std::uint8_t*>(nibbles.data), nibbles.rows * nibbles.cols)) {
    for (const int nibble : {pair % 16, pair / 16})
      codes.push_back(static_cast<std::int8_t>((nibble ^ 8) - 8));
  }
  return codes;
}

SparseMatrix pack(const Node& node, SparseView parts) {
  const Index bits = node.number("bits").value_or(0);
  const std::optional<Tensor> scales = node.constant(kScales);
  if (bits == 0) {
    if (scales || parts.values.dtype == DType::i8 || parts.values.dtype == DType::u8)
      refuse("integer values and scales go with the attribute 'bits'");
    return SparseMatrix::from_parts(parts);
  }
  if (bits != 4 && bits != 8) refuse("bits is " + std::to_string(bits) + ", expected 4 or 8");
  std::vector<std::int8_t> codes;
  if (bits == 4) {
    codes = unpacked(parts.values);
    parts.values = row_major(codes.data(), DType::i8, parts.values.rows, 2 * parts.values.cols);
  }
  return SparseMatrix::from_codes(parts, matrix_of(scales, "scales"),
                                  {static_cast<int>(bits), node.number("group_size").value_or(0)});
}

SparseMatrix weights_of(const Node& node) {
  const std::optional<Index> columns = node.number("columns");
  if (!columns || *columns < 1) refuse("the attribute 'columns' is missing, or not positive");
  const SparseView parts{matrix_of(node.constant(kValues), "values"),
                         matrix_of(node.constant(kMetadata), "metadata"), *columns};
  const SparseMatrix weights = pack(node, parts);
  page_out(parts.values);
  page_out(parts.metadata);
  return weights;
}

std::vector<float> bias_of(const Node& node, Index outputs) {
  const std::optional<Tensor> bias = node.constant(kBias);
  if (!bias) return {};
  if (bias->shape != Shape{outputs})
    refuse("the bias is " + to_string(bias->shape) + ", expected " + to_string({outputs}));
  const auto* first = static_cast<const float*>(bias->data);
  return {first, first + outputs};
}

Activation activation_of(const Node& node) {
  const std::string name = node.text("activation").value_or("");
  if (name.empty()) return {};
  if (name == "relu") return {ActivationKind::relu};
  if (name == "gelu") return {ActivationKind::gelu};
  if (name == "gelu_tanh") return {ActivationKind::gelu_tanh};
  refuse("the activation is '" + name + "', expected relu, gelu or gelu_tanh");
}

}  // namespace

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Index size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Layer::Layer(const Node& node)
    : weights_(weights_of(node)),
      bias_(bias_of(node, weights_.rows())),
      activation_(activation_of(node)),
      quantizes_inputs_(node.number("quantize_inputs").value_or(0) != 0) {
  if (quantizes_inputs_ && !weights_.quantization())
    refuse("quantize_inputs needs quantized weights");
}

MatrixView Layer::vectors_of(const Tensor& x) const {
  if (x.shape.empty() || x.shape.back() != weights_.cols()) {
    refuse("the input is " + to_string(x.shape) + ", but the weights have " +
           std::to_string(weights_.cols()) + " columns");
  }
  const Index vectors =
      std::reduce(x.shape.begin(), x.shape.end() - 1, Index{1}, std::multiplies());
  return row_major(x.data, DType::f32, vectors, weights_.cols());
}

void Layer::multiply(const MatrixView& x, const float* residual, float* out) const {
  Epilogue epilogue{.activation = activation_};
  if (!bias_.empty()) epilogue.bias = per_column(bias_.data(), DType::f32, outputs());
  if (residual != nullptr) {
    epilogue.beta = 1;
    epilogue.c = row_major(residual, DType::f32, x.rows, outputs());
  }
  matmul(x, transposed(weights_), row_major(out, DType::f32, x.rows, outputs()), epilogue,
         {.quantize_inputs = quantizes_inputs_});
}

}  // namespace twofour::ort
