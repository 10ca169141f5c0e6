// Stands in for the compiler's header: the intrinsics that the newer sets use, a lane at a
// time. The kernels pass only full masks and round only to nearest, so those arguments are unused.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): Intel's names
using __m128 = float __attribute__((vector_size(16)));
using __m256 = float __attribute__((vector_size(32)));
using __m512 = float __attribute__((vector_size(64)));
using __m128i = long long __attribute__((vector_size(16)));
using __m256i = long long __attribute__((vector_size(32)));
using __m512i = long long __attribute__((vector_size(64)));
using __m512bh = __m512i;
using __mmask16 = std::uint16_t;
using __mmask64 = std::uint64_t;
inline constexpr int _MM_FROUND_TO_NEAREST_INT = 0;

namespace stand_in {

template <class Lane, class Vector>
Lane lane(const Vector& vector, unsigned index) {
  Lane value;
  std::memcpy(&value, reinterpret_cast<const char*>(&vector) + index * sizeof value, sizeof value);
  return value;
}

// The vector whose lane i is `value(i)`. Inlined, it would take minutes to compile the kernels.
template <class Vector, class Lane, class Value>
[[gnu::noinline]] Vector each_lane(const Value& value) {
  std::array<Lane, sizeof(Vector) / sizeof(Lane)> lanes;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): some intrinsics are meant to extend the sign
  for (unsigned i = 0; i < lanes.size(); ++i) lanes[i] = static_cast<Lane>(value(i));
  return std::bit_cast<Vector>(lanes);
}

template <class Lane, class Vector>
Vector permute(const __m512i& indices, const Vector& from) {
  return each_lane<Vector, Lane>(
      [&](unsigned i) { return lane<Lane>(from, lane<Lane>(indices, i) % (64 / sizeof(Lane))); });
}

template <class Vector>
Vector shuffle_bytes(const Vector& from, const Vector& indices) {
  return each_lane<Vector, std::uint8_t>([&](unsigned i) {
    const unsigned index = lane<std::uint8_t>(indices, i);
    return index >= 0x80 ? 0 : lane<std::uint8_t>(from, i / 16 * 16 + index % 16);
  });
}

template <class Vector>
Vector add_quads(const Vector& sums, const Vector& a, const Vector& b) {
  return each_lane<Vector, unsigned>([&](unsigned i) {
    auto sum = lane<unsigned>(sums, i);
    for (unsigned byte = 4 * i; byte < 4 * i + 4; ++byte)
      sum += lane<std::uint8_t>(a, byte) * lane<std::int8_t>(b, byte);
    return sum;
  });
}

template <class Vector>
__m512i extend(const Vector& low, long long fill) {
  __m512i whole = __m512i{} + fill;
  std::memcpy(&whole, &low, sizeof low);
  return whole;
}

inline float from_f16(unsigned half) {
  const unsigned magnitude = half & 0x7FFFU;
  const float size = magnitude >= 0x7C00 ? std::bit_cast<float>(magnitude << 13 | 0x7F800000U)
                                         : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return half == magnitude ? size : -size;
}

inline unsigned to_f16(float x) {
  const unsigned sign = std::signbit(x) ? 0x8000 : 0;
  const float size = std::abs(x);
  if (!(size < 0x1p16F)) return sign | (std::isnan(x) ? 0x7E00 : 0x7C00);
  // A fraction that rounds up to the next power of two carries into the exponent.
  const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent)));
}

inline float flush_subnormal(float x) {
  return std::abs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x;
}

}  // namespace stand_in

inline __m512i _mm512_set1_epi32(int value) {
  return stand_in::each_lane<__m512i, int>([&](unsigned) { return value; });
}
inline __m512 _mm512_maskz_broadcast_f32x4(__mmask16, __m128 four) {
  return stand_in::each_lane<__m512, float>([&](unsigned i) { return four[i % 4]; });
}
inline __m512i _mm512_zextsi128_si512(__m128i low) { return stand_in::extend(low, 0); }
// The high half is undefined. Here it is NaN, so that a kernel which uses it fails.
inline __m512i _mm512_castsi256_si512(__m256i low) { return stand_in::extend(low, -1); }

inline __m512 _mm512_maskz_permutevar_ps(__mmask16, __m512 from, __m512i indices) {
  using namespace stand_in;
  return each_lane<__m512, float>(
      [&](unsigned i) { return from[i / 4 * 4 + lane<unsigned>(indices, i) % 4]; });
}
inline __m512 _mm512_permutex2var_ps(__m512 low, __m512i indices, __m512 high) {
  using namespace stand_in;
  const __m512 both[] = {low, high};
  return each_lane<__m512, float>(
      [&](unsigned i) { return lane<float>(both, lane<unsigned>(indices, i) % 32); });
}
inline __m512 _mm512_maskz_permutexvar_ps(__mmask16, __m512i indices, __m512 from) {
  return stand_in::permute<std::uint32_t>(indices, from);
}
inline __m512i _mm512_permutexvar_epi16(__m512i indices, __m512i from) {
  return stand_in::permute<std::uint16_t>(indices, from);
}
inline __m512i _mm512_maskz_permutexvar_epi8(__mmask64, __m512i indices, __m512i from) {
  return stand_in::permute<std::uint8_t>(indices, from);
}
inline __m512i _mm512_shuffle_epi8(__m512i from, __m512i indices) {
  return stand_in::shuffle_bytes(from, indices);
}

inline __m256i _mm256_cvtepi8_epi16(__m128i x) {
  using namespace stand_in;
  return each_lane<__m256i, std::int16_t>([&](unsigned i) { return lane<std::int8_t>(x, i); });
}
inline __m512i _mm512_maskz_cvtepi8_epi32(__mmask16, __m128i x) {
  using namespace stand_in;
  return each_lane<__m512i, int>([&](unsigned i) { return lane<std::int8_t>(x, i); });
}
inline __m512i _mm512_maskz_cvtepu16_epi32(__mmask16, __m256i x) {
  using namespace stand_in;
  return each_lane<__m512i, int>([&](unsigned i) { return lane<std::uint16_t>(x, i); });
}
inline __m512 _mm512_maskz_cvtph_ps(__mmask16, __m256i x) {
  using namespace stand_in;
  return each_lane<__m512, float>([&](unsigned i) { return from_f16(lane<std::uint16_t>(x, i)); });
}
inline __m256i _mm512_maskz_cvtps_ph(__mmask16, __m512 x, int /*rounding*/) {
  using namespace stand_in;
  return each_lane<__m256i, std::uint16_t>([&](unsigned i) { return to_f16(x[i]); });
}

inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
  return stand_in::each_lane<__m512, float>([&](unsigned i) { return std::fma(a[i], b[i], c[i]); });
}
inline __m512i _mm512_madd_epi16(__m512i a, __m512i b) {
  using namespace stand_in;
  const auto product = [&](unsigned i) {
    return std::int64_t{lane<std::int16_t>(a, i)} * lane<std::int16_t>(b, i);
  };
  return each_lane<__m512i, int>([&](unsigned i) { return product(2 * i) + product(2 * i + 1); });
}
inline __m512i _mm512_maddubs_epi16(__m512i a, __m512i b) {
  using namespace stand_in;
  const auto product = [&](unsigned i) {
    return lane<std::uint8_t>(a, i) * lane<std::int8_t>(b, i);
  };
  return each_lane<__m512i, std::int16_t>(
      [&](unsigned i) { return std::clamp(product(2 * i) + product(2 * i + 1), -32768, 32767); });
}
inline __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b) {
  return stand_in::add_quads(sums, a, b);
}
// The high pair goes first, each addition rounds, and subnormals count as zero going in and out.
inline __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
  using namespace stand_in;
  const auto widen = [](const __m512bh& x, unsigned i) {
    return flush_subnormal(std::bit_cast<float>(unsigned{lane<std::uint16_t>(x, i)} << 16));
  };
  return each_lane<__m512, float>([&](unsigned i) {
    float sum = flush_subnormal(sums[i]);
    for (const unsigned half : {2 * i + 1, 2 * i})
      sum = flush_subnormal(std::fma(widen(a, half), widen(b, half), sum));
    return sum;
  });
}

inline __m256 _mm256_broadcast_ps(const __m128* from) {
  return stand_in::each_lane<__m256, float>([&](unsigned i) { return (*from)[i % 4]; });
}
inline __m256i _mm256_shuffle_epi8(__m256i from, __m256i indices) {
  return stand_in::shuffle_bytes(from, indices);
}
inline __m256i _mm256_dpbusd_avx_epi32(__m256i sums, __m256i a, __m256i b) {
  return stand_in::add_quads(sums, a, b);
}
inline __m256 _mm256_fmadd_ps(__m256 a, __m256 b, __m256 c) {
  return stand_in::each_lane<__m256, float>([&](unsigned i) { return std::fma(a[i], b[i], c[i]); });
}
inline __m128i _mm_loadu_si64(const void* from) {
  __m128i low{};
  std::memcpy(&low, from, 8);
  return low;
}
inline __m256i _mm256_cvtepi8_epi32(__m128i x) {
  using namespace stand_in;
  return each_lane<__m256i, int>([&](unsigned i) { return lane<std::int8_t>(x, i); });
}
inline __m256i _mm256_cvtepu16_epi32(__m128i x) {
  using namespace stand_in;
  return each_lane<__m256i, int>([&](unsigned i) { return lane<std::uint16_t>(x, i); });
}
inline __m256 _mm256_cvtph_ps(__m128i x) {
  using namespace stand_in;
  return each_lane<__m256, float>([&](unsigned i) { return from_f16(lane<std::uint16_t>(x, i)); });
}
// The rest of AVX2's vocabulary, which no kernel built here calls.
__m256i _mm256_madd_epi16(__m256i, __m256i);
__m256 _mm256_permutevar_ps(__m256, __m256i);
__m256 _mm256_permute2f128_ps(__m256, __m256, int);
__m256 _mm256_blend_ps(__m256, __m256, int);
__m256i _mm256_maddubs_epi16(__m256i, __m256i);
__m128i _mm256_cvtps_ph(__m256, int);
__m128i _mm_cvtepi8_epi16(__m128i);
__m128i _mm_cvtsi64_si128(long long);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "tile_model.hpp"
