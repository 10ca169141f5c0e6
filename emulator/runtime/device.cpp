// Entry points: the one device, its properties and its limits.
#include <algorithm>

#include "runtime/call.hpp"
#include "runtime/library.hpp"
#include "runtime/settings.hpp"
#include "runtime/stream.hpp"
#include "twofour/emulator.h"

namespace twofour::emulator {
namespace {

struct DeviceState {
  unsigned flags = 0;
  Word persisting_bytes = 0;
  cudaFuncCache cache_preference = cudaFuncCachePreferNone;
  std::map<cudaLimit, std::size_t> limits{
      {cudaLimitStackSize, 1024},           {cudaLimitPrintfFifoSize, 1U << 20U},
      {cudaLimitMallocHeapSize, 8U << 20U}, {cudaLimitMaxL2FetchGranularity, 64},
      {cudaLimitPersistingL2CacheSize, 0},
  };

  std::size_t& limit(cudaLimit which) {
    const bool absent = which == cudaLimitPersistingL2CacheSize && settings().device.target < 80;
    if (absent || !limits.contains(which)) refuse(cudaErrorUnsupportedLimit, "no such limit here");
    return limits[which];
  }
};

// Whatever is not set, such as textures, is zero: the emulator has none.
cudaDeviceProp properties() {
  const Device& device = settings().device;
  const auto number = [](Word value) { return static_cast<int>(value); };
  cudaDeviceProp p{};
  text("Emulated ", device.name).copy(p.name, sizeof p.name - 1);
  p.major = number(device.target / 10);
  p.minor = number(device.target % 10);
  p.multiProcessorCount = number(device.multiprocessors);
  p.warpSize = kWarpSize;
  p.maxThreadsPerBlock = kMostBlockThreads;
  std::ranges::transform(kLargestBlock, p.maxThreadsDim, number);
  std::ranges::transform(kLargestGrid, p.maxGridSize, number);
  p.maxThreadsPerMultiProcessor = number(device.threads_per_sm);
  p.maxBlocksPerMultiProcessor = number(device.blocks_per_sm);
  p.regsPerBlock = p.regsPerMultiprocessor = kRegistersPerSm;
  p.sharedMemPerBlock = kDefaultSharedLimit;
  p.sharedMemPerBlockOptin = device.shared_per_block();
  p.sharedMemPerMultiprocessor = device.shared_per_sm;
  p.reservedSharedMemPerBlock = device.reserved_shared();
  p.totalGlobalMem = device.memory_bytes;
  p.totalConstMem = 65536;
  p.memPitch = 0x7FFF'FFFF;
  p.textureAlignment = 512;
  p.memoryBusWidth = number(device.bus_bits);
  p.l2CacheSize = number(device.l2_bytes);
  p.persistingL2CacheMaxSize = number(device.persisting_l2_bytes());
  p.accessPolicyMaxWindowSize = number(device.largest_access_window());
  p.canMapHostMemory = p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = 1;
  p.hostRegisterSupported = p.canUseHostPointerForRegisteredMem = 1;
  p.memoryPoolsSupported = settings().has_memory_pools ? 1 : 0;
  p.clusterLaunch = device.target >= 90 ? 1 : 0;
  p.streamPrioritiesSupported = p.concurrentKernels = p.asyncEngineCount = 1;
  p.globalL1CacheSupported = p.localL1CacheSupported = 1;
  return p;
}

Word attribute_value(cudaDeviceAttr attribute) {
  const cudaDeviceProp p = properties();
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return p.major;
    case cudaDevAttrComputeCapabilityMinor: return p.minor;
    case cudaDevAttrMultiProcessorCount: return p.multiProcessorCount;
    case cudaDevAttrWarpSize: return p.warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return p.maxThreadsPerBlock;
    case cudaDevAttrMaxBlockDimX: return p.maxThreadsDim[0];
    case cudaDevAttrMaxBlockDimY: return p.maxThreadsDim[1];
    case cudaDevAttrMaxBlockDimZ: return p.maxThreadsDim[2];
    case cudaDevAttrMaxGridDimX: return p.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return p.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return p.maxGridSize[2];
    case cudaDevAttrMaxThreadsPerMultiProcessor: return p.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return p.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxRegistersPerBlock: return p.regsPerBlock;
    case cudaDevAttrMaxRegistersPerMultiprocessor: return p.regsPerMultiprocessor;
    case cudaDevAttrMaxSharedMemoryPerBlock: return p.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return p.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return p.sharedMemPerMultiprocessor;
    case cudaDevAttrReservedSharedMemoryPerBlock: return p.reservedSharedMemPerBlock;
    case cudaDevAttrTotalConstantMemory: return p.totalConstMem;
    case cudaDevAttrMaxPitch: return p.memPitch;
    case cudaDevAttrTextureAlignment: return p.textureAlignment;
    case cudaDevAttrGlobalMemoryBusWidth: return p.memoryBusWidth;
    case cudaDevAttrL2CacheSize: return p.l2CacheSize;
    case cudaDevAttrMaxPersistingL2CacheSize: return p.persistingL2CacheMaxSize;
    case cudaDevAttrMaxAccessPolicyWindowSize: return p.accessPolicyMaxWindowSize;
    case cudaDevAttrMemoryPoolsSupported: return p.memoryPoolsSupported;
    case cudaDevAttrClusterLaunch: return p.clusterLaunch;
    case cudaDevAttrClockRate: return settings().device.core_khz;
    case cudaDevAttrMemoryClockRate: return settings().device.memory_khz;
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrStreamPrioritiesSupported:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrAsyncEngineCount:
    case cudaDevAttrGlobalL1CacheSupported:
    case cudaDevAttrLocalL1CacheSupported: return 1;
    default: break;
  }
  if (attribute < 1 || attribute >= cudaDevAttrMax)
    refuse(cudaErrorInvalidValue, "no such attribute");
  return 0;
}

}  // namespace

void touch_window(const cudaAccessPolicyWindow& window) {
  if (window.hitProp != cudaAccessPropertyPersisting) return;
  DeviceState& state = the<DeviceState>();
  const auto marked = static_cast<Word>(static_cast<double>(window.num_bytes) * window.hitRatio);
  const Word room = state.limits[cudaLimitPersistingL2CacheSize];
  state.persisting_bytes = std::max(state.persisting_bytes, std::min(marked, room));
}

std::size_t persisting_bytes() {
  std::size_t bytes = 0;
  call([&] { bytes = the<DeviceState>().persisting_bytes; });
  return bytes;
}

void check_device(int ordinal) {
  if (ordinal != 0)
    refuse(cudaErrorInvalidDevice, text("there is no device ", ordinal, ", only 0"));
}

}  // namespace twofour::emulator

using namespace twofour::emulator;

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] { at(count) = 1; });
}

cudaError_t cudaGetDevice(int* device) {
  return call([&] { at(device) = 0; });
}

cudaError_t cudaSetDevice(int device) {
  return call([&] { check_device(device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  return call([&] {
    check_device(device);
    at(result) = properties();
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call([&] {
    check_device(device);
    at(value) = static_cast<int>(attribute_value(attribute));
  });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return call([&] { at(version) = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return call([&] {
    check_flags(flags, cudaDeviceMask);
    the<DeviceState>().flags = flags;
  });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return call([&] { at(flags) = the<DeviceState>().flags; });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
  return call([&] { the<DeviceState>().cache_preference = preference; });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference) {
  return call([&] { at(preference) = the<DeviceState>().cache_preference; });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return call([&] {
    if (limit == cudaLimitPersistingL2CacheSize) {
      value = std::min<size_t>(value, settings().device.persisting_l2_bytes());
    }
    the<DeviceState>().limit(limit) = value;
  });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return call([&] { at(value) = the<DeviceState>().limit(limit); });
}

cudaError_t cudaCtxResetPersistingL2Cache() {
  return call([] { the<DeviceState>().persisting_bytes = 0; });
}

cudaError_t cudaDeviceSynchronize() {
  return call([] { wait_for_device(); });
}

cudaError_t cudaDeviceReset() {
  return call([] {
    wait_for_device();
    the<GlobalMemory>().release_buffers();
    reset_libraries();
    the<DeviceState>() = {};
  });
}
