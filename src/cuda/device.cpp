#include "cuda/device.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "arch/latency.hpp"
#include "arch/occupancy.hpp"
#include "core/checks.hpp"
#include "cuda/kernel_table.hpp"
#include "cuda/pool.hpp"
#include "cuda/runtime.hpp"
#include "cuda/tensor_map.hpp"
#include "gpu/cache.hpp"
#include "twofour/cuda.hpp"

namespace twofour::cuda {
namespace {

using core::fail;
using core::join;
using gpu::Cache;

constexpr int kFirstSparseCapability = 80;
constexpr int kSharedWithoutOptIn = 48 * kKiB;

// The build has no machine code for the GPU, and the driver cannot make any from the PTX.
bool lacks_code(cudaError_t status) {
  return status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
         status == cudaErrorJitCompilerNotFound || status == cudaErrorJitCompilationDisabled;
}

std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  return {event, cudaEventDestroy};
}

// A GPU that is newer than the table is taken for the latest before it.
const arch::Architecture& nearest_architecture(int capability) {
  const auto known = arch::architectures();
  return *std::prev(
      std::ranges::upper_bound(known, capability, {}, &arch::Architecture::capability));
}

gpu::KernelTable kernels_of(int capability) {
  gpu::KernelTable table{.products = {float_kernels(), integer_kernels(), quantized_kernels()},
                         .plain = plain_kernel,
                         .reduce = reduce_kernel,
                         .reduce_with_outliers = outlier_kernel,
                         .copy = copy_kernel(),
                         .quantize = quantize_kernel(),
                         .convert = convert_kernels};
  if (capability == 89 || capability / 10 == 12) {
    table.products.push_back(fp8_kernels());
  } else if (capability >= 90) {
    table.products.push_back(widened_fp8_kernels());
  }
  if (capability == 90) {
    table.products.insert(table.products.end(), {hopper_float_kernels(), hopper_byte_kernels()});
  } else if (capability == 100) {
    table.products.push_back(blackwell_kernels());
  }
  return table;
}

class NvidiaGpu final : public gpu::Device {
 public:
  explicit NvidiaGpu(int index) : index_(index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
    capability_ = 10 * properties.major + properties.minor;
    if (capability_ < kFirstSparseCapability) {
      fail(ErrorCode::unsupported, "this GPU (", properties.name, ") has compute capability ",
           properties.major, ".", properties.minor, ", but sparse tensor cores start at 8.0");
    }
    architecture_ = &nearest_architecture(capability_);
    most_persisting_bytes_ = properties.persistingL2CacheMaxSize;
    name = properties.name;
    processors = properties.multiProcessorCount;
    const arch::MemorySystem memory = memory_system(properties.memoryBusWidth);
    // Only the device's figures bear on the bytes, so the work given here is nominal.
    bytes_needed =
        static_cast<Index>(arch::hide_memory(memory, {1, 1, 1, 1, 1}).bytes_in_flight) * processors;
    bandwidth = memory.bandwidth / 1e9;
    l2_bytes = properties.l2CacheSize;
    most_window_bytes = properties.accessPolicyMaxWindowSize;
    kernels = kernels_of(capability_);
    if (properties.memoryPoolsSupported != 0) pool_ = Pool(index);
  }

  int capability() const { return capability_; }

  void load(const void* kernel) const override { registers_of(kernel); }

  int resident_blocks(const gpu::Kernel& kernel, int shared_bytes) const override {
    const arch::Launch block{kernel.threads, registers_of(kernel.function), shared_bytes};
    return arch::occupancy(*architecture_, block).blocks;
  }

  void launch(const gpu::Launch& launch, const void* arguments) const override {
    // At each launch, because a reset of the device forgets it.
    if (launch.shared_bytes > kSharedWithoutOptIn) {
      check_kernel(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        launch.shared_bytes),
                   "give a kernel its shared memory");
    }
    std::array<cudaLaunchAttribute, 3> attributes{};
    unsigned count = 0;
    const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
      attributes.at(count).id = id;
      return attributes.at(count++).val;
    };
    if (const auto& window = launch.window) {
      add(cudaLaunchAttributeAccessPolicyWindow).accessPolicyWindow = {
          reinterpret_cast<void*>(window->start),  // NOLINT(performance-no-int-to-ptr)
          window->bytes, window->share, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
    }
    if (const unsigned blocks = launch.cluster_blocks; blocks > 1)
      add(cudaLaunchAttributeClusterDimension).clusterDim = {blocks, 1, 1};
    if (launch.overlaps) {
      add(cudaLaunchAttributeProgrammaticStreamSerialization)
          .programmaticStreamSerializationAllowed = 1;
    }
    const cudaLaunchConfig_t config{
        .gridDim = dim3(launch.blocks),
        .blockDim = dim3(launch.threads),
        .dynamicSmemBytes = static_cast<std::size_t>(launch.shared_bytes),
        .stream = native(launch.stream),
        .attrs = attributes.data(),
        .numAttrs = count};
    void* pointer = const_cast<void*>(arguments);
    check_kernel(cudaLaunchKernelExC(&config, launch.kernel, &pointer), "launch a kernel");
  }

  gpu::TensorMap map(const gpu::MappedMatrix& matrix) const override { return tensor_map(matrix); }

  void check_pointer(std::string_view what, const void* pointer) const override {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer");
    if (attributes.type == cudaMemoryTypeManaged) return;
    if (attributes.type != cudaMemoryTypeDevice) {
      fail(ErrorCode::invalid_argument, what,
           " is in host memory, expected device or managed memory");
    }
    if (attributes.device != index_) {
      fail(ErrorCode::invalid_argument, what, " is on GPU ", attributes.device,
           ", but the current one is ", index_);
    }
  }

  std::size_t set_aside_bytes() const override {
    std::size_t bytes = 0;
    if (most_persisting_bytes_ != 0)
      check(cudaDeviceGetLimit(&bytes, cudaLimitPersistingL2CacheSize), "ask what L2 is set aside");
    return bytes;
  }

  void set_aside(Index bytes) const {
    if (most_persisting_bytes_ == 0) return;  // as on a MIG slice
    // Lines stay persisting when the room for them shrinks, and a kernel at work would mark more.
    if (set_aside_bytes() != 0) {
      check(cudaDeviceSynchronize(), "set aside L2");
      check(cudaCtxResetPersistingL2Cache(), "set aside L2");
    }
    check(
        cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, std::min(bytes, most_persisting_bytes_)),
        "set aside L2");
  }

  void* allocate(Index bytes, gpu::Stream stream) const override {
    return pool_.allocate(bytes, native(stream));
  }

  void release(void* memory, gpu::Stream stream) const noexcept override {
    pool_.release(memory, native(stream));
  }

  void fill(void* memory, int byte, Index bytes, gpu::Stream stream,
            std::string_view doing) const override {
    check(cudaMemsetAsync(memory, byte, bytes, native(stream)), doing);
  }

  std::shared_ptr<void> upload(std::span<const std::byte> bytes) const override {
    void* start = nullptr;
    check(cudaMalloc(&start, bytes.size()), join("allocate ", bytes.size(), " bytes"));
    std::shared_ptr<void> memory(start, cudaFree);
    check(cudaMemcpy(start, bytes.data(), bytes.size(), cudaMemcpyHostToDevice), "copy weights");
    // A copy from pageable memory may return before it lands, and other streams do not wait for it.
    check(cudaStreamSynchronize(nullptr), "copy weights");
    return memory;
  }

  void copy(void* to, const void* from, Index bytes, gpu::Stream stream,
            std::string_view doing) const override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(stream)), doing);
    check(cudaStreamSynchronize(native(stream)), doing);
  }

  float milliseconds(gpu::Stream stream, const std::function<void()>& work) const override {
    const auto start = make_event();
    const auto stop = make_event();
    float elapsed = 0;
    check(cudaEventRecord(start.get(), native(stream)), "time a kernel");
    work();
    check(cudaEventRecord(stop.get(), native(stream)), "time a kernel");
    check(cudaEventSynchronize(stop.get()), "time a kernel");
    check(cudaEventElapsedTime(&elapsed, start.get(), stop.get()), "time a kernel");
    return elapsed;
  }

  void run_aside(const std::function<void(gpu::Stream)>& work) const override {
    const RelaxedCapture relaxed;
    cudaStream_t created = nullptr;
    check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "create a stream");
    const std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream(created,
                                                                             cudaStreamDestroy);
    work(stream.get());
  }

 private:
  arch::MemorySystem memory_system(int bus_bits) const {
    const auto hertz = [&](cudaDeviceAttr attribute) {
      int kilohertz = 0;
      check(cudaDeviceGetAttribute(&kilohertz, attribute, index_), "describe the GPU");
      return 1e3 * std::max(kilohertz, 100'000);  // some systems-on-chip report none
    };
    const double bytes_per_clock = 2.0 * std::max(bus_bits, 64) / 8;
    return {.bandwidth = bytes_per_clock * hertz(cudaDevAttrMemoryClockRate),
            .clock = hertz(cudaDevAttrClockRate),
            .latency = architecture_->memory_latency.value,
            .sms = processors};
  }

  // For a call that may be a kernel's first use, which loads it.
  void check_kernel(cudaError_t status, std::string_view doing) const {
    if (!lacks_code(status)) return check(status, doing);
    cudaGetLastError();
    const std::string setting = join("TWOFOUR_CUDA_ARCHITECTURES=", capability_);
    fail(ErrorCode::device, "this build of twofour has no code for this GPU (", name, ": ",
         cudaGetErrorString(status), "). In twofour's source folder, run `", setting,
         " pip install --force-reinstall --no-deps .`, or give CMake -D", setting);
  }

  int registers_of(const void* kernel) const {
    return registers_.get(kernel, [&] {
      cudaFuncAttributes attributes{};
      check_kernel(cudaFuncGetAttributes(&attributes, kernel), "load a kernel for this GPU");
      return attributes.numRegs;
    });
  }

  int index_;
  int capability_;
  const arch::Architecture* architecture_;
  Index most_persisting_bytes_;
  Pool pool_;
  mutable Cache<const void*, int> registers_;  // of one thread
};

const NvidiaGpu& current_gpu() {
  static Cache<int, std::unique_ptr<NvidiaGpu>> gpus;
  int index = 0;
  check(cudaGetDevice(&index), "find a GPU");
  return *gpus.get(index, [&] { return std::make_unique<NvidiaGpu>(index); });
}

}  // namespace

const gpu::Device& current_device() { return current_gpu(); }
int current_capability() { return current_gpu().capability(); }

std::int64_t set_aside_l2(std::int64_t bytes) {
  if (bytes < 0) fail(ErrorCode::invalid_argument, "set_aside_l2: ", bytes, " bytes");
  const NvidiaGpu& device = current_gpu();
  device.set_aside(bytes);
  return static_cast<std::int64_t>(device.set_aside_bytes());
}

}  // namespace twofour::cuda
