// The kernels are written once, over the compiler's vector types and a small vocabulary that each
// instruction set supplies as a struct:
//
//   kLanes, F32, I32, U32, ...      from Vectors<lanes>
//   fma(a, b, c)                    a * b + c
//   add_pairs(sum, a, b)            sum + the two int16 products of each lane
//   add_quads or multiply_bytes     products of bytes: see scaled.hpp
//   widen_f16(h), narrow_f16(f)     rounding to nearest even
//   zero_extend(h), sign_extend(b)  U16 to U32, and I8 to U16
//   load_i8(from)                   a lane from each signed byte
//   Select<element size, columns>   how a lane picks its inputs: see narrow.hpp
//   SelectKept                      the same for lanes along k: see dot.hpp
//   NarrowWidths, narrow_vectors(columns), WideVectors, wide_rows(vectors), dot_rows(columns)
//                                   tile sizes that fill its registers
//   kWideFrom, kDotUpTo, kAxpyUpTo  the numbers of columns for which each shape is the fastest
//   TrioVectors, kTrioFrom...       only where the set is to have the trio kernel
//   IfPermutesAreSlow               only where a tuning has another Select, widths and kWideFrom
//
// That struct lives in an unnamed namespace and every template here takes it. So all code built
// with one set's flags is local to its file, and the linker cannot hand it to another CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/arithmetic.hpp"

#define TWOFOUR_INLINE [[gnu::always_inline]] inline
#define TWOFOUR_NO_UNROLL _Pragma("GCC unroll 1")
// Loops over a tile must unroll completely for the tile to stay in registers. With a sanitizer's
// check on every access, or a stand-in for every intrinsic, that would take minutes to compile.
#ifdef TWOFOUR_ROLLED_TILES
#define TWOFOUR_UNROLL TWOFOUR_NO_UNROLL
#else
#define TWOFOUR_UNROLL _Pragma("GCC unroll 32")
#endif

namespace twofour::cpu {

template <int kCount>
struct Vectors {
  static constexpr int kLanes = kCount;
  // GCC drops the attribute from a dependent `using`.
  typedef float F32 __attribute__((vector_size(4 * kCount)));
  typedef std::int32_t I32 __attribute__((vector_size(4 * kCount)));
  typedef std::uint32_t U32 __attribute__((vector_size(4 * kCount)));
  typedef std::uint16_t U16 __attribute__((vector_size(2 * kCount)));
  typedef std::int8_t I8 __attribute__((vector_size(kCount)));
  typedef std::uint8_t Bytes __attribute__((vector_size(4 * kCount)));
  typedef std::int16_t Pairs __attribute__((vector_size(4 * kCount)));

  // words[index] in every lane. A set may have a cheaper way for neighbouring indices.
  TWOFOUR_INLINE static U32 splat_word(const std::byte* words, int index) {
    std::uint32_t word = 0;
    __builtin_memcpy(&word, words + 4 * index, 4);
    return U32{} + word;
  }
};

template <class Vector>
TWOFOUR_INLINE Vector load(const void* from) {
  Vector vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
TWOFOUR_INLINE void store(void* to, Vector vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// For a ragged end. A call to memcpy would have the whole tile spilled from its registers.
template <class Isa>
TWOFOUR_INLINE void copy_few(std::byte* to, const std::byte* from, Index count) {
  for (Index i = 0; i < count; ++i) {
    to[i] = from[i];
    asm("" : "+r"(i));
  }
}

template <class Isa>
TWOFOUR_INLINE typename Isa::F32 splat(float value) {
  return value - typename Isa::F32{};  // subtracting +0 keeps every value, -0 too
}

template <class Isa>
TWOFOUR_INLINE typename Isa::F32 abs(typename Isa::F32 x) {
  return (typename Isa::F32)((typename Isa::U32)x & 0x7FFFFFFFU);
}

// 0, 1, 2, ...
template <class Isa>
TWOFOUR_INLINE typename Isa::U32 lane_numbers() {
  static constexpr std::uint32_t kNumbers[16] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                 8, 9, 10, 11, 12, 13, 14, 15};
  return load<typename Isa::U32>(kNumbers);
}

// In flight over all the streams of a tile: memory's latency times what one core can stream.
inline constexpr Index kPrefetchBytes = 8 * kKiB;

// The address need not be valid, so it is not computed as a pointer.
template <int kLevel = 1>
TWOFOUR_INLINE void prefetch(const void* base, Index offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - kLevel);
}

// Makes a loaded value live in a register, so that it is not loaded again by each of its uses.
template <class Vector>
TWOFOUR_INLINE Vector in_register(Vector vector) {
#ifdef __AVX__
  asm("" : "+v"(vector));
#endif
  return vector;
}

// To nearest, ties to even, for |x| < 2^22: adding 1.5 * 2^23 leaves the integer in the low bits.
template <class Isa>
TWOFOUR_INLINE typename Isa::U32 round_small(typename Isa::F32 x) {
  return (typename Isa::U32)(x + 0x1.8p23F) - 0x4B400000U;
}

// A list of tile sizes.
template <int... kValues>
struct Sizes {
  template <class Isa, int kFactor>
  static constexpr int kTimes[] = {kValues * kFactor...};

  // Calls `body.operator()<value>()` for a run-time `value` from the list.
  template <class Body>
  TWOFOUR_INLINE static void with_constant(Index value, const Body& body) {
    ((value == kValues ? body.template operator()<kValues>() : void()), ...);
  }
};

template <class Isa, int kStep, int kMost>
inline constexpr auto kMultiples = [] {
  std::array<int, kMost / kStep> sizes{};
  for (int i = 0; i < kMost / kStep; ++i) sizes[i] = (i + 1) * kStep;
  return sizes;
}();

// Of the kernels that read weights in place. They read them again for more columns than these.
using InPlaceWidths = Sizes<1, 2, 3, 4>;

}  // namespace twofour::cpu
