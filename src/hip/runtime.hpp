// AMD's HIP runtime, found when it is first needed. Building takes none of its headers: a test
// holds what is declared here against them.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace twofour::hip {

using Status = int;
using Handle = void*;

// The enumerators in use.
inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kInvalidValue = 1;
inline constexpr int kClockKilohertz = 5;
inline constexpr int kL2Bytes = 19;
inline constexpr int kMajorVersion = 23;
inline constexpr int kBusBits = 59;
inline constexpr int kMemoryKilohertz = 60;
inline constexpr int kMinorVersion = 61;
inline constexpr int kComputeUnits = 63;
inline constexpr int kHasPools = 88;
inline constexpr int kStaticLdsBytes = 1;
inline constexpr int kRegisters = 4;
inline constexpr int kDeviceMemory = 2;
inline constexpr int kManagedMemory = 3;
inline constexpr int kAnyDirection = 4;
inline constexpr int kRelaxedCapture = 2;
inline constexpr int kReleaseThreshold = 4;
inline constexpr unsigned kNonBlocking = 1;

struct PointerAttributes {
  int type;
  int device;
  void* on_device;
  void* on_host;
  int is_managed;
  unsigned flags;
};

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  alignas(8) std::array<std::byte, 72> unused = {};
};

// Calls CALL(name, result, parameters...) for each function in use.
#define TWOFOUR_HIP_CALLS(CALL)                                                                 \
  CALL(hipRuntimeGetVersion, Status, int*)                                                      \
  CALL(hipGetLastError, Status, void)                                                           \
  CALL(hipGetErrorString, const char*, Status)                                                  \
  CALL(hipGetDevice, Status, int*)                                                              \
  CALL(hipDeviceGetName, Status, char*, int, int)                                               \
  CALL(hipDeviceGetAttribute, Status, int*, int, int)                                           \
  CALL(hipModuleLoadData, Status, Handle*, const void*)                                         \
  CALL(hipModuleGetFunction, Status, Handle*, Handle, const char*)                              \
  CALL(hipFuncGetAttribute, Status, int*, int, Handle)                                          \
  CALL(hipModuleLaunchKernel, Status, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, \
       unsigned, unsigned, Handle, void**, void**)                                              \
  CALL(hipPointerGetAttributes, Status, PointerAttributes*, const void*)                        \
  CALL(hipMalloc, Status, void**, std::size_t)                                                  \
  CALL(hipFree, Status, void*)                                                                  \
  CALL(hipMemPoolCreate, Status, Handle*, const PoolProperties*)                                \
  CALL(hipMemPoolSetAttribute, Status, Handle, int, void*)                                      \
  CALL(hipMallocFromPoolAsync, Status, void**, std::size_t, Handle, Handle)                     \
  CALL(hipFreeAsync, Status, void*, Handle)                                                     \
  CALL(hipMemsetAsync, Status, void*, int, std::size_t, Handle)                                 \
  CALL(hipMemcpyAsync, Status, void*, const void*, std::size_t, int, Handle)                    \
  CALL(hipStreamCreateWithFlags, Status, Handle*, unsigned)                                     \
  CALL(hipStreamSynchronize, Status, Handle)                                                    \
  CALL(hipStreamDestroy, Status, Handle)                                                        \
  CALL(hipThreadExchangeStreamCaptureMode, Status, int*)                                        \
  CALL(hipEventCreate, Status, Handle*)                                                         \
  CALL(hipEventRecord, Status, Handle, Handle)                                                  \
  CALL(hipEventSynchronize, Status, Handle)                                                     \
  CALL(hipEventElapsedTime, Status, float*, Handle, Handle)                                     \
  CALL(hipEventDestroy, Status, Handle)

struct Runtime {
#define TWOFOUR_MEMBER(name, Result, ...) Result (*name)(__VA_ARGS__);
  TWOFOUR_HIP_CALLS(TWOFOUR_MEMBER)
#undef TWOFOUR_MEMBER
};

// The one that the process has loaded, or else the one that is installed. Throws an Error if there
// is none, or if it is too old.
const Runtime& runtime();

// Throws an Error. `doing` completes "failed to ...".
void check(Status status, std::string_view doing);

// While it lives, this thread may allocate and wait although a graph is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { exchange_(&other_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&other_); }

 private:
  Status (*exchange_)(int*) = runtime().hipThreadExchangeStreamCaptureMode;
  int other_ = kRelaxedCapture;
};

}  // namespace twofour::hip
