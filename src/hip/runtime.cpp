#include "hip/runtime.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "core/checks.hpp"

namespace twofour::hip {
namespace {

using core::fail;

// The caller's pointers and streams mean something only to the copy that made them. That is known
// by a function which twofour's runtime for the CPU lacks.
void* open_runtime() {
  if (Dl_info info{}; dladdr(dlsym(RTLD_DEFAULT, "hipModuleLoadData"), &info) != 0) {
    if (void* library = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD)) return library;
  }
  const char* const rocm = std::getenv("ROCM_PATH");
  const std::string installed = core::join(rocm != nullptr ? rocm : "/opt/rocm", "/lib/");
  for (const auto& [folder, flags] :
       {std::pair("", RTLD_NOLOAD), std::pair("", 0), std::pair(installed.c_str(), 0)}) {
    for (const char* version : {"", ".7", ".6"}) {
      const std::string path = core::join(folder, "libamdhip64.so", version);
      if (void* library = dlopen(path.c_str(), RTLD_NOW | flags)) return library;
    }
  }
  fail(ErrorCode::device, "there is no HIP runtime: libamdhip64.so is neither on the library path ",
       "nor in ", installed, ". Install ROCm 6 or later, or set ROCM_PATH");
}

Runtime load_runtime() {
  void* const library = open_runtime();
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr)
      fail(ErrorCode::device, "the HIP runtime has no ", name, "; twofour needs ROCm 6 or later");
  };
  Runtime calls{};
#define TWOFOUR_FIND(name, ...) find(calls.name, #name);
  TWOFOUR_HIP_CALLS(TWOFOUR_FIND)
#undef TWOFOUR_FIND

  // Before 6 the kinds of memory had other numbers.
  constexpr int kPerMajor = 10'000'000;
  if (int version = 0; calls.hipRuntimeGetVersion(&version) == 0 && version < 6 * kPerMajor) {
    fail(ErrorCode::device, "the HIP runtime is of ROCm ", version / kPerMajor,
         "; twofour needs ROCm 6 or later");
  }
  return calls;
}

}  // namespace

const Runtime& runtime() {
  static const Runtime calls = load_runtime();
  return calls;
}

void check(Status status, std::string_view doing) {
  if (status == 0) return;
  runtime()
      .hipGetLastError();  // it is reported here, and must not surface in the caller's next check
  fail(status == kOutOfMemory ? ErrorCode::out_of_memory : ErrorCode::device, "HIP failed to ",
       doing, ": ", runtime().hipGetErrorString(status));
}

}  // namespace twofour::hip
