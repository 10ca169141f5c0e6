#include "hip/device.hpp"

#include <algorithm>

#include "arch/latency.hpp"
#include "arch/occupancy.hpp"
#include "core/checks.hpp"
#include "gpu/cache.hpp"
#include "gpu/convert.hpp"
#include "hip/kernel_table.hpp"
#include "hip/runtime.hpp"
#include "twofour/hip.hpp"

namespace twofour::hip {
namespace {

using core::fail;
using core::join;

using Owned = std::unique_ptr<void, Status (*)(Handle)>;

class AmdGpu final : public gpu::Device {
 public:
  explicit AmdGpu(int index) : index_(index) {
    std::array<char, 256> text{};
    check(hip_.hipDeviceGetName(text.data(), text.size() - 1, index), "describe the GPU");
    name = text.data();
    const int major = attribute(kMajorVersion);
    if (const int minor = attribute(kMinorVersion); major != 9 || minor != 4) {
      fail(ErrorCode::unsupported, "this GPU (", name, ") is a gfx", major, minor,
           "x, but twofour has kernels only for gfx942 (MI300 and MI325)");
    }
    processors = attribute(kComputeUnits);
    l2_bytes = attribute(kL2Bytes);
    const arch::MemorySystem memory = memory_system();
    bytes_needed =
        static_cast<Index>(arch::hide_memory(memory, {1, 1, 1, 1, 1}).bytes_in_flight) * processors;
    bandwidth = memory.bandwidth / 1e9;
    kernels = kernel_table();

    const RelaxedCapture relaxed;
    check(hip_.hipModuleLoadData(&module_, code_object()), join("load gfx942 code on ", name));
    if (attribute(kHasPools) != 0) create_pool();
  }

  void load(const void* kernel) const override { function_of(kernel); }

  int resident_blocks(const gpu::Kernel& kernel, int /*shared_bytes*/) const override {
    const Function& function = function_of(kernel.function);
    return arch::occupancy(cdna3_, {kernel.threads, function.registers, function.lds_bytes}).blocks;
  }

  void launch(const gpu::Launch& launch, const void* arguments) const override {
    if (launch.blocks * launch.threads > UINT32_MAX) {
      fail(ErrorCode::too_large, "the call needs ", launch.blocks * launch.threads,
           " threads, but an AMD GPU takes under 2^32");
    }
    std::size_t bytes = static_cast<const Entry*>(launch.kernel)->argument_bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): HIP's marks for the buffer, its size and the end
    const auto mark = [](std::uintptr_t number) { return reinterpret_cast<void*>(number); };
    std::array<void*, 5> extra{mark(1), const_cast<void*>(arguments), mark(2), &bytes, mark(3)};
    check(hip_.hipModuleLaunchKernel(function_of(launch.kernel).handle, launch.blocks, 1, 1,
                                     launch.threads, 1, 1, 0, launch.stream, nullptr, extra.data()),
          "launch a kernel");
  }

  gpu::TensorMap map(const gpu::MappedMatrix& /*matrix*/) const override {
    fail(ErrorCode::unsupported, "CDNA3 has no copy engine for kernels");
  }

  void check_pointer(std::string_view what, const void* pointer) const override {
    PointerAttributes attributes{};
    // Some versions answer for unregistered memory with an error.
    const Status status = hip_.hipPointerGetAttributes(&attributes, pointer);
    if (status == kInvalidValue) {
      hip_.hipGetLastError();
    } else {
      check(status, "look up a pointer");
    }
    if (attributes.type == kManagedMemory || attributes.is_managed != 0) return;
    if (attributes.type != kDeviceMemory) {
      fail(ErrorCode::invalid_argument, what,
           " is in host memory, expected device or managed memory");
    }
    if (attributes.device != index_) {
      fail(ErrorCode::invalid_argument, what, " is on GPU ", attributes.device,
           ", but the current one is ", index_);
    }
  }

  std::size_t set_aside_bytes() const override { return 0; }

  void* allocate(Index bytes, gpu::Stream stream) const override {
    void* memory = nullptr;
    const Status status = pool_ != nullptr
                              ? hip_.hipMallocFromPoolAsync(&memory, bytes, pool_, stream)
                              : hip_.hipMalloc(&memory, bytes);
    if (status != 0) check(status, join("allocate ", bytes, " bytes"));
    return memory;
  }

  // hipFree waits for the device.
  void release(void* memory, gpu::Stream stream) const noexcept override {
    pool_ != nullptr ? hip_.hipFreeAsync(memory, stream) : hip_.hipFree(memory);
  }

  void fill(void* memory, int byte, Index bytes, gpu::Stream stream,
            std::string_view doing) const override {
    check(hip_.hipMemsetAsync(memory, byte, bytes, stream), doing);
  }

  std::shared_ptr<void> upload(std::span<const std::byte> bytes) const override {
    void* start = nullptr;
    check(hip_.hipMalloc(&start, bytes.size()), join("allocate ", bytes.size(), " bytes"));
    std::shared_ptr<void> memory(start, hip_.hipFree);
    copy(start, bytes.data(), std::ssize(bytes), nullptr, "copy weights");
    return memory;
  }

  void copy(void* to, const void* from, Index bytes, gpu::Stream stream,
            std::string_view doing) const override {
    check(hip_.hipMemcpyAsync(to, from, bytes, kAnyDirection, stream), doing);
    check(hip_.hipStreamSynchronize(stream), doing);
  }

  float milliseconds(gpu::Stream stream, const std::function<void()>& work) const override {
    const Owned start = make_event();
    const Owned stop = make_event();
    float elapsed = 0;
    check(hip_.hipEventRecord(start.get(), stream), "time a kernel");
    work();
    check(hip_.hipEventRecord(stop.get(), stream), "time a kernel");
    check(hip_.hipEventSynchronize(stop.get()), "time a kernel");
    check(hip_.hipEventElapsedTime(&elapsed, start.get(), stop.get()), "time a kernel");
    return elapsed;
  }

  void run_aside(const std::function<void(gpu::Stream)>& work) const override {
    const RelaxedCapture relaxed;
    Handle created = nullptr;
    check(hip_.hipStreamCreateWithFlags(&created, kNonBlocking), "create a stream");
    const Owned stream(created, hip_.hipStreamDestroy);
    work(stream.get());
  }

 private:
  struct Function {
    Handle handle;
    int registers;  // of one thread
    int lds_bytes;
  };

  int attribute(int which) const {
    int value = 0;
    check(hip_.hipDeviceGetAttribute(&value, which, index_), "describe the GPU");
    return value;
  }

  // HBM3 moves four bits on each wire in a cycle of the clock that HIP reports.
  arch::MemorySystem memory_system() const {
    const auto hertz = [&](int which) { return 1e3 * std::max(attribute(which), 100'000); };
    return {.bandwidth = 4.0 * std::max(attribute(kBusBits), 64) / 8 * hertz(kMemoryKilohertz),
            .clock = hertz(kClockKilohertz),
            .latency = cdna3_.memory_latency.value,
            .sms = processors,
            .warp_size = cdna3_.warp_size()};
  }

  // The default pool would hand its memory back at each wait.
  void create_pool() {
    const PoolProperties properties{.device = index_};
    std::uint64_t most_kept_bytes = 256 * kMiB;
    check(hip_.hipMemPoolCreate(&pool_, &properties), "create a memory pool");
    check(hip_.hipMemPoolSetAttribute(pool_, kReleaseThreshold, &most_kept_bytes),
          "create a memory pool");
  }

  Owned make_event() const {
    Handle event = nullptr;
    check(hip_.hipEventCreate(&event), "create an event");
    return {event, hip_.hipEventDestroy};
  }

  const Function& function_of(const void* kernel) const {
    return functions_.get(kernel, [&] {
      const std::string& symbol = static_cast<const Entry*>(kernel)->name;
      const std::string doing = "load the kernel " + symbol;
      Function function{};
      check(hip_.hipModuleGetFunction(&function.handle, module_, symbol.c_str()), doing);
      check(hip_.hipFuncGetAttribute(&function.registers, kRegisters, function.handle), doing);
      check(hip_.hipFuncGetAttribute(&function.lds_bytes, kStaticLdsBytes, function.handle), doing);
      return function;
    });
  }

  const Runtime& hip_ = runtime();
  const arch::Architecture& cdna3_ = arch::architecture(arch::kCdna3);
  int index_;
  Handle module_ = nullptr;  // these two last as long as the process
  Handle pool_ = nullptr;
  mutable gpu::Cache<const void*, Function> functions_;
};

}  // namespace

const gpu::Device& current_device() {
  static gpu::Cache<int, std::unique_ptr<AmdGpu>> gpus;
  int index = 0;
  check(runtime().hipGetDevice(&index), "find a GPU");
  return *gpus.get(index, [&] { return std::make_unique<AmdGpu>(index); });
}

std::int64_t set_aside_l2(std::int64_t bytes) {
  if (bytes < 0) fail(ErrorCode::invalid_argument, "set_aside_l2: ", bytes, " bytes");
  return static_cast<std::int64_t>(current_device().set_aside_bytes());
}

void zero_nan(const MatrixView& in, const MutableMatrixView& out, Stream stream) {
  gpu::map_elements("zero_nan", zero_nan_kernel(in.dtype), in, out, {current_device, stream});
}

}  // namespace twofour::hip
