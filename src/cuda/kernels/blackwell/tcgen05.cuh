// Blackwell's sparse product, which one thread issues, and the tensor memory that it works in.
#pragma once

#include "cuda/kernels/mapped/ptx.cuh"

namespace twofour::cuda {

// Tensor memory has 128 lanes of 512 words. Warp v reaches lanes 32 (v % 4) and the 31 after.
using TensorAddress = std::uint32_t;  // | lane, 16 bits | column, 16 bits |
inline constexpr unsigned kTensorColumns = 512;

// For a whole warp. The address arrives at `result`.
TWOFOUR_DEVICE void allocate_tensor_memory(SharedAddress result) {
  asm volatile(
      "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;\n\t"
      "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::"r"(result),
      "r"(kTensorColumns)
      : "memory");
}

TWOFOUR_DEVICE void free_tensor_memory(TensorAddress start) {
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(start),
               "r"(kTensorColumns)
               : "memory");
}

// A barrier orders tensor memory only between these two.
TWOFOUR_DEVICE void before_barrier() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}
TWOFOUR_DEVICE void after_barrier() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

// Each thread of the warp moves neighbouring words of its own lane.
TWOFOUR_DEVICE void store_lane(TensorAddress to, const Word (&from)[8]) {
  asm volatile(
      "tcgen05.st.sync.aligned.32x32b.x8.b32 [%0], {%1, %2, %3, %4, %5, %6, %7, %8};\n\t"
      "tcgen05.wait::st.sync.aligned;" ::"r"(to),
      "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]), "r"(from[4]), "r"(from[5]),
      "r"(from[6]), "r"(from[7])
      : "memory");
}

template <int kCount>
TWOFOUR_DEVICE void load_lane(Word (&to)[kCount], TensorAddress from) {
  TWOFOUR_UNROLL
  for (int i = 0; i < kCount; i += 8) {
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
                 : "=r"(to[i]), "=r"(to[i + 1]), "=r"(to[i + 2]), "=r"(to[i + 3]), "=r"(to[i + 4]),
                   "=r"(to[i + 5]), "=r"(to[i + 6]), "=r"(to[i + 7])
                 : "r"(from + i)
                 : "memory");
  }
  asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
}

// Arrives once the products that this thread has issued are done.
TWOFOUR_DEVICE void arrive_after_products(SharedAddress barrier) {
  asm volatile(
      "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier)
      : "memory");
}

// sums [128, kCols] = weights [128, K] inputs [K, kCols], plus the sums if `adds`. Row m is lane m.
template <DType kWeights, DType kInputs, int kCols>
class TensorProduct {
  static constexpr bool kIsInteger = kWeights == DType::i8;
  static constexpr bool kIsHalf = kWeights == DType::f16 || kWeights == DType::bf16;

  static constexpr Word number_of(DType type) {
    return type == DType::bf16 || type == DType::e5m2 || type == DType::i8 ? 1 : 0;
  }

  // | 28-24 M / 16 | 22-17 N / 8 | 12-10 inputs | 9-7 weights | 5-4 sums | 3 saturate | 2 sparse |
  static constexpr Word kForm = 128U / 16 << 24U | kCols / 8U << 17U | number_of(kInputs) << 10U |
                                number_of(kWeights) << 7U |
                                (kIsInteger ? 2U << 4U | 8U : 1U << 4U) | 4U;

  static constexpr char kHalves[] = "f16";
  static constexpr char kIntegers[] = "i8";
  static constexpr char kBytes[] = "f8f6f4";
  static constexpr const char* kKind = kIsHalf ? kHalves : kIsInteger ? kIntegers : kBytes;

 public:
  // The low bit of the positions' column goes in the form.
  TWOFOUR_DEVICE static void issue(TensorAddress sums, std::uint64_t values, std::uint64_t inputs,
                                   TensorAddress positions, int column, bool adds) {
    constexpr std::uint64_t kVersion = std::uint64_t{1} << 46U;  // of a descriptor
    asm volatile(
        "{ .reg .pred adds; setp.ne.u32 adds, %5, 0;\n\t"
        "tcgen05.mma.sp.cta_group::1.kind::%6 [%0], %1, %2, [%3], %4, adds; }" ::"r"(sums),
        "l"(values | kVersion), "l"(inputs | kVersion), "r"(positions + column / 2 * 2),
        "r"(kForm | column % 2), "r"(Word{adds}), "C"(kKind)
        : "memory");
  }
};

}  // namespace twofour::cuda
