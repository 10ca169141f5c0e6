// <twofour/twofour_cuda.h> or <twofour/twofour_hip.h>, as the back end's maker.hpp says.
#include <cstdio>

#include "api/c_abi.hpp"
#include "maker.hpp"

namespace {

using namespace twofour::c_abi;
namespace backend = twofour::TWOFOUR_MAKER;
using DeviceOptions = TWOFOUR_C_NAME(options);

backend::Stream stream_of(void* stream) { return static_cast<backend::Stream>(stream); }
backend::ConvertOptions options_of(int check, void* stream) {
  return {stream_of(stream), check != 0};
}

// Calls matmul, plan_matmul or search.
template <class Function>
auto call_product(Function function, const twofour_operand* a, const twofour_operand* b,
                  const twofour_matrix* d, const twofour_options* options,
                  const DeviceOptions* device) {
  const twofour_options o = options != nullptr ? *options : twofour_default_options();
  const DeviceOptions c = device != nullptr ? *device : DeviceOptions{};
  return function(operand_of("a", a), operand_of("b", b), view_of("d", d), epilogue_of(o),
                  {.batches = o.batches,
                   .stream = stream_of(c.stream),
                   .workspace = {static_cast<std::byte*>(c.workspace), c.workspace_size},
                   .kernel = text_of(o.kernel),
                   .splits = c.splits,
                   .quantize_inputs = o.quantize_inputs != 0,
                   .pin_weights = c.pin_weights != 0});
}

}  // namespace

int TWOFOUR_C_NAME(is_available)(void) { return backend::is_available() ? 1 : 0; }

twofour_status TWOFOUR_C_NAME(prune)(const twofour_matrix* in, const twofour_matrix* out,
                                     twofour_prune_method method, int check, void* stream) {
  return guarded([&] {
    backend::prune(view_of("in", in), view_of("out", out),
                   static_cast<twofour::PruneMethod>(method), options_of(check, stream));
  });
}

twofour_status TWOFOUR_C_NAME(compress)(const twofour_matrix* dense, const twofour_parts* out,
                                        int check, void* stream) {
  return guarded([&] {
    backend::compress(view_of("dense", dense), view_of("out", out), options_of(check, stream));
  });
}

twofour_status TWOFOUR_C_NAME(decompress)(const twofour_parts* parts, const twofour_matrix* out,
                                          int check, void* stream) {
  return guarded([&] {
    backend::decompress(view_of("parts", parts), view_of("out", out), options_of(check, stream));
  });
}

twofour_status TWOFOUR_C_NAME(is_sparse)(const twofour_matrix* dense, int* result, void* stream) {
  return guarded([&] {
    required("result", result) =
        backend::is_sparse(view_of("dense", dense), stream_of(stream)) ? 1 : 0;
  });
}

twofour_status TWOFOUR_C_NAME(validate)(const twofour_parts* parts, void* stream) {
  return guarded([&] { backend::validate(view_of("parts", parts), stream_of(stream)); });
}

twofour_status TWOFOUR_C_NAME(matmul)(const twofour_operand* a, const twofour_operand* b,
                                      const twofour_matrix* d, const twofour_options* options,
                                      const DeviceOptions* device) {
  return guarded([&] { call_product(backend::matmul, a, b, d, options, device); });
}

twofour_status TWOFOUR_C_NAME(plan_matmul)(const twofour_operand* a, const twofour_operand* b,
                                           const twofour_matrix* d, const twofour_options* options,
                                           const DeviceOptions* device, size_t* workspace_size,
                                           char* text, size_t size) {
  return guarded([&] {
    const backend::Plan plan = call_product(backend::plan_matmul, a, b, d, options, device);
    if (text != nullptr) std::snprintf(text, size, "%s", to_string(plan).c_str());
    if (workspace_size != nullptr) *workspace_size = plan.workspace_bytes;
  });
}

twofour_status TWOFOUR_C_NAME(set_aside_l2)(int64_t bytes, int64_t* granted) {
  return guarded([&] {
    int64_t& result = required("granted", granted);
    result = backend::set_aside_l2(bytes);
  });
}

twofour_status TWOFOUR_C_NAME(search)(const twofour_operand* a, const twofour_operand* b,
                                      const twofour_matrix* d, const twofour_options* options,
                                      const DeviceOptions* device) {
  return guarded([&] { call_product(backend::search, a, b, d, options, device); });
}

twofour_status TWOFOUR_C_NAME(save_searches)(char* text, size_t size, size_t* needed) {
  return guarded([&] {
    const std::string saved = backend::save_searches();
    required("needed", needed) = saved.size() + 1;
    if (saved.size() < size) std::snprintf(&required("text", text), size, "%s", saved.c_str());
  });
}

twofour_status TWOFOUR_C_NAME(load_searches)(const char* text) {
  return guarded([&] { backend::load_searches(&required("text", text)); });
}

twofour_status TWOFOUR_C_NAME(forget_searches)(void) { return guarded(backend::forget_searches); }
