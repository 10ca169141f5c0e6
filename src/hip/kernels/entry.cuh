// A kernel as the runtime sees it: a plain name, and one struct passed by value.
#pragma once

#include "gpu/kernels/basics.cuh"

namespace twofour::hip {

using namespace gpu;  // the kernels' arguments and common parts

// Read where it lies. Through the parameter, an index that is not a constant would copy the whole
// struct to each thread's scratch memory.
template <class Arguments>
TWOFOUR_DEVICE const Arguments& arguments_in_place() {
  return *(const Arguments*)__builtin_amdgcn_kernarg_segment_ptr();  // a cast of address spaces
}

}  // namespace twofour::hip

// Two waves on each SIMD, so a kernel has at most 256 registers.
#define TWOFOUR_ENTRY(name, threads, Arguments, ...)                               \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads), \
                            amdgpu_waves_per_eu(2))) void                          \
  name(Arguments) {                                                                \
    __VA_ARGS__(arguments_in_place<Arguments>());                                  \
  }
