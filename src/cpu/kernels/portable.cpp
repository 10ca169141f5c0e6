// No intrinsics: 16-byte vectors that the compiler maps to whatever the target's baseline has.
#include "cpu/kernels/table.hpp"

namespace twofour::cpu {
namespace {

struct Portable : Vectors<4> {
  // Selecting takes three blends here, so the wide kernel wins early.
  using NarrowWidths = Sizes<1, 2>;
  static constexpr int narrow_vectors(int /*columns*/) { return 2; }
  using WideVectors = Sizes<1, 2, 4, 8>;
  static constexpr int wide_rows(int vectors) { return vectors <= 2 ? 4 : vectors <= 5 ? 2 : 1; }
  static constexpr int kWideFrom = 3;
  static constexpr int dot_rows(int columns) { return columns == 1 ? 4 : 2; }
  static constexpr int kDotUpTo = 2;
  static constexpr int kAxpyUpTo = 2;

  TWOFOUR_INLINE static F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }

  // A product of two 8-bit numbers fits 16 bits, and the sum of two does not.
  TWOFOUR_INLINE static U32 add_pairs(U32 sum, U32 a, U32 b) {
    const auto products = (U32)((Pairs)a * (Pairs)b);
    return sum + (U32)((I32)(products << 16) >> 16) + (U32)((I32)products >> 16);
  }

  static constexpr Operands kByteInputs = Operands::i8;
  TWOFOUR_INLINE static U32 add_quads(U32 sum, U32 a, U32 b) {
    const auto odd = [](U32 bytes) { return (U32)((Pairs)bytes >> 8); };
    return add_pairs(add_pairs(sum, odd(a), odd(b)), odd(a << 8), odd(b << 8));
  }

  template <int kSize, int kColumns>
  struct Select {
    // An input, and its difference from its neighbour under exclusive or.
    struct Group {
      U32 first, to_second, third, to_fourth;
    };
    struct Selector {
      U32 is_odd, is_high;
    };

    TWOFOUR_INLINE static Group load_span(const std::byte* span, int first) {
      const auto at = [&](int i) { return U32{} + load<std::uint32_t>(span + 4 * (first + i)); };
      return {at(0), at(0) ^ at(1), at(2), at(2) ^ at(3)};
    }
    TWOFOUR_INLINE static Selector selector(U32 bits, std::uint32_t /*groups*/) {
      return {(U32)((I32)(bits << 31) >> 31), (U32)((I32)(bits << 30) >> 31)};
    }
    TWOFOUR_INLINE static U32 select(const Group& group, const Selector& selector) {
      const U32 low = group.first ^ (group.to_second & selector.is_odd);
      const U32 high = group.third ^ (group.to_fourth & selector.is_odd);
      return low ^ ((low ^ high) & selector.is_high);
    }
  };

  template <int kColumns>
  struct Select<1, kColumns> {
    TWOFOUR_INLINE static const std::byte* load_span(const std::byte* span, int /*first*/) {
      return span;
    }
    TWOFOUR_INLINE static U32 select(const std::byte* span, U32 selector) {
      std::byte selected[sizeof selector];
      for (unsigned i = 0; i < sizeof selector; ++i) selected[i] = span[((Bytes)selector)[i]];
      return load<U32>(selected);
    }
  };

  struct SelectKept {
    TWOFOUR_INLINE static std::uint32_t selector(std::uint32_t positions) { return positions; }
    TWOFOUR_INLINE static F32 select(F32 low, F32 high, std::uint32_t positions) {
      return F32{low[positions & 3U], low[positions >> 2U & 3U], high[positions >> 4U & 3U],
                 high[positions >> 6U & 3U]};
    }
  };

  TWOFOUR_INLINE static I32 load_i8(const void* from) {
    return (I32)(zero_extend(sign_extend(load<I8>(from))) << 16) >> 16;
  }
  TWOFOUR_INLINE static U16 sign_extend(I8 x) { return __builtin_convertvector(x, U16); }
  TWOFOUR_INLINE static U32 zero_extend(U16 x) { return __builtin_convertvector(x, U32); }

  TWOFOUR_INLINE static F32 widen_f16(U16 half) {
    const U32 bits = zero_extend(half);
    const I32 magnitude = (I32)(bits & 0x7FFFU);
    const I32 normal = (I32)(((U32)magnitude << 13) + ((127U - 15) << 23U));
    const I32 subnormal = (I32)(__builtin_convertvector(magnitude, F32) * 0x1p-24F);
    const I32 result = magnitude < 0x0400   ? subnormal
                       : magnitude < 0x7C00 ? normal
                                            : normal | 0x7F800000;
    return (F32)((U32)result | (bits & 0x8000U) << 16);
  }

  TWOFOUR_INLINE static U16 narrow_f16(F32 x) {
    const U32 magnitude = (U32)x & 0x7FFFFFFFU;
    // At 0.5 a float's last place is 2^-24, as a subnormal f16's is, so the addition rounds it.
    const U32 subnormal = (U32)((F32)magnitude + 0.5F) - 0x3F000000U;
    const U32 normal = (magnitude - ((127U - 15) << 23U) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
    const U32 not_finite = magnitude > 0x7F800000U ? U32{} + 0x7E00U : U32{} + 0x7C00U;
    const U32 result = magnitude < 0x38800000U   ? subnormal
                       : magnitude < 0x47800000U ? normal
                                                 : not_finite;
    return __builtin_convertvector(result | ((U32)x >> 16 & 0x8000U), U16);
  }
};

constexpr auto kKernels = join(float_rows<Portable>(), scaled_rows<Portable>(),
                               integer_rows<Portable, WideFrom<0>, ShortMath>());

}  // namespace

constinit const InstructionSet kPortable{"portable", nullptr, &kRoutines<Portable>, kKernels};

}  // namespace twofour::cpu
