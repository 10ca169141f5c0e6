// AVX2 with FMA and F16C: 16 registers of 8 floats.
#pragma once

#include <immintrin.h>

#include "cpu/kernels/table.hpp"

namespace twofour::cpu {
namespace {

struct Avx2ByBytes;

struct Avx2 : Vectors<8> {
  using IfPermutesAreSlow = Avx2ByBytes;
  // Narrow: vectors * (columns + 3) registers hold sums, weights, positions and selectors.
  using NarrowWidths = Sizes<1, 2, 3, 4, 6, 8, 12>;
  static constexpr int narrow_vectors(int columns) {
    return columns == 1 ? 4 : columns <= 4 ? 2 : 1;
  }
  // Wide: two units with a latency of four need eight sums in flight.
  using WideVectors = Sizes<1, 2, 3, 4, 6, 8>;
  static constexpr int wide_rows(int vectors) {
    return vectors == 1 ? 8 : vectors <= 3 ? 4 : vectors <= 7 ? 2 : 1;
  }
  static constexpr int kWideFrom = 13;
  // Dot: rows * (columns + 2) registers hold sums, weights and selectors.
  static constexpr int dot_rows(int columns) { return columns == 1 ? 4 : 2; }
  static constexpr int kDotUpTo = 2;
  static constexpr int kAxpyUpTo = 12;

  TWOFOUR_INLINE static F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
  TWOFOUR_INLINE static U32 add_pairs(U32 sum, U32 a, U32 b) {
    return sum + (U32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
  }
  TWOFOUR_INLINE static U32 multiply_bytes(U32 a, U32 b) {
    return (U32)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
  }

  // The same 16 bytes in both halves: a permute across them is slow on Zen 2 and 3.
  template <int kSize, int kColumns>
  struct Select {
    TWOFOUR_INLINE static U32 load_span(const std::byte* span, int first) {
      return (U32)_mm256_broadcast_ps(
          reinterpret_cast<const __m128*>(piece_of<kSize>(span, first)));
    }
    TWOFOUR_INLINE static U32 selector(U32 bits, std::uint32_t groups) {
      return kSize == 4 ? bits : piece_byte_indices<kSize>(bits, groups);
    }
    TWOFOUR_INLINE static U32 select(U32 piece, U32 selector) {
      if constexpr (kSize == 4) return (U32)_mm256_permutevar_ps((F32)piece, (__m256i)selector);
      return (U32)_mm256_shuffle_epi8((__m256i)piece, (__m256i)selector);
    }
  };

  // Each half takes its first two lanes from one group and its last two from the next. Rows share
  // the permutes across halves.
  struct SelectKept {
    TWOFOUR_INLINE static U32 selector(std::uint32_t positions) {
      return (U32{} + positions) >> 2 * lane_numbers<Avx2>();
    }
    TWOFOUR_INLINE static F32 select(F32 low, F32 high, U32 selector) {
      const __m256 even_groups = _mm256_permute2f128_ps(low, high, 0x20);
      const __m256 odd_groups = _mm256_permute2f128_ps(low, high, 0x31);
      return _mm256_blend_ps(_mm256_permutevar_ps(even_groups, (__m256i)selector),
                             _mm256_permutevar_ps(odd_groups, (__m256i)selector), 0b11001100);
    }
  };

  TWOFOUR_INLINE static I32 load_i8(const void* from) {
    return (I32)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
  }
  TWOFOUR_INLINE static U16 sign_extend(I8 x) {
    return (U16)_mm_cvtepi8_epi16(_mm_cvtsi64_si128((long long)x));
  }
  TWOFOUR_INLINE static U32 zero_extend(U16 x) { return (U32)_mm256_cvtepu16_epi32((__m128i)x); }
  TWOFOUR_INLINE static F32 widen_f16(U16 x) { return _mm256_cvtph_ps((__m128i)x); }
  TWOFOUR_INLINE static U16 narrow_f16(F32 x) {
    return (U16)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
  }
};

// Selects a float as its four bytes. A selector then takes three more instructions, which pay once
// two columns share it.
struct Avx2ByBytes : Avx2 {
  using NarrowWidths = Sizes<1, 2, 3, 4>;
  static constexpr int kWideFrom = 5;

  struct SelectBytes : Avx2::Select<4, 2> {
    // As piece_byte_indices<4>, whose product would make the kernel a fifth to a third slower.
    TWOFOUR_INLINE static U32 selector(U32 bits, std::uint32_t /*groups*/) {
      const U32 low_byte_of_each_lane = lane_numbers<Avx2>() % 4 * 0x04040404U;
      return select(bits << 2 & 0xCU, low_byte_of_each_lane) | 0x03020100U;
    }
    TWOFOUR_INLINE static U32 select(U32 piece, U32 selector) {
      return (U32)_mm256_shuffle_epi8((__m256i)piece, (__m256i)selector);
    }
  };
  template <int kSize, int kColumns>
  using Select =
      std::conditional_t<kSize == 4 && kColumns != 1, SelectBytes, Avx2::Select<kSize, kColumns>>;
};

}  // namespace
}  // namespace twofour::cpu
