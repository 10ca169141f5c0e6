// AVX-512 F, BW, DQ and VL: 32 registers of 16 floats. Its extensions build on this vocabulary.
#pragma once

#include <immintrin.h>

#include "cpu/kernels/table.hpp"

namespace twofour::cpu {
namespace {

struct Avx512 : Vectors<16> {
  // Narrow: vectors * (columns + 3) registers hold sums, weights, positions and selectors.
  using NarrowWidths = Sizes<1, 2, 3, 4, 6, 8, 12, 16>;
  static constexpr int narrow_vectors(int columns) {
    return columns <= 4 ? 4 : columns <= 12 ? 2 : 1;
  }
  // Wide: two units with a latency of four need eight sums in flight.
  using WideVectors = Sizes<1, 2, 3, 4>;
  static constexpr int wide_rows(int vectors) { return vectors == 1 ? 8 : 4; }
  static constexpr int kWideFrom = 27;
  // Trio: 3 * vectors + 4 registers hold sums, weights and an input. Up to four vectors it is no
  // faster than wide, and has those only for a last, ragged tile.
  using TrioVectors = Sizes<2, 4, 5, 6, 7, 8>;
  static constexpr int kTrioFrom = 225;
  static constexpr int kTrioFromIfShortOfLoads = 65;
  // Dot: rows * (columns + 2) registers hold sums, weights and selectors.
  static constexpr int dot_rows(int /*columns*/) { return 4; }
  static constexpr int kDotUpTo = 16;
  static constexpr int kAxpyUpTo = 12;

  // The forms with a full mask are the same instructions. GCC 12 warns inside the plain ones.
  static constexpr __mmask16 kAll = 0xFFFF;

  TWOFOUR_INLINE static F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
  TWOFOUR_INLINE static U32 add_pairs(U32 sum, U32 a, U32 b) {
    return sum + (U32)_mm512_madd_epi16((__m512i)a, (__m512i)b);
  }
  TWOFOUR_INLINE static U32 multiply_bytes(U32 a, U32 b) {
    return (U32)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
  }

  // One load for four rows, since the wide kernel is short of loads and not of permutes.
  TWOFOUR_INLINE static U32 splat_word(const std::byte* words, int index) {
    const F32 four = _mm512_maskz_broadcast_f32x4(kAll, load<__m128>(words + index / 4 * 16));
    return (U32)_mm512_maskz_permutevar_ps(kAll, in_register(four), _mm512_set1_epi32(index % 4));
  }

  TWOFOUR_INLINE static U32 look_up(const void* words, U32 indices) {
    return (U32)_mm512_maskz_permutexvar_ps(kAll, (__m512i)indices, load<F32>(words));
  }
  TWOFOUR_INLINE static U32 shuffle_bytes(U32 from, U32 indices) {
    return (U32)_mm512_shuffle_epi8((__m512i)from, (__m512i)indices);
  }

  // A plain load of the whole span and a permute across it: on Zen 5, broadcasting a piece of it
  // would take a slot from the permutes. Only with few columns is it the selectors that cost more.
  // Bytes have no permute across the vector without VBMI.
  template <int kSize, int kColumns>
  struct Select {
    static constexpr bool kByPiece = kSize == 4 && kColumns <= 4;

    TWOFOUR_INLINE static U32 load_span(const std::byte* span, int first) {
      if constexpr (kByPiece || kSize == 1)
        return (U32)_mm512_maskz_broadcast_f32x4(kAll, load<__m128>(piece_of<kSize>(span, first)));
      if constexpr (kSize == 4) return in_register(load<U32>(span));
      return in_register((U32)_mm512_castsi256_si512(load<__m256i>(span)));
    }
    TWOFOUR_INLINE static U32 selector(U32 bits, std::uint32_t groups) {
      return kByPiece ? bits : span_indices<kSize>(bits, groups);
    }
    TWOFOUR_INLINE static U32 select(U32 span, U32 selector) {
      const auto indices = (__m512i)selector;
      if constexpr (kByPiece) {
        return (U32)_mm512_maskz_permutevar_ps(kAll, (F32)span, indices);
      } else if constexpr (kSize == 4) {
        return (U32)_mm512_maskz_permutexvar_ps(kAll, indices, (F32)span);
      } else if constexpr (kSize == 2) {
        return (U32)_mm512_permutexvar_epi16(indices, (__m512i)span);
      } else {
        return shuffle_bytes(span, selector);
      }
    }
  };

  struct SelectKept {
    TWOFOUR_INLINE static U32 selector(std::uint32_t positions) {
      return kept_indices<Avx512>(positions);
    }
    TWOFOUR_INLINE static F32 select(F32 low, F32 high, U32 selector) {
      return _mm512_permutex2var_ps(low, (__m512i)selector, high);
    }
  };

  TWOFOUR_INLINE static I32 load_i8(const void* from) {
    return (I32)_mm512_maskz_cvtepi8_epi32(kAll, load<__m128i>(from));
  }
  TWOFOUR_INLINE static U16 sign_extend(I8 x) { return (U16)_mm256_cvtepi8_epi16((__m128i)x); }
  TWOFOUR_INLINE static U32 zero_extend(U16 x) {
    return (U32)_mm512_maskz_cvtepu16_epi32(kAll, (__m256i)x);
  }
  TWOFOUR_INLINE static F32 widen_f16(U16 x) { return _mm512_maskz_cvtph_ps(kAll, (__m256i)x); }
  TWOFOUR_INLINE static U16 narrow_f16(F32 x) {
    return (U16)_mm512_maskz_cvtps_ph(kAll, x, _MM_FROUND_TO_NEAREST_INT);
  }
};

}  // namespace
}  // namespace twofour::cpu
