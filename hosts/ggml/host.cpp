#include "host.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "layout.hpp"

namespace twofour::ggml {
namespace {

// The CPU back end may be a library that ggml opened for itself, out of the global scope.
void* library_of(ggml_backend_dev_t cpu) {
  Dl_info found{};
  const void* function = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu),
                                                           "ggml_backend_set_n_threads");
  return dladdr(function, &found) != 0 ? dlopen(found.dli_fname, RTLD_NOW | RTLD_NOLOAD) : nullptr;
}

template <class Function>
Function* find(void* library, const char* name) {
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw std::runtime_error(std::string("its CPU back end does not export ") + name);
  return reinterpret_cast<Function*>(function);
}

Host find_host() {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  if (cpu == nullptr) throw std::runtime_error("it has no CPU back end");
  void* library = library_of(cpu);
  auto* types = find<std::vector<ggml_backend_buffer_type_t>&()>(
      library, "_Z39ggml_backend_cpu_get_extra_buffer_typesv");
  const Host found{cpu, types(), find<void(ggml_threadpool*)>(library, "ggml_barrier")};
  check_layouts(found, library);
  return found;
}

}  // namespace

const Host& host() {
  static const Host kHost = find_host();
  return kHost;
}

}  // namespace twofour::ggml
