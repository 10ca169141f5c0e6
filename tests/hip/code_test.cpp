// The code object that the library holds, and the stand-in's checks of its launches.
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <fstream>

#include "amd/code_object.hpp"
#include "arch/occupancy.hpp"
#include "hip/device.hpp"
#include "hip/kernel_table.hpp"

namespace twofour::hip {
namespace {

using namespace emulator::amd;

const CodeObject& code() {
  static const CodeObject object(code_object());
  return object;
}

const std::string& symbol_of(const gpu::Kernel& kernel) {
  return static_cast<const Entry*>(kernel.function)->name;
}

std::span<const gpu::Kernel> products() { return kernel_table().products.front(); }

// Waves on a SIMD, from the comments that follow each kernel in the assembly.
std::map<std::string, int> compilers_occupancy() {
  constexpr std::string_view kKernel = "\t.amdhsa_kernel ";
  constexpr std::string_view kWaves = "; Occupancy: ";
  std::ifstream assembly(TWOFOUR_ASSEMBLY);
  std::map<std::string, int> waves;
  std::string kernel;
  for (std::string line; std::getline(assembly, line);) {
    if (line.starts_with(kKernel)) kernel = line.substr(kKernel.size());
    if (line.starts_with(kWaves)) waves[kernel] = std::stoi(line.substr(kWaves.size()));
  }
  return waves;
}

TEST(Code, NothingSpillsAndNoProductHasScratchMemory) {
  ASSERT_GT(code().kernels().size(), products().size());
  for (const auto& [name, facts] : code().kernels()) {
    EXPECT_EQ(facts.spills, 0) << name;
    // To prune in tiles, a thread indexes a small table of its own.
    EXPECT_TRUE(facts.descriptor.scratch_bytes == 0 || name.starts_with("prune")) << name;
  }
}

TEST(Code, EachProductHasTheSparseInstructionOfItsTypes) {
  const auto short_name = [](DType dtype) -> std::string {
    return dtype == DType::e4m3_fnuz   ? "fp8"
           : dtype == DType::e5m2_fnuz ? "bf8"
                                       : std::string(name_of(dtype));
  };
  for (const gpu::Kernel& kernel : products()) {
    const auto [weights, inputs] = kernel.types;
    const bool is_fp8 = size_of(inputs) == 1 && inputs != DType::i8;
    const std::string ending =
        "_" + short_name(weights) + (is_fp8 ? "_" + short_name(inputs) : "") + " ";
    int sparse = 0;
    int wide_loads = 0;
    for (const Instruction& instruction : parse_program(code().listing(symbol_of(kernel)))) {
      const std::string& text = instruction.text;
      wide_loads += text.starts_with("global_load_dwordx4") ? 1 : 0;
      EXPECT_FALSE(text.starts_with("flat_")) << symbol_of(kernel);
      if (!text.starts_with("v_smfmac")) continue;
      ++sparse;
      EXPECT_NE(text.find(ending), std::string::npos) << symbol_of(kernel) << ": " << text;
    }
    EXPECT_GT(sparse, 0) << symbol_of(kernel);
    EXPECT_GT(wide_loads, 0) << symbol_of(kernel);
  }
}

// A product's block has one wave on each SIMD.
TEST(Code, ThePlannersOccupancyIsTheCompilers) {
  const std::map<std::string, int> waves = compilers_occupancy();
  for (const gpu::Kernel& kernel : products()) {
    const int blocks = current_device().resident_blocks(kernel, 0);
    EXPECT_EQ(blocks, waves.at(symbol_of(kernel))) << symbol_of(kernel);
    EXPECT_GE(blocks, 2) << symbol_of(kernel);
  }
  // The others are limited by their registers too. The compiler does not round LDS up to its unit.
  for (const auto& [name, facts] : code().kernels()) {
    if (facts.descriptor.lds_bytes % 512 != 0) continue;
    const arch::Launch launch{static_cast<Index>(facts.most_threads),
                              static_cast<Index>(facts.registers), facts.descriptor.lds_bytes};
    EXPECT_EQ(ceil_div(arch::occupancy(arch::architecture(arch::kCdna3), launch).warps, 4),
              waves.at(name))
        << name;
  }
}

TEST(StandIn, HoldsALaunchAgainstTheKernelsMetadata) {
  hipModule_t module = nullptr;
  hipFunction_t function = nullptr;
  ASSERT_EQ(hipModuleLoadData(&module, code_object()), hipSuccess);
  EXPECT_EQ(hipModuleGetFunction(&function, module, "paste"), hipErrorNotFound);
  ASSERT_EQ(hipModuleGetFunction(&function, module, "zero_nan_f16"), hipSuccess);

  gpu::ConvertArguments nothing;
  const auto launch = [&](std::size_t bytes, unsigned blocks, unsigned threads, unsigned lds = 0,
                          hipStream_t stream = nullptr) {
    std::array<void*, 5> extra{HIP_LAUNCH_PARAM_BUFFER_POINTER, &nothing,
                               HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes, HIP_LAUNCH_PARAM_END};
    return hipModuleLaunchKernel(function, blocks, 1, 1, threads, 1, 1, lds, stream, nullptr,
                                 extra.data());
  };
  EXPECT_EQ(launch(sizeof nothing, 1, 128), hipSuccess);
  EXPECT_EQ(launch(sizeof nothing - 8, 1, 128), hipErrorInvalidValue);
  EXPECT_EQ(launch(sizeof nothing, 1, 192), hipErrorInvalidValue);
  EXPECT_EQ(launch(sizeof nothing, 1U << 25U, 128), hipErrorInvalidValue);
  EXPECT_EQ(launch(sizeof nothing, 1, 128, 65537), hipErrorInvalidValue);
  hipStream_t stream = nullptr;
  ASSERT_EQ(hipStreamCreate(&stream), hipSuccess);
  ASSERT_EQ(hipStreamDestroy(stream), hipSuccess);
  EXPECT_EQ(launch(sizeof nothing, 1, 128, 0, stream), hipErrorInvalidHandle);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidHandle);
}

TEST(StandIn, RefusesCopiesPastAnAllocationAndSecondFrees) {
  std::array<char, 17> host{};
  void* memory = nullptr;
  ASSERT_EQ(hipMalloc(&memory, 16), hipSuccess);
  EXPECT_EQ(hipMemcpy(memory, host.data(), 16, hipMemcpyHostToDevice), hipSuccess);
  EXPECT_EQ(hipMemcpy(memory, host.data(), 17, hipMemcpyHostToDevice), hipErrorInvalidValue);
  EXPECT_EQ(hipMemset(host.data(), 0, 16), hipErrorInvalidValue);
  EXPECT_EQ(hipFree(memory), hipSuccess);
  EXPECT_EQ(hipFree(memory), hipErrorInvalidValue);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidValue);
}

// planted_faults.sh can take them out only all at once.
TEST(Code, FaultsWithoutAnyOneOfItsBarriers) {
  const std::string name = "wide128_f16_f16";
  const Program whole = parse_program(code().listing(name));
  emulator::GlobalMemory memory;
  const auto matrix = [&](Index rows, Index row_bytes, DType dtype) {
    const emulator::Allocation& allocation =
        memory.allocate(emulator::MemoryKind::kManaged, rows * row_bytes);
    std::fill_n(allocation.host, allocation.bytes, std::byte{0x44});
    return gpu::strided(row_major(allocation.host, dtype, rows, row_bytes / size_of(dtype)));
  };
  gpu::ProductArguments product{};
  product.values = matrix(128, 192, DType::f16);
  product.metadata = matrix(128, 24, DType::u8);
  product.inputs = matrix(128, 384, DType::f16);
  product.finish.out = matrix(128, 512, DType::f32);
  product.m = product.n = product.finish.rows = product.finish.cols = 128;
  product.k = product.split_depth = 192;
  product.batches = 1;
  const emulator::Allocation& arguments =
      memory.allocate(emulator::MemoryKind::kConstant, sizeof product + 16);
  std::memcpy(arguments.host, &product, sizeof product);

  const emulator::Allocation& loaded =
      memory.allocate(emulator::MemoryKind::kConstant, code().loaded().size());
  std::ranges::copy(code().loaded(), loaded.host);

  const auto fault_of = [&](const Program& program) -> std::string {
    try {
      run({program, code().kernels().at(name).descriptor, 1, 256, loaded.address,
           arguments.address},
          memory);
      return "";
    } catch (const emulator::Fault& fault) {
      return fault.what();
    }
  };
  ASSERT_EQ(fault_of(whole), "");
  int races = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    if (whole[at].text != "s_barrier") continue;
    Program planted = whole;
    planted[at].run = [](Wave&, const Instruction&) {};
    const std::string fault = fault_of(planted);
    EXPECT_NE(fault.find("of LDS"), std::string::npos)
        << "at " << whole[at].address << ": " << fault;
    races += fault.starts_with("shared-memory race") ? 1 : 0;
  }
  EXPECT_GE(races, 3);
}

}  // namespace
}  // namespace twofour::hip
