// Entry points: allocating memory, and asking about it.
#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "machine/global_memory.hpp"
#include "runtime/settings.hpp"
#include "runtime/stream.hpp"

using namespace twofour::emulator;

// It gives back what is over its threshold at once, where a device would at the next wait.
struct CUmemPoolHandle_st {
  Word threshold = 0;
  Word used = 0;
  Word reserved = 0;
};

namespace {

// New memory starts as NaNs, so that no kernel gets away with assuming zeros. Only so much of
// it, to leave the pages of a huge allocation untouched.
constexpr Word kMostBytesFilled = Word{256} << 20U;
constexpr Word kPitchAlignment = 512;

struct Pools : Handles<CUmemPoolHandle_st> {
  std::map<const void*, CUmemPoolHandle_st*> owners;  // of allocations
};

Word free_bytes() {
  Word taken = the<GlobalMemory>().device_bytes();
  for (const auto& [handle, pool] : the<Pools>()) taken += pool->reserved - pool->used;
  const Word total = settings().device.memory_bytes;
  return total - std::min(total, taken);
}

void allocate(void** result, MemoryKind kind, Word bytes) {
  at(result) = nullptr;
  if (bytes == 0) return;
  if (kind == MemoryKind::kDevice && bytes > free_bytes()) {
    refuse(cudaErrorMemoryAllocation,
           text(bytes, " bytes are asked for and ", free_bytes(), " are free"));
  }
  try {
    const Allocation& allocation = the<GlobalMemory>().allocate(kind, bytes);
    std::memset(allocation.host, 0xFF, std::min(bytes, kMostBytesFilled));
    *result = std::bit_cast<void*>(allocation.address);
  } catch (const std::bad_alloc&) {
    refuse(cudaErrorMemoryAllocation, text("the host cannot provide ", bytes, " bytes"));
  }
}

void allocate_now(void** result, MemoryKind kind, Word bytes) {
  check_no_capture_forbids("allocates");
  allocate(result, kind, bytes);
}

const Allocation* find(const void* pointer) {
  return the<GlobalMemory>().find(reinterpret_cast<Word>(pointer));
}

bool is_host(const Allocation* allocation) {
  return allocation &&
         (allocation->kind == MemoryKind::kPinned || allocation->kind == MemoryKind::kRegistered);
}

void release(void* pointer, std::initializer_list<MemoryKind> kinds,
             cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!pointer) return;
  const auto address = reinterpret_cast<Word>(pointer);
  const Allocation* allocation = find(pointer);
  if (!allocation || allocation->address != address || !allocation->variable.empty() ||
      std::ranges::count(kinds, allocation->kind) == 0) {
    refuse(otherwise, "this call cannot release " + the<GlobalMemory>().describe(address));
  }
  if (const auto owner = the<Pools>().owners.extract(pointer)) {
    CUmemPoolHandle_st& pool = *owner.mapped();
    pool.used -= allocation->bytes;
    pool.reserved = std::max(pool.used, std::min(pool.reserved, pool.threshold));
  }
  the<GlobalMemory>().release(address);
}

void check_managed(const void* pointer, Word bytes, const cudaMemLocation& location = {}) {
  const Allocation* allocation = find(pointer);
  if (!allocation || allocation->kind != MemoryKind::kManaged ||
      !allocation->holds(reinterpret_cast<Word>(pointer), bytes)) {
    refuse(cudaErrorInvalidValue, "the range is not within managed memory");
  }
  if (location.type == cudaMemLocationTypeDevice) check_device(location.id);
}

void check_has_pools() {
  if (!settings().has_memory_pools) refuse(cudaErrorNotSupported, "the device has no memory pools");
}

// A graph that allocates would have to own its memory.
void check_may_use_pool(cudaStream_t stream) {
  check_has_pools();
  if (find_stream(stream).point.active()) {
    stop("unsupported: capturing cudaMallocAsync or cudaFreeAsync is not emulated");
  }
}

}  // namespace

cudaError_t cudaMalloc(void** result, size_t bytes) {
  return call([&] { allocate_now(result, MemoryKind::kDevice, bytes); });
}

cudaError_t cudaMallocPitch(void** result, size_t* pitch, size_t width, size_t height) {
  return call([&] {
    at(pitch) = round_up(width, kPitchAlignment);
    Word bytes = 0;
    if (*pitch < width || __builtin_mul_overflow(*pitch, height, &bytes)) bytes = ~Word{0};
    allocate_now(result, MemoryKind::kDevice, bytes);
  });
}

cudaError_t cudaMallocManaged(void** result, size_t bytes, unsigned flags) {
  return call([&] {
    check_flags(flags, cudaMemAttachGlobal + cudaMemAttachHost);
    allocate_now(result, MemoryKind::kManaged, bytes);
  });
}

cudaError_t cudaHostAlloc(void** result, size_t bytes, unsigned flags) {
  return call([&] {
    check_flags(flags, cudaHostAllocPortable + cudaHostAllocMapped + cudaHostAllocWriteCombined);
    allocate_now(result, MemoryKind::kPinned, bytes);
  });
}

cudaError_t cudaMallocHost(void** result, size_t bytes) {
  return cudaHostAlloc(result, bytes, cudaHostAllocDefault);
}

cudaError_t cudaMallocAsync(void** result, size_t bytes, cudaStream_t stream) {
  return call([&] {
    check_may_use_pool(stream);
    allocate(result, MemoryKind::kDevice, bytes);
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* result, const cudaMemPoolProps* properties) {
  return call([&] {
    check_has_pools();
    check_no_capture_forbids("creates a pool");
    check_device(at(properties).location.id);
    at(result) = the<Pools>().add(std::make_unique<CUmemPoolHandle_st>());
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return call([&] {
    if (attribute != cudaMemPoolAttrReleaseThreshold)
      refuse(cudaErrorInvalidValue, "no such attribute of a pool here");
    the<Pools>().get(pool).threshold = at(static_cast<std::uint64_t*>(value));
  });
}

cudaError_t cudaMallocFromPoolAsync(void** result, size_t bytes, cudaMemPool_t handle,
                                    cudaStream_t stream) {
  return call([&] {
    check_may_use_pool(stream);
    CUmemPoolHandle_st& pool = the<Pools>().get(handle);
    const Word kept = std::exchange(pool.reserved, pool.used);
    allocate(result, MemoryKind::kDevice, bytes);
    the<Pools>().owners[*result] = &pool;
    pool.reserved = std::max(kept, pool.used += bytes);
  });
}

cudaError_t cudaFree(void* pointer) {
  return call([&] {
    if (pointer) check_no_capture_forbids("frees");
    release(pointer, {MemoryKind::kDevice, MemoryKind::kManaged});
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return call([&] {
    check_may_use_pool(stream);
    release(pointer, {MemoryKind::kDevice});
  });
}

cudaError_t cudaFreeHost(void* pointer) {
  return call([&] {
    if (pointer) check_no_capture_forbids("frees");
    release(pointer, {MemoryKind::kPinned});
  });
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned) {
  return call([&] {
    if (!pointer || bytes == 0) refuse(cudaErrorInvalidValue, "the range is empty");
    if (!the<GlobalMemory>().register_host(pointer, bytes)) {
      refuse(cudaErrorHostMemoryAlreadyRegistered, "the range overlaps an allocation");
    }
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return call(
      [&] { release(pointer, {MemoryKind::kRegistered}, cudaErrorHostMemoryNotRegistered); });
}

cudaError_t cudaHostGetDevicePointer(void** result, void* host, unsigned flags) {
  return call([&] {
    check_flags(flags, 0);
    if (!is_host(find(host))) refuse(cudaErrorInvalidValue, "the memory is not pinned");
    at(result) = host;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    if (free) *free = free_bytes();
    if (total) *total = settings().device.memory_bytes;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  return call([&] {
    cudaPointerAttributes& attributes = at(result) = {};
    const Allocation* allocation = find(pointer);
    attributes.type = !allocation                                ? cudaMemoryTypeUnregistered
                      : is_host(allocation)                      ? cudaMemoryTypeHost
                      : allocation->kind == MemoryKind::kManaged ? cudaMemoryTypeManaged
                                                                 : cudaMemoryTypeDevice;
    attributes.device = allocation ? 0 : cudaInvalidDeviceId;
    if (allocation) attributes.devicePointer = const_cast<void*>(pointer);
    if (attributes.type != cudaMemoryTypeDevice)
      attributes.hostPointer = const_cast<void*>(pointer);
  });
}

// Managed memory never moves, so advice about where it should be is only checked.

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t bytes, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return call([&] {
    check_flags(flags, 0);
    find_stream(stream);
    check_managed(pointer, bytes, location);
  });
}

cudaError_t cudaMemAdvise(const void* pointer, size_t bytes, cudaMemoryAdvise,
                          cudaMemLocation location) {
  return call([&] { check_managed(pointer, bytes, location); });
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t bytes, unsigned) {
  return call([&] {
    find_stream(stream);
    check_managed(pointer, bytes);
  });
}
