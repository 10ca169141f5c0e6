// Elements whose type is known only at run time. Each function takes several at once, so that they
// share the switch.
#pragma once

#include "core/elements.hpp"
#include "gpu/kernels/basics.cuh"

namespace twofour::gpu {

// Calls `body` with a zero of the unsigned type that has `size` bytes.
template <class Body>
TWOFOUR_DEVICE void with_size(int size, const Body& body) {
  if (size == 2) return body(std::uint16_t{});
  size == 4 ? body(std::uint32_t{}) : body(std::uint8_t{});
}

TWOFOUR_DEVICE Word load_bits(const std::byte* from, int size) {
  Word bits = 0;
  with_size(size, [&]<class Bits>(Bits) { bits = *reinterpret_cast<const Bits*>(from); });
  return bits;
}

// All four kinds, in integer arithmetic: only two have instructions, and only from sm_89.
class Fp8 {
 public:
  TWOFOUR_DEVICE explicit Fp8(DType dtype)
      : Fp8(dtype == DType::e4m3        ? of<core::E4m3>()
            : dtype == DType::e5m2      ? of<core::E5m2>()
            : dtype == DType::e4m3_fnuz ? of<core::E4m3Fnuz>()
                                        : of<core::E5m2Fnuz>()) {}

  TWOFOUR_DEVICE float widen(Word byte) const {
    const Word magnitude = byte & 0x7FU;
    const Word aligned = magnitude << dropped_;
    // Multiplying moves the exponent, and makes a subnormal normal.
    const Word finite =
        __float_as_uint(__uint_as_float(aligned) * __uint_as_float(rebias_ + (127U << 23U)));
    const Word bits = byte == nan_           ? 0x7FC00000U
                      : magnitude > largest_ ? aligned | 0x7F800000U
                                             : finite;
    return __uint_as_float(bits | (byte & 0x80U) << 24U);
  }

  // To nearest even. Saturates, infinity too.
  TWOFOUR_DEVICE Word narrow(float x) const {
    const Word magnitude = __float_as_uint(x) & 0x7FFFFFFFU;
    const Word least_normal = rebias_ + (1U << 23U);
    // Adding this leaves a subnormal's code in the low bits.
    const Word rounder = least_normal + (dropped_ << 23U);
    const Word subnormal = __float_as_uint(fabsf(x) + __uint_as_float(rounder)) - rounder;
    const Word normal =
        (magnitude - rebias_ + (1U << (dropped_ - 1)) - 1 + (magnitude >> dropped_ & 1U)) >>
        dropped_;
    const Word code = magnitude < least_normal ? subnormal : min(normal, largest_);
    const Word with_sign = code | (__float_as_uint(x) >> 24U & 0x80U);
    return isnan(x) ? nan_ : with_sign == nan_ ? 0 : with_sign;
  }

 private:
  Fp8() = default;

  template <class Element>
  TWOFOUR_DEVICE static Fp8 of() {
    constexpr bool kIsFnuz = Element::kSpecials == core::Specials::unsigned_zero;
    constexpr bool kIsIeee = Element::kSpecials == core::Specials::ieee;
    Fp8 format{};
    format.dropped_ = 23 - Element::kFractionBits;
    format.rebias_ = (127 - Element::kBias) << 23U;
    format.largest_ = kIsIeee ? Element::kInfinity - 1 : kIsFnuz ? 0x7F : 0x7E;
    format.nan_ = kIsFnuz ? 0x80 : 0x7F;
    return format;
  }

  Word dropped_;  // fraction bits that f32 has more
  Word rebias_;   // between the two exponents, in f32's place
  Word largest_;
  Word nan_;
};

template <class From, class To, int kCount, class Function>
TWOFOUR_DEVICE void transform(const From (&from)[kCount], To (&to)[kCount], Function function) {
  TWOFOUR_UNROLL
  for (int i = 0; i < kCount; ++i) to[i] = function(from[i]);
}

// The instruction would turn a NaN with a short payload into infinity.
TWOFOUR_DEVICE Word as_tf32(Word bits) {
  return isnan(__uint_as_float(bits)) ? bits : round_to_tf32(bits);
}

template <int kCount>
TWOFOUR_DEVICE void widen(DType dtype, const Word (&bits)[kCount], float (&values)[kCount]) {
  const auto each = [&](auto function) { transform(bits, values, function); };
  switch (dtype) {
    case DType::f32: return each([](Word b) { return __uint_as_float(b); });
    case DType::tf32: return each([](Word b) { return __uint_as_float(as_tf32(b)); });
    case DType::f16: return each([](Word b) { return widen_f16(b); });
    case DType::bf16: return each([](Word b) { return __uint_as_float(b << 16U); });
    case DType::i8: return each([](Word b) { return __int2float_rn(static_cast<std::int8_t>(b)); });
    case DType::u8:
    case DType::i32: return each([](Word b) { return __int2float_rn(static_cast<int>(b)); });
    default: return each([format = Fp8(dtype)](Word b) { return format.widen(b); });
  }
}

// The conversion to int rounds to even, saturates, and makes NaN 0.
template <int kCount>
TWOFOUR_DEVICE void narrow(DType dtype, const float (&values)[kCount], Word (&bits)[kCount]) {
  const auto each = [&](auto function) { transform(values, bits, function); };
  const int lowest = dtype == DType::i8 ? -128 : 0;
  switch (dtype) {
    case DType::f32: return each([](float v) { return __float_as_uint(v); });
    case DType::tf32: return each([](float v) { return as_tf32(__float_as_uint(v)); });
    case DType::f16: return each([](float v) { return narrow_to_f16(v); });
    case DType::bf16: return each([](float v) { return narrow_to_bf16(v); });
    case DType::i32: return each([](float v) { return __float2int_rn(v); });
    case DType::i8:
    case DType::u8:
      return each([=](float v) { return min(max(__float2int_rn(v), lowest), lowest + 255); });
    default: return each([format = Fp8(dtype)](float v) { return format.narrow(v); });
  }
}

TWOFOUR_DEVICE float load_float(const std::byte* from, DType dtype, int size) {
  float value[1];
  widen(dtype, {load_bits(from, size)}, value);
  return value[0];
}

}  // namespace twofour::gpu
