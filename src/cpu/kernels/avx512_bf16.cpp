// AVX-512 with BF16 and VBMI. The bf16 instruction takes subnormals as zero.
#include "cpu/kernels/avx512_vnni.hpp"

namespace twofour::cpu {
namespace {

struct Avx512Bf16 : Avx512 {
  TWOFOUR_INLINE static F32 add_bf16_pairs(F32 sum, U32 a, U32 b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
  }
};

// A permute of bytes across the vector needs no broadcast of the span.
struct Avx512Vbmi : Avx512Vnni {
  template <int kSize, int kColumns>
  struct Select : Avx512::Select<kSize, kColumns> {
    TWOFOUR_INLINE static U32 load_span(const std::byte* span, int /*first*/) {
      // After the plain cast, GCC 12 copies the register.
      return in_register((U32)_mm512_zextsi128_si512(load<__m128i>(span)));
    }
    TWOFOUR_INLINE static U32 select(U32 span, U32 selector) {
      return (U32)_mm512_maskz_permutexvar_epi8(~__mmask64{0}, (__m512i)selector, (__m512i)span);
    }
  };
};

// A wide kernel on pairs spends half its time moving sums, and is slower at every width.
constexpr auto kKernels =
    join(std::array{Narrow::row<Avx512Bf16, Bf16Math<Avx512Bf16, Bf16Weights<Avx512Bf16>>>()},
         only_for(&Tuning::broadcasts_take_a_permute,
                  join(integer_rows<Avx512Vbmi, Narrow, ByteMath>(), scaled_rows<Avx512Vbmi>())));

}  // namespace

constinit const InstructionSet kAvx512Bf16{"avx512_bf16", &kAvx512Vnni, nullptr, kKernels};

}  // namespace twofour::cpu
