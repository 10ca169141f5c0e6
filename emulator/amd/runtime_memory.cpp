// Allocations and copies. The host cannot reach device memory by its address.
#include <cstring>

#include "amd/runtime.hpp"

using namespace twofour::emulator;
using namespace twofour::emulator::amd;

namespace {

std::map<hipMemPool_t, std::uint64_t> pools;  // with what each would keep

U64 address_of(const void* pointer) { return reinterpret_cast<U64>(pointer); }

// It starts as all ones, which are NaN, so that a use of what was never written shows.
void allocate(Device& device, MemoryKind kind, void** pointer, std::size_t bytes) {
  given(pointer) = nullptr;
  if (bytes == 0) return;
  if (bytes + device.memory.device_bytes() > std::stoull(setting("MEMORY", "206158430208")))
    throw std::bad_alloc();
  const Allocation& allocation = device.memory.allocate(kind, bytes);
  std::memset(allocation.host, 0xFF, bytes);
  *pointer = reinterpret_cast<void*>(allocation.address);  // NOLINT(performance-no-int-to-ptr)
}

void release(Device& device, void* pointer) {
  if (pointer == nullptr) return;
  const Allocation* allocation = device.memory.find(address_of(pointer));
  demand(allocation != nullptr && allocation->address == address_of(pointer), hipErrorInvalidValue,
         "the pointer is not the start of an allocation");
  device.memory.release(address_of(pointer));
}

void* on_host(const Device& device, const void* pointer, std::size_t bytes, bool is_on_device) {
  const U64 address = address_of(pointer);
  const Allocation* allocation = device.memory.find(address);
  if (allocation == nullptr && !is_on_device && pointer != nullptr && address < kFirstDeviceAddress)
    return const_cast<void*>(pointer);
  demand(allocation != nullptr && allocation->holds(address, bytes), hipErrorInvalidValue,
         text(bytes, " bytes at ", device.memory.describe(address)));
  return allocation->at(address);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are HIP's
hipError_t hipMalloc(void** pointer, size_t bytes) {
  return call(__func__, [&](Device& device) {
    device.check_not_capturing();
    allocate(device, MemoryKind::kDevice, pointer, bytes);
  });
}

hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned /*flags*/) {
  return call(__func__,
              [&](Device& device) { allocate(device, MemoryKind::kManaged, pointer, bytes); });
}

hipError_t hipMallocAsync(void** pointer, size_t bytes, hipStream_t stream) {
  return call(__func__, [&](Device& device) {
    demand(setting("POOLS") != "off", hipErrorNotSupported, "the device has no pools");
    device.enqueue(stream, [] {});  // a node of its own in a graph
    allocate(device, MemoryKind::kDevice, pointer, bytes);
  });
}

hipError_t hipMemPoolCreate(hipMemPool_t* pool, const hipMemPoolProps* properties) {
  return call(__func__, [&](Device& device) {
    const hipMemPoolProps& asked = given(properties);
    demand(asked.allocType == hipMemAllocationTypePinned &&
               asked.handleTypes == hipMemHandleTypeNone &&
               asked.location.type == hipMemLocationTypeDevice && asked.location.id == 0,
           hipErrorInvalidValue, "a pool is of pinned memory on device 0");
    pools[given(pool) = device.new_handle<hipMemPool_t>()] = 0;
  });
}

hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void* value) {
  return call(__func__, [&](Device&) {
    demand(attribute == hipMemPoolAttrReleaseThreshold, hipErrorInvalidValue,
           "the attribute is not emulated");
    known(pools, pool) = given(static_cast<std::uint64_t*>(value));
  });
}

hipError_t hipMallocFromPoolAsync(void** pointer, size_t bytes, hipMemPool_t pool,
                                  hipStream_t stream) {
  const hipError_t error = call(__func__, [&](Device&) { known(pools, pool); });
  return error != hipSuccess ? error : hipMallocAsync(pointer, bytes, stream);
}

hipError_t hipFree(void* pointer) {
  return call(__func__, [&](Device& device) {
    device.check_not_capturing();
    release(device, pointer);
  });
}

// A graph keeps its memory for every replay.
hipError_t hipFreeAsync(void* pointer, hipStream_t stream) {
  return call(__func__, [&](Device& device) {
    known(device.streams, stream) ? device.enqueue(stream, [] {}) : release(device, pointer);
  });
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  return call(__func__, [&](Device& device) {
    hipPointerAttribute_t& found = given(attributes) = {};
    const Allocation* allocation = device.memory.find(address_of(pointer));
    if (allocation == nullptr) return;
    found.isManaged = allocation->kind == MemoryKind::kManaged ? 1 : 0;
    found.type = found.isManaged != 0 ? hipMemoryTypeManaged : hipMemoryTypeDevice;
    found.devicePointer = const_cast<void*>(pointer);
  });
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  return call(__func__, [&](Device& device) {
    demand(kind <= hipMemcpyDefault, hipErrorInvalidMemcpyDirection, "the direction is unknown");
    if (bytes == 0) return;
    const bool is_within = kind == hipMemcpyDeviceToDevice;
    void* const target = on_host(device, to, bytes, is_within || kind == hipMemcpyHostToDevice);
    const void* const source =
        on_host(device, from, bytes, is_within || kind == hipMemcpyDeviceToHost);
    device.enqueue(stream, [=] { std::memmove(target, source, bytes); });
  });
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  const hipError_t error = hipDeviceSynchronize();
  return error != hipSuccess ? error : hipMemcpyAsync(to, from, bytes, kind, nullptr);
}

hipError_t hipMemsetAsync(void* to, int byte, size_t bytes, hipStream_t stream) {
  return call(__func__, [&](Device& device) {
    if (bytes == 0) return;
    device.enqueue(stream, [=, target = on_host(device, to, bytes, true)] {
      std::memset(target, byte, bytes);
    });
  });
}

hipError_t hipMemset(void* to, int byte, size_t bytes) {
  return hipMemsetAsync(to, byte, bytes, nullptr);
}
// NOLINTEND(readability-identifier-naming)
