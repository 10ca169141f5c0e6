// CUTLASS's kernels, as an oracle for the emulator and a yardstick for our own. Each takes nvcc up
// to a minute, so they stand apart from the tests.
#pragma once

namespace twofour::test {

// D [m, n] = A [m, k] B [k, n], in device memory. A is dense and row-major, and CUTLASS's own
// kernel compresses it. B and D are column-major.
struct CutlassOperands {
  int m;
  int n;
  int k;
  const void* a;
  const void* b;
  void* d;
};

// Each throws if CUTLASS refuses.
using CutlassKernel = void(const CutlassOperands&);

// sm_80, with tiles of 128 x 128. They multiply zeros, and take only the sizes.
void run_cutlass_f16(int m, int n, int k);
void run_cutlass_i8(int m, int n, int k);

// clang-format off
// sm_90a                                  Tile        Cluster  D
CutlassKernel hopper_f16;               // 128 x 256   2 x 1    f16
CutlassKernel hopper_bf16;              //  64 x  64   1 x 2    f32, with warpgroups that take turns
CutlassKernel hopper_i8;                // 128 x 256   2 x 1    i32
CutlassKernel hopper_e4m3;              // 128 x 128            f32
CutlassKernel hopper_dense_f16;         // 128 x  64            f32. A and B are the other way round
CutlassKernel hopper_dense_tf32;        // 128 x  64            f32. A is, and comes in registers

// sm_100a
CutlassKernel blackwell_f16;            // 128 x 192            f16
CutlassKernel blackwell_i8;             // 128 x 128            i32
// clang-format on

}  // namespace twofour::test
