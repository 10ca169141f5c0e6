// What src/hip/runtime.hpp declares, against AMD's own header.
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT(bugprone-reserved-identifier): no overloads
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>

#include <bit>
#include <vector>

#include "hip/runtime.hpp"

namespace twofour::hip {
namespace {

// What a call needs to agree on: the size of a value, and that of any number which it points to.
template <class T>
std::string passing_of() {
  using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
  if constexpr (std::is_pointer_v<T>) {
    if constexpr (std::is_scalar_v<Target>) return "pointer to " + passing_of<Target>();
    return "pointer";
  } else {
    return (std::is_floating_point_v<T> ? "real of " : "integer of ") + std::to_string(sizeof(T));
  }
}

template <class Result, class... Parameters>
std::vector<std::string> signature(Result (* /*function*/)(Parameters...)) {
  return {passing_of<Result>(), passing_of<Parameters>()...};
}

// AMD overloads this one all the same. The cast compiles only if it has this form.
using FromPool = hipError_t(void**, std::size_t, hipMemPool_t, hipStream_t);
[[maybe_unused]] decltype(static_cast<FromPool*>(&::hipMallocFromPoolAsync)) hipMallocFromPoolAsync;

TEST(AmdsHeader, HasOurPrototypes) {
  const Runtime ours{};
#define TWOFOUR_COMPARE(name, ...) \
  EXPECT_EQ(signature(ours.name), signature(std::decay_t<decltype(name)>{})) << #name;
  TWOFOUR_HIP_CALLS(TWOFOUR_COMPARE)
}

TEST(AmdsHeader, HasOurNumbers) {
  const std::pair<int, int> pairs[] = {{kOutOfMemory, hipErrorOutOfMemory},
                                       {kInvalidValue, hipErrorInvalidValue},
                                       {kClockKilohertz, hipDeviceAttributeClockRate},
                                       {kL2Bytes, hipDeviceAttributeL2CacheSize},
                                       {kMajorVersion, hipDeviceAttributeComputeCapabilityMajor},
                                       {kMinorVersion, hipDeviceAttributeComputeCapabilityMinor},
                                       {kBusBits, hipDeviceAttributeMemoryBusWidth},
                                       {kMemoryKilohertz, hipDeviceAttributeMemoryClockRate},
                                       {kComputeUnits, hipDeviceAttributeMultiprocessorCount},
                                       {kHasPools, hipDeviceAttributeMemoryPoolsSupported},
                                       {kStaticLdsBytes, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
                                       {kRegisters, HIP_FUNC_ATTRIBUTE_NUM_REGS},
                                       {kDeviceMemory, hipMemoryTypeDevice},
                                       {kManagedMemory, hipMemoryTypeManaged},
                                       {kAnyDirection, hipMemcpyDefault},
                                       {kRelaxedCapture, hipStreamCaptureModeRelaxed},
                                       {kReleaseThreshold, hipMemPoolAttrReleaseThreshold},
                                       {kNonBlocking, hipStreamNonBlocking}};
  for (const auto& pair : pairs) EXPECT_EQ(pair.first, pair.second) << "pair " << &pair - pairs;
}

TEST(AmdsHeader, HasOurStructs) {
  const auto pool = std::bit_cast<hipMemPoolProps>(PoolProperties{.device = 5});
  EXPECT_EQ(pool.allocType, hipMemAllocationTypePinned);
  EXPECT_EQ(pool.handleTypes, hipMemHandleTypeNone);
  EXPECT_EQ(pool.location.type, hipMemLocationTypeDevice);
  EXPECT_EQ(pool.location.id, 5);

  const auto pointer = std::bit_cast<hipPointerAttribute_t>(
      PointerAttributes{kDeviceMemory, 5, nullptr, nullptr, 7, 0});
  EXPECT_EQ(pointer.type, hipMemoryTypeDevice);
  EXPECT_EQ(pointer.device, 5);
  EXPECT_EQ(pointer.isManaged, 7);
}

}  // namespace
}  // namespace twofour::hip
