#include "weight.hpp"

#include <algorithm>
#include <map>
#include <system_error>
#include <thread>

namespace twofour::ggml {
namespace {

using Format = std::variant<DType, BlockFormat>;

const std::map<ggml_type, Format>& formats() {
  static const std::map<ggml_type, Format> kFormats{
      {GGML_TYPE_F32, DType::f32},         {GGML_TYPE_F16, DType::f16},
      {GGML_TYPE_BF16, DType::bf16},       {GGML_TYPE_Q8_0, BlockFormat::q8_0},
      {GGML_TYPE_Q4_0, BlockFormat::q4_0}, {GGML_TYPE_Q6_K, BlockFormat::q6_k},
      {GGML_TYPE_Q3_K, BlockFormat::q3_k}};
  return kFormats;
}

// Loading comes before ggml has a team. Its threads end with each call, since OpenMP counts idle
// ones too when it decides whether ggml's may spin.
ThreadPool passing_threads() {
  return {get_num_threads(), [](void*, std::size_t members, ThreadPool::Member member, void* job) {
            std::vector<std::jthread> others;
            for (std::size_t i = 1; i < members; ++i) {
              try {
                others.emplace_back(member, job, i);
              } catch (const std::system_error&) {  // the system has no thread to spare
                member(job, i);
              }
            }
            member(job, 0);
          }};
}

}  // namespace

bool Weight::has_kernels(ggml_type type) { return formats().contains(type); }

std::optional<Weight> Weight::compress(const ggml_tensor& tensor, const void* data) {
  const UsingPool pool(passing_threads());
  const Format format = formats().at(tensor.type);
  const std::int64_t rows = tensor.ne[1];
  const std::int64_t cols = tensor.ne[0];
  // These tell most dense tensors, with no read of the rest and no large allocation.
  const std::int64_t first_rows = std::min<std::int64_t>(rows, 16);
  Weight weight(tensor.nb[2]);
  for (std::int64_t expert = 0; expert < tensor.ne[2]; ++expert) {
    const auto* bytes = static_cast<const std::byte*>(data) + expert * tensor.nb[2];
    if (const auto* dtype = std::get_if<DType>(&format)) {
      if (!is_sparse(row_major(bytes, *dtype, first_rows, cols))) return {};
      const MatrixView dense = row_major(bytes, *dtype, rows, cols);
      if (!is_sparse(dense)) return {};
      weight.matrices_.emplace_back(twofour::compress(dense));
    } else {
      const BlockFormat kind = std::get<BlockFormat>(format);
      if (!BlockMatrix::compress(kind, bytes, first_rows, cols)) return {};
      const auto blocks = BlockMatrix::compress(kind, bytes, rows, cols);
      if (!blocks) return {};
      weight.matrices_.emplace_back(*blocks);
    }
  }
  return weight;
}

void Weight::decompress(void* data) const {
  const UsingPool pool(passing_threads());
  auto* bytes = static_cast<std::byte*>(data);
  for (const auto& matrix : matrices_) {
    if (const auto* floats = std::get_if<SparseMatrix>(&matrix)) {
      twofour::decompress(*floats,
                          row_major(bytes, floats->dtype(), floats->rows(), floats->cols()));
    } else {
      std::get<BlockMatrix>(matrix).decompress(bytes);
    }
    bytes += dense_bytes_;
  }
}

void Weight::multiply(std::int64_t expert, const MatrixView& inputs,
                      const MutableMatrixView& out) const {
  const auto& matrix = matrices_[expert];
  const Operand weights = std::visit([](const auto& any) { return Operand(any); }, matrix);
  // ggml rounds the inputs of quantized weights too.
  matmul(inputs, transposed(weights), out, {},
         {.quantize_inputs = std::holds_alternative<BlockMatrix>(matrix)});
}

std::size_t Weight::nbytes() const {
  return matrices_.size() * std::visit([](const auto& any) { return any.nbytes(); }, matrices_[0]);
}

}  // namespace twofour::ggml
