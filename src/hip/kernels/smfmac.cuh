// The sparse matrix instruction:  sums [S, S] += weights [S, K] inputs [K, S],  with S 16 or 32.
//
// Lane S g + i holds piece g of K, for row i of the weights and for input vector i:
//
//   inputs      16 bytes
//   values       8 bytes, the half of them that is kept
//   positions    1 byte for 16-bit types and 2 for 8-bit, in the order of our files
//
// `kPart` says which byte or half of the register has the positions. The lane gets column i of the
// sums, in runs of four rows.
#pragma once

#include "hip/kernels/entry.cuh"

namespace twofour::hip {

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

template <DType kWeights, DType kInputs, int kSide>
struct Smfmac;

// Builtins, never assembly: only around them does the compiler add the wait states that are due.
// NOLINTBEGIN(bugprone-macro-parentheses): these are types and names
#define TWOFOUR_SMFMAC_OF_SIDE(kSide, builtin, weights, inputs, SumType, Element)              \
  template <>                                                                                  \
  struct Smfmac<DType::weights, DType::inputs, kSide> {                                        \
    using Sum = SumType;                                                                       \
    using Sums = Vector<Sum, kSide * kSide / kWarp>;                                           \
    template <int kPart>                                                                       \
    TWOFOUR_DEVICE static Sums run(Sums sums, Vector<Word, 2> a, Vector<Word, 4> b, Word at) { \
      return builtin(__builtin_bit_cast(Vector<Element, 8 / sizeof(Element)>, a),              \
                     __builtin_bit_cast(Vector<Element, 16 / sizeof(Element)>, b), sums,       \
                     static_cast<int>(at), 0, kPart);                                          \
    }                                                                                          \
  }
#define TWOFOUR_SMFMAC(weights, inputs, Sum, Element, small, large)                           \
  TWOFOUR_SMFMAC_OF_SIDE(16, __builtin_amdgcn_smfmac_##small, weights, inputs, Sum, Element); \
  TWOFOUR_SMFMAC_OF_SIDE(32, __builtin_amdgcn_smfmac_##large, weights, inputs, Sum, Element)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
TWOFOUR_SMFMAC(f16,       f16,       float, _Float16, f32_16x16x32_f16,     f32_32x32x16_f16);
TWOFOUR_SMFMAC(bf16,      bf16,      float, short,    f32_16x16x32_bf16,    f32_32x32x16_bf16);
TWOFOUR_SMFMAC(i8,        i8,        int,   int,      i32_16x16x64_i8,      i32_32x32x32_i8);
TWOFOUR_SMFMAC(e4m3_fnuz, e4m3_fnuz, float, int,      f32_16x16x64_fp8_fp8, f32_32x32x32_fp8_fp8);
TWOFOUR_SMFMAC(e4m3_fnuz, e5m2_fnuz, float, int,      f32_16x16x64_fp8_bf8, f32_32x32x32_fp8_bf8);
TWOFOUR_SMFMAC(e5m2_fnuz, e4m3_fnuz, float, int,      f32_16x16x64_bf8_fp8, f32_32x32x32_bf8_fp8);
TWOFOUR_SMFMAC(e5m2_fnuz, e5m2_fnuz, float, int,      f32_16x16x64_bf8_bf8, f32_32x32x32_bf8_bf8);
// clang-format on
#undef TWOFOUR_SMFMAC
#undef TWOFOUR_SMFMAC_OF_SIDE

// The first row of a lane's run of sums.
template <int kSide>
TWOFOUR_DEVICE unsigned row_of_run(unsigned lane, int run) {
  return (run * (kWarp / kSide) + lane / kSide) * 4;
}

}  // namespace twofour::hip
