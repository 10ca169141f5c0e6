// The instructions that the product is made of, one small function each.
#pragma once

#include "cuda/kernel_table.hpp"
#include "gpu/kernels/basics.cuh"

namespace twofour::cuda {

using namespace gpu;  // the kernels' arguments, rows and common parts

using SharedAddress = std::uint32_t;

TWOFOUR_DEVICE SharedAddress shared_address(const void* pointer) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(pointer));
}

// ---- Global to shared memory, without passing through registers ----

// Only 16 bytes can bypass L1. The smaller copies want it anyway, as the next stage takes the rest
// of their sector.
template <int kBytes>
TWOFOUR_DEVICE void copy_async(SharedAddress to, const void* from) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(kBytes));
  }
}

// Copies `valid` bytes and fills the rest with zeros. That takes several machine instructions.
template <int kBytes>
TWOFOUR_DEVICE void copy_async(SharedAddress to, const void* from, int valid) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes),
                 "r"(valid));
  }
}

TWOFOUR_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Until all but this thread's kPending latest commits have landed.
template <int kPending>
TWOFOUR_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

TWOFOUR_DEVICE void store_shared(SharedAddress to, std::uint64_t bytes) {
  asm volatile("st.shared.u64 [%0], %1;" ::"r"(to), "l"(bytes));
}

TWOFOUR_DEVICE void store_shared(SharedAddress to, Word word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(word) : "memory");
}

// ---- Shared memory to registers ----

TWOFOUR_DEVICE void load_shared(Word (&to)[4], SharedAddress from) {
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from)
               : "memory");
}

template <int kBytes>
TWOFOUR_DEVICE Word load_shared(SharedAddress from) {
  Word word = 0;
  if constexpr (kBytes == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(word) : "r"(from));
  if constexpr (kBytes == 2) asm volatile("ld.shared.u16 %0, [%1];" : "=r"(word) : "r"(from));
  if constexpr (kBytes == 4) asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(from));
  return word;
}

// Four matrices of 8 rows by 16 bytes. Lane 8 i + r gives the address of row r of matrix i, and
// lane 4 r + w receives word w of that row in to[i].
TWOFOUR_DEVICE void load_matrices(Word (&to)[4], SharedAddress row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row));
}

// ---- Arithmetic ----

// a - b on two halves at once. bf16 has only the fused form before sm_90.
template <DType kType>
TWOFOUR_DEVICE Word subtract_pairs(Word a, Word b) {
  Word result = 0;
  if constexpr (kType == DType::f16) {
    asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.bf16x2 %0, %2, %3, %1;" : "=r"(result) : "r"(a), "r"(b), "r"(0xBF80BF80U));
  }
  return result;
}

// To two f16. From sm_89.
template <DType kType>
TWOFOUR_DEVICE Word widen_fp8_pair(Word two_bytes) {
  const auto pair = static_cast<std::uint16_t>(two_bytes);
  Word result = 0;
  if constexpr (kType == DType::e4m3) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(result) : "h"(pair));
  if constexpr (kType == DType::e5m2) asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(result) : "h"(pair));
  return result;
}

// sums [16, 8] += weights [16, K] inputs [K, 8], where a row of inputs is 64 bytes, and a row of
// weights 32. Lane 4 g + t holds the sums of rows g and g + 8 in columns 2 t and 2 t + 1.
template <DType kWeights, DType kInputs>
struct SparseMma;

// NOLINTBEGIN(bugprone-macro-parentheses): an instruction's name has to be a literal
#define TWOFOUR_SPARSE_MMA(kWeights, kInputs, SumType, constraint, form)                          \
  template <>                                                                                     \
  struct SparseMma<DType::kWeights, DType::kInputs> {                                             \
    using Sum = SumType;                                                                          \
    template <int kSelector>                                                                      \
    TWOFOUR_DEVICE static void run(Sum (&sums)[4], const Word (&a)[4], const Word (&b)[4],        \
                                   Word positions) {                                              \
      asm volatile("mma.sp::ordered_metadata.sync.aligned." form                                  \
                   " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11},"                     \
                   " {%0, %1, %2, %3}, %12, %13;"                                                 \
                   : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]),               \
                     constraint(sums[3])                                                          \
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), \
                     "r"(b[3]), "r"(positions), "n"(kSelector));                                  \
    }                                                                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
TWOFOUR_SPARSE_MMA(f16,  f16,  float, "+f", "m16n8k32.row.col.f32.f16.f16.f32");
TWOFOUR_SPARSE_MMA(bf16, bf16, float, "+f", "m16n8k32.row.col.f32.bf16.bf16.f32");
TWOFOUR_SPARSE_MMA(tf32, tf32, float, "+f", "m16n8k16.row.col.f32.tf32.tf32.f32");
TWOFOUR_SPARSE_MMA(e4m3, e4m3, float, "+f", "m16n8k64.row.col.f32.e4m3.e4m3.f32");
TWOFOUR_SPARSE_MMA(e4m3, e5m2, float, "+f", "m16n8k64.row.col.f32.e4m3.e5m2.f32");
TWOFOUR_SPARSE_MMA(e5m2, e4m3, float, "+f", "m16n8k64.row.col.f32.e5m2.e4m3.f32");
TWOFOUR_SPARSE_MMA(e5m2, e5m2, float, "+f", "m16n8k64.row.col.f32.e5m2.e5m2.f32");
TWOFOUR_SPARSE_MMA(i8,   i8,   int,   "+r", "m16n8k64.row.col.satfinite.s32.s8.s8.s32");
TWOFOUR_SPARSE_MMA(i8,   u8,   int,   "+r", "m16n8k64.row.col.satfinite.s32.s8.u8.s32");
TWOFOUR_SPARSE_MMA(i4x2, i4x2, int,   "+r", "m16n8k128.row.col.satfinite.s32.s4.s4.s32");
TWOFOUR_SPARSE_MMA(i4x2, u4x2, int,   "+r", "m16n8k128.row.col.satfinite.s32.s4.u4.s32");
TWOFOUR_SPARSE_MMA(u4x2, i4x2, int,   "+r", "m16n8k128.row.col.satfinite.s32.u4.s4.s32");
TWOFOUR_SPARSE_MMA(u4x2, u4x2, int,   "+r", "m16n8k128.row.col.satfinite.s32.u4.u4.s32");
// clang-format on
#undef TWOFOUR_SPARSE_MMA

}  // namespace twofour::cuda
