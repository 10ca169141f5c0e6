// Entry points: those that nvcc's generated code calls to register a program's kernels and
// variables, and those that load PTX.
#include "runtime/library.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/fault.hpp"
#include "runtime/settings.hpp"

namespace twofour::emulator {
namespace {

struct Registry : Handles<CUlib_st> {
  struct Variable {
    CUlib_st* library;
    std::string name;
  };

  std::map<const void*, CUkern_st*> kernels;
  std::map<const void*, Variable> variables;

  void unload(CUlib_st* library) {
    std::erase_if(kernels, [&](const auto& entry) { return entry.second->library == library; });
    std::erase_if(variables, [&](const auto& entry) { return entry.second.library == library; });
    destroy(library);
  }
};

// What a driver would reject is an error for the program to handle. What only the emulator lacks
// is not, and ends the run.
template <class Load>
decltype(auto) refusing_bad_ptx(Load load) {
  try {
    return load();
  } catch (const Fault& fault) {
    if (fault.kind() == FaultKind::kUnsupported) throw;
    refuse(cudaErrorInvalidPtx, fault.what());
  }
}

[[noreturn]] void refuse_target(unsigned target) {
  refuse(cudaErrorNoKernelImageForDevice,
         text("the code is for sm_", target, ", too new for the device, sm_",
              settings().device.target, "; TWOFOUR_EMULATOR_DEVICE chooses another"));
}

void omit_from(std::vector<ptx::Statement>& body, std::string_view start) {
  std::erase_if(body, [&](const ptx::Statement& each) {
    return each.kind == ptx::Statement::Kind::kInstruction && each.name.starts_with(start);
  });
  for (ptx::Statement& each : body) omit_from(each.body, start);
}

std::unique_ptr<Program> load(std::string source, std::string origin) {
  return refusing_bad_ptx([&] {
    ptx::Module module = ptx::parse(std::move(source), std::move(origin));
    if (module.target > settings().device.target) refuse_target(module.target);
    if (module.is_specific && module.target != settings().device.target) {
      refuse(cudaErrorNoKernelImageForDevice, text("the code is for sm_", module.target,
                                                   "a alone; TWOFOUR_EMULATOR_DEVICE chooses it"));
    }
    if (!settings().omitted.empty()) {
      for (auto& [name, function] : module.functions) omit_from(function.body, settings().omitted);
    }
    return std::make_unique<Program>(std::move(module), the<GlobalMemory>());
  });
}

// The newest image of its kind that the device can run.
const Image* choose(const std::vector<Image>& images, bool ptx) {
  const unsigned device = settings().device.target;
  const Image* best = nullptr;
  for (const Image& image : images) {
    const bool runs = image.target <= device && (ptx || image.target / 10 == device / 10);
    if (image.is_ptx == ptx && runs && (!best || image.target > best->target)) best = &image;
  }
  return best;
}

cudaLibrary_t add_library(std::string source, std::string origin) {
  auto library = std::make_unique<CUlib_st>();
  library->loaded = load(std::move(source), std::move(origin));
  return the<Registry>().add(std::move(library));
}

std::string read_file(const char* path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path, "rb"), std::fclose);
  std::string contents;
  std::array<char, 1U << 16U> buffer;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    contents.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0)
    refuse(cudaErrorFileNotFound, text("cannot read ", path));
  return contents;
}

const Allocation& variable_of(CUlib_st& library, const std::string& name, cudaError_t otherwise) {
  const Allocation* variable = library.program().variable(name);
  if (!variable) refuse(otherwise, "the PTX has no variable " + name);
  return *variable;
}

}  // namespace

CUkern_st& find_kernel(const void* function) {
  const auto found = the<Registry>().kernels.find(function);
  if (found == the<Registry>().kernels.end())
    refuse(cudaErrorInvalidDeviceFunction, "no such kernel");
  return *found->second;
}

const Allocation& find_variable(const void* symbol) {
  const auto found = the<Registry>().variables.find(symbol);
  if (found == the<Registry>().variables.end()) refuse(cudaErrorInvalidSymbol, "no such variable");
  return variable_of(*found->second.library, found->second.name, cudaErrorInvalidSymbol);
}

void reset_libraries() {
  for (const auto& [handle, library] : the<Registry>()) {
    if (library->loaded) library->loaded->reset();
    for (auto& [name, kernel] : library->kernels) kernel = {library.get(), name};
  }
}

}  // namespace twofour::emulator

using namespace twofour::emulator;

Program& CUlib_st::program() {
  if (loaded) return *loaded;
  const Image* image = choose(images, true);
  if (!image && !images.empty() && !choose(images, false)) {
    refuse_target(std::ranges::min(images, {}, &Image::target).target);
  }
  if (!image) {
    stop("the program holds no PTX for this device; build it with -arch=sm_80");
  }
  if (image->bytes().empty())
    stop("the program's PTX is not compressed with zstd; build it without --compress-mode");
  loaded = load(std::string(image->bytes()), "the PTX");
  return *loaded;
}

CUkern_st& CUlib_st::handle_of(const std::string& name) {
  CUkern_st& kernel = kernels.try_emplace(name, CUkern_st{this, name}).first->second;
  the<Registry>().kernels[&kernel] = &kernel;
  return kernel;
}

const Kernel& CUkern_st::kernel() const {
  const Kernel* found = refusing_bad_ptx([&] { return library->program().kernel(name); });
  if (!found) refuse(cudaErrorSymbolNotFound, "the PTX has no kernel " + name);
  return *found;
}

unsigned CUkern_st::registers() const {
  const Image* image = choose(library->images, false);
  return image ? register_count(image->bytes(), name) : 0;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  return call([&] {
    cudaLibrary_t& result = at(library);
    result = add_library(&at(static_cast<const char*>(code)), "the PTX");
  });
}

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption*,
                                    void**, unsigned, cudaLibraryOption*, void**, unsigned) {
  return call([&] {
    cudaLibrary_t& result = at(library);
    const std::string source = read_file(&at(path));
    result = add_library(source, path);
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return call([&] { the<Registry>().unload(library); });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* result, cudaLibrary_t library, const char* name) {
  return call([&] {
    CUkern_st& handle = the<Registry>().get(library).handle_of(&at(name));
    handle.kernel();
    at(result) = &handle;
  });
}

cudaError_t cudaLibraryGetGlobal(void** address, size_t* bytes, cudaLibrary_t library,
                                 const char* name) {
  return call([&] {
    const Allocation& variable =
        variable_of(the<Registry>().get(library), &at(name), cudaErrorSymbolNotFound);
    if (address) *address = std::bit_cast<void*>(variable.address);
    if (bytes) *bytes = variable.bytes;
  });
}

cudaError_t cudaGetKernel(cudaKernel_t* result, const void* function) {
  return call([&] { at(result) = &find_kernel(function); });
}

// The toolkit chose these names, and declares them only to its own generated code.
// NOLINTBEGIN(bugprone-reserved-identifier)
#pragma GCC visibility push(default)
extern "C" {

CUlib_st* __cudaRegisterFatBinary(const void* wrapper) {
  CUlib_st* library = nullptr;
  call([&] {
    library = the<Registry>().add(std::make_unique<CUlib_st>());
    library->images = read_fatbin(wrapper);
  });
  return library;
}

void __cudaRegisterFatBinaryEnd(CUlib_st*) {}

void __cudaUnregisterFatBinary(CUlib_st* library) { cudaLibraryUnload(library); }

void __cudaRegisterFunction(CUlib_st* library, const void* stub, char*, const char* name, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  call([&] { the<Registry>().kernels[stub] = &library->handle_of(name); });
}

void __cudaRegisterVar(CUlib_st* library, const void* symbol, char*, const char* name, int, size_t,
                       int, int) {
  call([&] { the<Registry>().variables[symbol] = {library, name}; });
}

// Host code reaches a managed variable through `pointer`, and may do so before any other call.
void __cudaRegisterManagedVar(CUlib_st* library, void** pointer, char*, const char* name, int,
                              size_t, int, int) {
  const cudaError_t status = call([&] {
    *pointer = variable_of(*library, name, cudaErrorInvalidSymbol).host;
    the<Registry>().variables[*pointer] = {library, name};
  });
  if (status != cudaSuccess) stop(text("the managed variable ", name, " cannot be loaded"));
}

char __cudaInitModule(CUlib_st*) { return 1; }

cudaError_t __cudaGetKernel(cudaKernel_t* result, const void* stub) {
  return cudaGetKernel(result, stub);
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier)
