// What the code in gpu/kernels asks of gfx942, and the words of CUDA's that it uses. They are made
// of clang's builtins alone, so that building needs no ROCm.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "core/anywhere.hpp"

// For the rules that the CPU follows too. The build includes this file ahead of them.
#undef TWOFOUR_ANYWHERE
#define TWOFOUR_ANYWHERE __attribute__((host, device, always_inline)) inline

#include "gpu/arguments.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define TWOFOUR_DEVICE __attribute__((device, always_inline)) inline

#define threadIdx (::twofour::gpu::Extent{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (::twofour::gpu::Extent{__builtin_amdgcn_workgroup_id_x()})
#define gridDim (::twofour::gpu::Extent{__builtin_amdgcn_grid_size_x() / ::twofour::gpu::kThreads})

namespace twofour::gpu {

using Word = std::uint32_t;

inline constexpr int kWarp = 64;  // a wave

struct Extent {
  unsigned x;
};

// s_barrier alone waits for no access to memory.
TWOFOUR_DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

TWOFOUR_DEVICE int atomicAdd(int* to, int value) {
  return __hip_atomic_fetch_add(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

TWOFOUR_DEVICE void atomicMin(unsigned long long* to, unsigned long long value) {
  __hip_atomic_fetch_min(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

using std::max;
using std::min;

TWOFOUR_DEVICE Index llabs(Index x) { return x < 0 ? -x : x; }
TWOFOUR_DEVICE int __popc(Word bits) { return __builtin_popcount(bits); }
TWOFOUR_DEVICE bool isnan(float x) { return __builtin_isnan(x) != 0; }
TWOFOUR_DEVICE float fabsf(float x) { return __builtin_fabsf(x); }
TWOFOUR_ANYWHERE float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
TWOFOUR_DEVICE double fmin(double a, double b) { return __builtin_fmin(a, b); }

TWOFOUR_DEVICE Word __float_as_uint(float x) { return __builtin_bit_cast(Word, x); }
TWOFOUR_DEVICE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
TWOFOUR_DEVICE float __uint_as_float(Word bits) { return __builtin_bit_cast(float, bits); }
TWOFOUR_DEVICE float __int2float_rn(int x) { return static_cast<float>(x); }

TWOFOUR_DEVICE int __float2int_rn(float x) {
  if (fabsf(x) < 0x1p31F) return static_cast<int>(__builtin_rintf(x));
  return isnan(x) ? 0 : x < 0 ? INT32_MIN : INT32_MAX;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// Each lane meets the one whose number differs in one bit, for each bit in turn.
template <class Combine>
TWOFOUR_DEVICE Word across_wave(Word word, const Combine& combine) {
  for (unsigned bit = 1; bit < kWarp; bit *= 2) {
    const auto other = static_cast<int>(threadIdx.x % kWarp ^ bit);
    word = combine(word, __builtin_amdgcn_ds_bpermute(4 * other, static_cast<int>(word)));
  }
  return word;
}

TWOFOUR_DEVICE Word largest_in_warp(Word word) {
  return across_wave(word, [](Word a, Word b) { return max(a, b); });
}

TWOFOUR_DEVICE Word sum_of_warp(Word word) {
  return across_wave(word, [](Word a, Word b) { return a + b; });
}

TWOFOUR_DEVICE float widen_f16(Word bits) {
  return __builtin_bit_cast(_Float16, static_cast<std::uint16_t>(bits));
}

TWOFOUR_DEVICE Word narrow_to_f16(float x) {
  return __builtin_bit_cast(std::uint16_t, static_cast<_Float16>(x));
}

// To nearest even. CDNA3 has no instruction for it.
TWOFOUR_DEVICE Word narrow_to_bf16(float x) {
  const Word bits = __float_as_uint(x);
  return isnan(x) ? 0x7FFFU : (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U;
}

// To nearest, with ties away from zero.
TWOFOUR_DEVICE Word round_to_tf32(Word bits) { return (bits + 0x1000U) & ~0x1FFFU; }

}  // namespace twofour::gpu
