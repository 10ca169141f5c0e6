// Modules and launches. Each launch is held against what the code object says of its kernel.
#include <cstring>

#include "amd/runtime.hpp"

using namespace twofour::emulator;
using namespace twofour::emulator::amd;

namespace {

constexpr U32 kLdsBytes = 64 * 1024;

struct Module {
  CodeObject code;
  U64 address;
};

struct Function {
  const Module& module;
  const KernelFacts& facts;
  Program program = {};  // read at its first launch
};

std::map<hipModule_t, Module> modules;
std::map<hipFunction_t, Function> functions;

U64 copy_to(Device& device, std::span<const std::byte> bytes, U64 padding = 0) {
  const Allocation& allocation =
      device.memory.allocate(MemoryKind::kConstant, bytes.size() + padding);
  std::memcpy(allocation.host, bytes.data(), bytes.size());
  return allocation.address;
}

std::vector<std::byte> arguments_in(void** extra, const KernelFacts& facts) {
  demand(extra != nullptr && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
             extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == HIP_LAUNCH_PARAM_END,
         hipErrorInvalidValue, "expected the arguments in `extra`: a buffer, then its size");
  const std::size_t size = given(static_cast<std::size_t*>(extra[3]));
  demand(size == facts.argument_bytes, hipErrorInvalidValue,
         text(facts.name, " takes ", facts.argument_bytes, " bytes of arguments, not ", size));
  const std::byte* const start = &given(static_cast<std::byte*>(extra[1]));
  return {start, start + size};
}

void run_function(Device& device, Function& function, U32 blocks, U32 threads, U32 lds_bytes,
                  std::span<const std::byte> arguments) {
  // The compiler takes the arguments to fill whole lines of 16 bytes.
  const U64 address = copy_to(device, arguments, -arguments.size() % 16);
  Descriptor descriptor = function.facts.descriptor;
  descriptor.lds_bytes += lds_bytes;
  try {
    if (function.program.empty())
      function.program =
          parse_program(function.module.code.listing(function.facts.name), setting("OMIT"));
    run({function.program, descriptor, blocks, threads, function.module.address, address,
         device.counters},
        device.memory);
  } catch (const Fault& fault) {
    throw std::runtime_error(text(fault.what(), "\n  kernel ", function.facts.name));
  }
  device.memory.release(address);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are HIP's
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return call(__func__, [&](Device& device) {
    device.check_not_capturing();
    demand(setting("GFX", "942") == "942", hipErrorNoBinaryForGpu, "only gfx942 is emulated");
    CodeObject code(&given(static_cast<const std::byte*>(image)));
    const U64 address = copy_to(device, code.loaded());
    modules.emplace(given(module) = device.new_handle<hipModule_t>(),
                    Module{std::move(code), address});
  });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return call(__func__, [&](Device& device) {
    const Module& home = known(modules, module);
    const auto found = home.code.kernels().find(&given(name));
    demand(found != home.code.kernels().end(), hipErrorNotFound, text("there is no kernel ", name));
    functions.emplace(given(function) = device.new_handle<hipFunction_t>(),
                      Function{home, found->second});
  });
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute,
                               hipFunction_t function) {
  return call(__func__, [&](Device&) {
    const KernelFacts& facts = known(functions, function).facts;
    const bool is_registers = attribute == HIP_FUNC_ATTRIBUTE_NUM_REGS;
    demand(is_registers || attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, hipErrorInvalidValue,
           "the attribute is not emulated");
    given(value) = static_cast<int>(is_registers ? facts.registers : facts.descriptor.lds_bytes);
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t handle, unsigned blocks, unsigned grid_y,
                                 unsigned grid_z, unsigned threads, unsigned block_y,
                                 unsigned block_z, unsigned lds_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  return call(__func__, [&](Device& device) {
    Function& function = known(functions, handle);
    const KernelFacts& facts = function.facts;
    demand(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && parameters == nullptr,
           hipErrorNotSupported, "only one axis is emulated, with the arguments in `extra`");
    demand(threads != 0 && threads <= facts.most_threads, hipErrorInvalidValue,
           text(facts.name, " takes 1 to ", facts.most_threads, " threads, not ", threads));
    demand(blocks != 0 && U64{blocks} * threads <= UINT32_MAX, hipErrorInvalidValue,
           "a grid has from 1 to 2^32 - 1 threads");
    demand(U64{lds_bytes} + facts.descriptor.lds_bytes <= kLdsBytes, hipErrorInvalidValue,
           "a block has at most 64 KiB of LDS");
    device.enqueue(stream, [=, &device, &function, arguments = arguments_in(extra, facts)] {
      run_function(device, function, blocks, threads, lds_bytes, arguments);
    });
  });
}
// NOLINTEND(readability-identifier-naming)
