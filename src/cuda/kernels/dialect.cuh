// What the code in gpu/kernels asks of CUDA, beside the language itself.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#define TWOFOUR_DEVICE __device__ __forceinline__

namespace twofour::gpu {

using Word = std::uint32_t;

inline constexpr int kWarp = 32;

TWOFOUR_DEVICE Word largest_in_warp(Word word) { return __reduce_max_sync(~0U, word); }
TWOFOUR_DEVICE Word sum_of_warp(Word word) { return __reduce_add_sync(~0U, word); }

TWOFOUR_DEVICE float widen_f16(Word bits) { return __half2float(__ushort_as_half(bits)); }
TWOFOUR_DEVICE Word narrow_to_f16(float x) { return __half_as_ushort(__float2half_rn(x)); }
TWOFOUR_DEVICE Word narrow_to_bf16(float x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }

// To nearest, with ties away from zero. Tensor cores would just drop the low bits.
TWOFOUR_DEVICE Word round_to_tf32(Word bits) {
  Word result = 0;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result) : "f"(__uint_as_float(bits)));
  return result;
}

}  // namespace twofour::gpu
