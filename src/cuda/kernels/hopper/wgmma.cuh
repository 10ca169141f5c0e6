// Hopper's sparse product, which four warps issue together and which runs while they go on.
#pragma once

#include "cuda/kernels/mapped/ptx.cuh"

namespace twofour::cuda {

inline constexpr int kWgmmaRows = 64;

// The instruction's name ends in kForm, and its operands in kScaling.
template <DType kWeights, DType kInputs>
struct WgmmaTypes;

#define TWOFOUR_WGMMA_TYPES(kWeights, kInputs, form, scaling) \
  template <>                                                 \
  struct WgmmaTypes<DType::kWeights, DType::kInputs> {        \
    static constexpr char kForm[] = form;                     \
    static constexpr char kScaling[] = scaling;               \
  }

// clang-format off
TWOFOUR_WGMMA_TYPES(f16,  f16,  "k32.f32.f16.f16",           ", 1, 1, 0, 0");
TWOFOUR_WGMMA_TYPES(bf16, bf16, "k32.f32.bf16.bf16",         ", 1, 1, 0, 0");
TWOFOUR_WGMMA_TYPES(tf32, tf32, "k16.f32.tf32.tf32",         ", 1, 1");
TWOFOUR_WGMMA_TYPES(e4m3, e4m3, "k64.f32.e4m3.e4m3",         ", 1, 1");
TWOFOUR_WGMMA_TYPES(e4m3, e5m2, "k64.f32.e4m3.e5m2",         ", 1, 1");
TWOFOUR_WGMMA_TYPES(e5m2, e4m3, "k64.f32.e5m2.e4m3",         ", 1, 1");
TWOFOUR_WGMMA_TYPES(e5m2, e5m2, "k64.f32.e5m2.e5m2",         ", 1, 1");
TWOFOUR_WGMMA_TYPES(i8,   i8,   "k64.satfinite.s32.s8.s8",   "");
TWOFOUR_WGMMA_TYPES(i8,   u8,   "k64.satfinite.s32.s8.u8",   "");
// clang-format on
#undef TWOFOUR_WGMMA_TYPES

// sums [64, N] = weights [64, K] inputs [K, N], plus the sums if kAdds. Warp v has rows 16 v to
// 16 v + 15, as N / 8 results of mma.sp side by side.
//
// Inline PTX names each register in a literal, so each N is spelled out.
// clang-format off
#define TWOFOUR_NAMES_4 "%0, %1, %2, %3"
#define TWOFOUR_NAMES_8 TWOFOUR_NAMES_4 ", %4, %5, %6, %7"
#define TWOFOUR_NAMES_16 TWOFOUR_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define TWOFOUR_NAMES_32 TWOFOUR_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TWOFOUR_NAMES_64 TWOFOUR_NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TWOFOUR_NAMES_96 TWOFOUR_NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define TWOFOUR_NAMES_128 TWOFOUR_NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define TWOFOUR_SUMS_4(at) "+r"(sums[at]), "+r"(sums[(at) + 1]), "+r"(sums[(at) + 2]), "+r"(sums[(at) + 3])
#define TWOFOUR_SUMS_8(at) TWOFOUR_SUMS_4(at), TWOFOUR_SUMS_4((at) + 4)
#define TWOFOUR_SUMS_16(at) TWOFOUR_SUMS_8(at), TWOFOUR_SUMS_8((at) + 8)
#define TWOFOUR_SUMS_32(at) TWOFOUR_SUMS_16(at), TWOFOUR_SUMS_16((at) + 16)
#define TWOFOUR_SUMS_64(at) TWOFOUR_SUMS_32(at), TWOFOUR_SUMS_32((at) + 32)
#define TWOFOUR_SUMS_96(at) TWOFOUR_SUMS_64(at), TWOFOUR_SUMS_32((at) + 64)
#define TWOFOUR_SUMS_128(at) TWOFOUR_SUMS_64(at), TWOFOUR_SUMS_64((at) + 64)

// The numbers after `count` are those of the operands that follow the sums.
#define TWOFOUR_WGMMA(cols, count, b, meta, selector, adding, form, scaling)                     \
  template <class Types, int kSelector, bool kAdds>                                              \
  TWOFOUR_DEVICE void multiply_async(Word (&sums)[count], std::uint64_t values,                  \
                                     std::uint64_t inputs, Word positions) {                     \
    asm volatile("wgmma.mma_async.sp.sync.aligned.m64n" #cols "%" #form                          \
                 " {" TWOFOUR_NAMES_##count "}, %" #count ", %" #b ", %" #meta ", %" #selector   \
                 ", %" #adding "%" #scaling ";"                                                  \
                 : TWOFOUR_SUMS_##count(0)                                                       \
                 : "l"(values), "l"(inputs), "r"(positions), "n"(kSelector), "n"(int{kAdds}),    \
                   "C"(Types::kForm), "C"(Types::kScaling));                                     \
  }

TWOFOUR_WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
TWOFOUR_WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
TWOFOUR_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
TWOFOUR_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
TWOFOUR_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
TWOFOUR_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
TWOFOUR_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on

// Due between any other use of a register and a product's.
TWOFOUR_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TWOFOUR_DEVICE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until all but the kPending latest commits are done with their registers and shared memory.
template <int kPending>
TWOFOUR_DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// The compiler takes a product to be done once it is issued. This keeps it from moving a use of
// these registers across a fence or a wait.
template <int kCount>
TWOFOUR_DEVICE void pin(Word (&words)[kCount]) {
  TWOFOUR_UNROLL
  for (Word& word : words) asm volatile("" : "+r"(word)::"memory");
}

// A block's warpgroups share out its registers again.
template <int kRegisters>
TWOFOUR_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
TWOFOUR_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// To the nearest two 16-bit floats, with `low` in the low half.
template <DType kType>
TWOFOUR_DEVICE Word narrow_pair(Word low, Word high) {
  Word pair = 0;
  if constexpr (kType == DType::f16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "r"(high), "r"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "r"(high), "r"(low));
  }
  return pair;
}

// The reverse of load_matrices, with each matrix transposed on the way.
TWOFOUR_DEVICE void store_transposed(SharedAddress row, const Word (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}

}  // namespace twofour::cuda
