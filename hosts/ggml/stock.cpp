#include "stock.hpp"

#include <new>

#include "host.hpp"

namespace twofour::ggml {
namespace {

// As llama.cpp asks: with a product of 512 tokens, and an empty buffer of that type.
bool would_take(ggml_backend_buffer_type_t type, const ggml_tensor& tensor) {
  constexpr std::int64_t kTokens = 512;
  const ggml_context_ptr owner(ggml_init({4 * ggml_tensor_overhead(), nullptr, true}));
  ggml_context* context = owner.get();
  const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(type, 0));
  ggml_tensor* weights = ggml_set_name(ggml_dup_tensor(context, &tensor), tensor.name);
  weights->buffer = empty.get();
  const std::int64_t depth = tensor.ne[0];
  const ggml_tensor* product =
      tensor.ne[2] == 1
          ? ggml_mul_mat(context, weights,
                         ggml_new_tensor_2d(context, GGML_TYPE_F32, depth, kTokens))
          : ggml_mul_mat_id(context, weights,
                            ggml_new_tensor_3d(context, GGML_TYPE_F32, depth, 1, kTokens),
                            ggml_new_tensor_2d(context, GGML_TYPE_I32, 1, kTokens));
  return ggml_backend_dev_supports_op(host().cpu, product);
}

// Repacked, or laid out for AMX, where ggml would do that.
ggml_backend_buffer_type_t stock_type(const ggml_tensor& tensor) {
  for (ggml_backend_buffer_type_t type : host().extra_buffer_types) {
    if (type != ggml_backend_buffer_get_type(tensor.buffer) && would_take(type, tensor))
      return type;
  }
  return ggml_backend_cpu_buffer_type();
}

}  // namespace

StockHome move_to_stock(ggml_tensor& tensor, Bytes data, bool is_in_file) {
  ggml_backend_buffer_type_t type = stock_type(tensor);
  StockHome home;
  if (is_in_file && type == ggml_backend_cpu_buffer_type()) home.mapping = map_again(data);
  void* address = home.mapping.get();
  if (home.mapping) {
    // A buffer must start at an aligned address, and a file's tensors need not.
    const std::size_t before = reinterpret_cast<std::uintptr_t>(address) % page_size();
    home.buffer.reset(
        ggml_backend_cpu_buffer_from_ptr(home.mapping.get() - before, before + data.size()));
  } else {
    home.buffer.reset(
        ggml_backend_buft_alloc_buffer(type, ggml_backend_buft_get_alloc_size(type, &tensor)));
    if (!home.buffer) throw std::bad_alloc();
    address = ggml_backend_buffer_get_base(home.buffer.get());
  }
  ggml_backend_buffer_set_usage(home.buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);

  tensor.buffer = nullptr;
  tensor.data = tensor.extra = nullptr;
  if (ggml_backend_tensor_alloc(home.buffer.get(), &tensor, address) != GGML_STATUS_SUCCESS)
    throw std::bad_alloc();
  if (!home.mapping) ggml_backend_tensor_set(&tensor, data.data(), 0, data.size());
  return home;
}

}  // namespace twofour::ggml
