#include "layer.hpp"

#include <algorithm>
#include <cstring>

namespace twofour::test {
namespace {

bool is_pairs(DType dtype) { return dtype == DType::i4x2 || dtype == DType::u4x2; }
bool is_integer(DType dtype) { return is_pairs(dtype) || dtype == DType::i8 || dtype == DType::u8; }
Index pitch_of(DType dtype, Index cols, Index alignment) {
  return (cols * size_of(dtype) + alignment - 1) / alignment * alignment;
}

// Integer types over their whole range, or that of `bits`. Floats from -4 to 4, which all hold.
void fill(const MutableMatrixView& view, Random& random, bool is_positive, int bits = 8) {
  std::vector<Bits> choices;
  const int reach = is_integer(view.dtype) ? 1 << (bits - 1) : 4;
  for (int value = is_positive ? 1 : -reach; value < reach; ++value) {
    choices.push_back(is_integer(view.dtype)
                          ? value
                          : encode(view.dtype == DType::tf32 ? DType::f32 : view.dtype, value));
  }
  const Index size = size_of(view.dtype);
  for (Index i = 0; i < view.rows * view.cols; ++i) {
    auto* at = static_cast<std::byte*>(view.data) +
               (i / view.cols * view.row_stride + i % view.cols) * size;
    std::memcpy(at, &choices[random.below(std::ssize(choices))], size);
  }
}

SparseMatrix make_weights(const LayerShape& shape) {
  Random random(shape.m + shape.k);
  std::vector<std::byte> bytes(shape.m * shape.k * size_of(shape.weights));
  const auto dense = row_major(bytes.data(), shape.weights, shape.m, shape.k);
  fill(dense, random, shape.is_positive, shape.quantization ? shape.quantization->bits : 8);
  prune(dense, dense);
  const SparseMatrix sparse = compress(dense);
  if (!shape.quantization) return sparse;

  std::vector<std::int8_t> codes(shape.m * value_cols(shape.k));
  std::vector<std::uint8_t> metadata(shape.m * metadata_cols(shape.k));
  const auto parts = sparse_view(codes.data(), metadata.data(), DType::i8, shape.m, shape.k);
  sparse.to_parts(parts);
  const Index groups = shape.quantization->groups(shape.k);
  std::vector<float> scales(shape.m * groups);
  for (float& scale : scales) scale = static_cast<float>(1 + random.below(7)) / 4;
  return SparseMatrix::from_codes(parts, row_major(scales.data(), DType::f32, shape.m, groups),
                                  *shape.quantization);
}

}  // namespace

Managed::Managed(Index bytes) : size_(bytes) {
  void* memory = nullptr;
  if (bytes != 0 && cudaMallocManaged(&memory, bytes) != cudaSuccess) throw std::bad_alloc();
  memory_.reset(memory, cudaFree);
  poison();
}

Managed::Managed(DType dtype, Index rows, Index cols, Index alignment)
    : Managed(rows * cols == 0
                  ? 0
                  : (rows - 1) * pitch_of(dtype, cols, alignment) + cols * size_of(dtype)) {
  view = {memory_.get(), dtype, rows, cols, pitch_of(dtype, cols, alignment) / size_of(dtype), 1};
}

std::vector<std::byte> Managed::copy() const {
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  return {bytes().begin(), bytes().end()};
}

void Managed::poison() const {
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  std::ranges::fill(bytes(), std::byte{0xFF});
}

Layer::Layer(const LayerShape& shape)
    : host_weights(make_weights(shape)),
      weights(host_weights),
      inputs(shape.inputs, shape.n, shape.k, shape.alignment),
      bias(DType::f16, 1, shape.m),
      out(shape.output.value_or(is_integer(shape.inputs) && !shape.quantization ? DType::i32
                                                                                : DType::f32),
          shape.n, shape.m) {
  Random random(shape.n);
  fill(inputs.view, random, shape.is_positive);
  fill(bias.view, random, false);
  if (shape.has_bias) epilogue.bias = per_column(bias.view.data, DType::f16, shape.m);
  matmul(inputs.view, transposed(host_weights), out.view, epilogue);
  expected = out.copy();
  out.poison();
}

testing::AssertionResult Layer::has_the_cpus_result() const {
  const std::vector<std::byte> result = out.copy();
  out.poison();
  if (result == expected) return testing::AssertionSuccess();
  const Index index =
      (std::ranges::mismatch(result, expected).in1 - result.begin()) / size_of(out.view.dtype);
  return testing::AssertionFailure()
         << name_of(host_weights.dtype()) << " [" << out.view.cols << ", " << inputs.view.cols
         << "] x " << out.view.rows << " differs first at vector " << index / out.view.cols
         << ", row " << index % out.view.cols;
}

testing::AssertionResult Layer::passes(const cuda::MatmulOptions& options) const {
  run(options);
  testing::AssertionResult result = has_the_cpus_result();
  return result ? result : result << ": " << to_string(plan(options));
}

std::string refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return std::to_string(static_cast<int>(error.code())) + ": " + error.what();
  }
  return {};
}

}  // namespace twofour::test
