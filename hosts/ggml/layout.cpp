// ggml's own accessors are given a decoy in place of a structure. Each of its words is a function
// that notes its own place, so whatever an accessor reads or calls is harmless and shows where ggml
// has that member.
#include "layout.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <bit>
#include <stdexcept>
#include <string>
#include <utility>

#include "ggml-cpp.h"
#include "traits.h"

namespace twofour::ggml {
namespace {

using Word = std::uintptr_t (*)();
std::size_t last_called = 0;

template <std::size_t... kIndex>
constexpr auto decoy_words(std::index_sequence<kIndex...> /*indices*/) {
  return std::array<Word, sizeof...(kIndex)>{[]() -> std::uintptr_t {
    last_called = kIndex * sizeof(Word);
    return 1;  // as a count, a size, an address or a status
  }...};
}

class Decoy {
 public:
  template <class Structure>
  Structure* as() {
    return reinterpret_cast<Structure*>(words_.data());
  }

  template <class Value>
  bool has_at(std::size_t offset, Value value) const {
    return std::bit_cast<std::uintptr_t>(words_[offset / sizeof(Word)]) ==
           std::bit_cast<std::uintptr_t>(value);
  }

  template <class Call>
  static bool calls(std::size_t offset, const Call& call) {
    last_called = SIZE_MAX;
    call();
    return last_called == offset;
  }

 private:
  std::array<Word, 64> words_ = decoy_words(std::make_index_sequence<64>());
};

bool registry_fits() {
  Decoy decoy;
  auto* reg = decoy.as<ggml_backend_reg>();
  return Decoy::calls(offsetof(ggml_backend_reg, iface.get_name),
                      [&] { ggml_backend_reg_name(reg); }) &&
         Decoy::calls(offsetof(ggml_backend_reg, iface.get_device_count),
                      [&] { ggml_backend_reg_dev_count(reg); }) &&
         Decoy::calls(offsetof(ggml_backend_reg, iface.get_proc_address),
                      [&] { ggml_backend_reg_get_proc_address(reg, ""); });
}

bool buffer_type_fits() {
  using Type = ggml_backend_buffer_type;
  Decoy decoy;
  auto* type = decoy.as<Type>();
  return decoy.has_at(offsetof(Type, device), ggml_backend_buft_get_device(type)) &&
         Decoy::calls(offsetof(Type, iface.get_name), [&] { ggml_backend_buft_name(type); }) &&
         Decoy::calls(offsetof(Type, iface.alloc_buffer),
                      [&] { ggml_backend_buft_alloc_buffer(type, 1); }) &&
         Decoy::calls(offsetof(Type, iface.get_alignment),
                      [&] { ggml_backend_buft_get_alignment(type); });
}

bool tensor_fits(ggml_context* context) {
  ggml_tensor* matrix = ggml_set_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, 3, 5), "name");
  ggml_tensor* view = ggml_view_1d(context, matrix, 1, 4);
  const ggml_tensor* product = ggml_mul_mat(context, matrix, matrix);
  return ggml_get_name(matrix) == matrix->name && ggml_get_data(matrix) == matrix->data &&
         matrix->ne[1] == 5 && matrix->nb[1] == 12 && view->view_src == matrix &&
         product->op == GGML_OP_MUL_MAT && product->src[1] == matrix &&
         std::string(ggml_op_name(GGML_OP_MUL_MAT_ID)) == "MUL_MAT_ID";
}

bool buffer_fits(ggml_context* context) {
  using Buffer = ggml_backend_buffer;
  Decoy decoy;
  auto* buffer = decoy.as<Buffer>();
  ggml_tensor* tensor = ggml_new_tensor_1d(context, GGML_TYPE_I8, 1);
  tensor->buffer = buffer;
  char byte = 0;
  return decoy.has_at(offsetof(Buffer, buft), ggml_backend_buffer_get_type(buffer)) &&
         decoy.has_at(offsetof(Buffer, size), ggml_backend_buffer_get_size(buffer)) &&
         Decoy::calls(offsetof(Buffer, iface.get_base),
                      [&] { ggml_backend_buffer_get_base(buffer); }) &&
         Decoy::calls(offsetof(Buffer, iface.init_tensor),
                      [&] { ggml_backend_buffer_init_tensor(buffer, tensor); }) &&
         Decoy::calls(offsetof(Buffer, iface.memset_tensor),
                      [&] { ggml_backend_tensor_memset(tensor, 0, 0, 1); }) &&
         Decoy::calls(offsetof(Buffer, iface.set_tensor),
                      [&] { ggml_backend_tensor_set(tensor, &byte, 0, 1); }) &&
         Decoy::calls(offsetof(Buffer, iface.get_tensor),
                      [&] { ggml_backend_tensor_get(tensor, &byte, 0, 1); }) &&
         Decoy::calls(offsetof(Buffer, iface.clear), [&] { ggml_backend_buffer_clear(buffer, 0); });
}

// Both of the CPU back end's interfaces have a header, two destructors and two functions.
bool virtual_table_fits(void* library, const char* name) {
  Dl_info info{};
  void* symbol = nullptr;
  return dladdr1(dlsym(library, name), &info, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
         static_cast<const ElfW(Sym)*>(symbol)->st_size == 6 * sizeof(void*);
}

// Takes one operation from the CPU back end, to see what a thread is handed.
struct Listener : ::ggml::cpu::extra_buffer_type, ::ggml::cpu::tensor_traits {
  static constexpr std::size_t kWorkBytes = 1 << 16;
  bool fits = false;

  bool supports_op(ggml_backend_dev_t /*device*/, const ggml_tensor* /*op*/) override {
    return false;
  }
  tensor_traits* get_tensor_traits(const ggml_tensor* /*op*/) override { return this; }
  bool work_size(int /*threads*/, const ggml_tensor* /*op*/, std::size_t& size) override {
    size = kWorkBytes;
    return true;
  }
  bool compute_forward(ggml_compute_params* thread, ggml_tensor* /*op*/) override {
    const auto is_address = [](const void* word) {
      return reinterpret_cast<std::uintptr_t>(word) >= 2 * kWorkBytes;
    };
    fits = thread->ith == 0 && thread->nth == 1 && thread->wsize / kWorkBytes == 1 &&
           is_address(thread->wdata) && is_address(thread->threadpool);
    return true;
  }
};

bool thread_fits(const Host& host, ggml_context* context) {
  Listener listener;
  ggml_backend_buffer_type type{};
  type.context = static_cast<::ggml::cpu::extra_buffer_type*>(&listener);
  ggml_cgraph* graph = ggml_new_graph_custom(context, 4, false);
  ggml_build_forward_expand(graph,
                            ggml_dup(context, ggml_new_tensor_1d(context, GGML_TYPE_F32, 1)));
  const ggml_backend_ptr backend(ggml_backend_dev_init(host.cpu, nullptr));
  reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(host.cpu), "ggml_backend_set_n_threads"))(backend.get(), 1);
  host.extra_buffer_types.push_back(&type);
  ggml_backend_graph_compute(backend.get(), graph);
  host.extra_buffer_types.pop_back();
  return listener.fits;
}

void require(bool fits, const char* structure) {
  if (!fits) throw std::runtime_error(std::string("its ") + structure + " differs");
}

}  // namespace

// Each check relies on those before it.
void check_layouts(const Host& host, void* cpu_library) {
  if (const int api = ggml_backend_dev_backend_reg(host.cpu)->api_version;
      api != GGML_BACKEND_API_VERSION) {
    throw std::runtime_error("its back ends' API is version " + std::to_string(api) + ", not " +
                             std::to_string(GGML_BACKEND_API_VERSION));
  }
  const ggml_context_ptr context(ggml_init({1 << 16, nullptr, false}));
  require(registry_fits(), "ggml_backend_reg");
  require(buffer_type_fits(), "ggml_backend_buffer_type");
  require(tensor_fits(context.get()), "ggml_tensor");
  require(buffer_fits(context.get()), "ggml_backend_buffer");
  require(virtual_table_fits(cpu_library, "_ZTVN4ggml3cpu13tensor_traitsE"), "tensor_traits");
  require(virtual_table_fits(cpu_library, "_ZTVN4ggml3cpu17extra_buffer_typeE"),
          "extra_buffer_type");
  require(thread_fits(host, context.get()), "ggml_compute_params");
}

}  // namespace twofour::ggml
