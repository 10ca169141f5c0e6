// What the planner chooses. Suites named On... are about one emulated device each.
#include "layer.hpp"

namespace twofour::test {
namespace {

// Planning reads no memory, so these matrices need none.
cuda::Plan plan_of(Index m, Index n, Index k, DType dtype = DType::f16,
                   const cuda::MatmulOptions& options = {}) {
  const auto at = [](std::uintptr_t terabytes) {
    return reinterpret_cast<void*>(terabytes << 40U);  // NOLINT(performance-no-int-to-ptr)
  };
  return cuda::plan_matmul(sparse_view(at(1), at(2), dtype, m, k), col_major(at(3), dtype, k, n),
                           col_major(at(4), DType::f32, m, n), {}, options);
}

TEST(Streaming, EverySmGetsABlockAndEnoughIsInFlight) {
  for (const auto [m, k] :
       {std::array<Index, 2>{4096, 4096}, {11008, 4096}, {4096, 11008}, {1024, 8192}}) {
    for (const Index n : {1, 16, 32}) {
      for (const DType dtype : {DType::f16, DType::i8}) {
        const cuda::Plan plan = plan_of(m, n, k, dtype);
        SCOPED_TRACE(to_string(plan));
        if (m == k && dtype == DType::f16) {
          std::cout << to_string(plan) << ": " << plan.bytes_in_flight << " bytes in flight, of "
                    << plan.bytes_needed << " needed\n";
        }
        EXPECT_LE(plan.tile_cols, 32);
        EXPECT_GE(plan.tile_cols, n);
        EXPECT_GE(plan.blocks, plan.multiprocessors);
        EXPECT_GE(plan.bytes_in_flight, plan.bytes_needed);
        EXPECT_FALSE(plan.copies_weights || plan.copies_inputs);
      }
    }
  }
}

TEST(OnA100, PlansArePrintable) {
  EXPECT_EQ(to_string(plan_of(4096, 1, 4096)),
            "cuda sm_80 narrow8 in f16, tile 16x8x256, 256 blocks on 108 SMs");
  EXPECT_EQ(to_string(plan_of(768, 16, 3072)),
            "cuda sm_80 narrow16 in f16, tile 32x16x256, K in 6 splits, 144 blocks on 108 SMs");
  EXPECT_EQ(to_string(plan_of(4096, 4096, 4096, DType::i8)),
            "cuda sm_80 wide128 in i8, tile 128x128x128, 1024 blocks on 108 SMs");
  EXPECT_EQ(to_string(plan_of(768, 512, 100)),
            "cuda sm_80 wide64 in f16, tile 64x64x64, 96 blocks on 108 SMs, copies the weights, "
            "copies the inputs");
  EXPECT_EQ(plan_of(4096, 4096, 4096).blocks_per_sm, 2);
  EXPECT_EQ(plan_of(4096, 1, 4096).workspace_bytes, 0);
}

TEST(OnA100, Fp8RunsWithoutTensorCores) {
  const Layer layer({20, 3, 70, DType::e4m3, DType::e5m2});
  EXPECT_EQ(layer.plan().kernel, "plain");
  EXPECT_TRUE(layer.passes());
}

TEST(OnH100, WideProductsTakeWgmmaWithoutBeingAsked) {
  EXPECT_EQ(to_string(plan_of(4096, 4096, 4096)),
            "cuda sm_90 hopper128x256 in f16, tile 128x256x256, 132 blocks on 132 SMs");
  EXPECT_EQ(plan_of(4096, 4096, 4096, DType::e4m3).kernel, "hopper256x128");
  for (const Index n : {33, 64, 256, 1024}) {
    const cuda::Plan plan = plan_of(4096, n, 4096);
    EXPECT_TRUE(plan.kernel.starts_with("hopper")) << to_string(plan);
    EXPECT_GE(2 * plan.blocks, plan.multiprocessors) << to_string(plan);
    EXPECT_EQ(plan.workspace_bytes, 0) << to_string(plan);
  }
}

// Their positions are not in whole 16 bytes.
TEST(OnH100, WeightsThatTheEngineCannotReachAreCopiedOnlyForManyInputs) {
  EXPECT_FALSE(plan_of(4096, 64, 4160).copies_weights);
  EXPECT_TRUE(plan_of(4096, 4096, 4160).kernel.starts_with("hopper"));
}

TEST(OnASlice, FewerSmsNeedFewerSplits) {
  const cuda::Plan plan = plan_of(768, 16, 3072);
  EXPECT_EQ(plan.multiprocessors, 14);
  EXPECT_LT(plan.splits, 6);
}

TEST(OnASlice, RunningOutOfMemoryIsAnErrorThatLeavesNoTrace) {
  const std::vector<std::uint16_t> zeros(2048 * 1024);
  const SparseMatrix large = compress(row_major(zeros.data(), DType::f16, 2048, 1024));
  EXPECT_EQ(refusal([&] { cuda::DeviceMatrix{large}; }),
            "6: CUDA failed to allocate 2359296 bytes: out of memory");

  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_TRUE(Layer({20, 3, 70}).passes());
}

TEST(OnTuring, EveryCallSaysThatItIsTooOld) {
  EXPECT_FALSE(cuda::is_available());
  const std::string words = refusal([] { plan_of(1, 1, 1); });
  EXPECT_TRUE(words.ends_with("has compute capability 7.5, but sparse tensor cores start at 8.0"))
      << words;
  EXPECT_EQ(refusal([] { cuda::is_sparse(MatrixView{}); }), words);
}

TEST(OnNoDevice, TheCpuStillWorks) {
  EXPECT_FALSE(cuda::is_available());
  const std::string words = refusal([] { plan_of(1, 1, 1); });
  EXPECT_TRUE(words.starts_with("8: there is no GPU with a driver for CUDA")) << words;
  const float three = 3;
  float nine = 0;
  const MatrixView lone = row_major(&three, DType::f32, 1, 1);
  matmul(compress(lone), lone, row_major(&nine, DType::f32, 1, 1));
  EXPECT_EQ(nine, 9);
}

TEST(Plans, RefuseWhatTheyCannotDo) {
  EXPECT_EQ(refusal([] { plan_of(1, 1, cuda::kMaxProductSize + 1); }),
            "5: matmul: a size is 268435457, but on a GPU the limit is 268435456");
  EXPECT_EQ(refusal([] { plan_of(1, 1, 1, DType::f16, {.splits = 65}); }),
            "1: matmul: 65 splits, expected 0 to 64");
  const bool is_hopper = plan_of(1, 1, 1).capability == 90;
  EXPECT_EQ(refusal([] { plan_of(1, 1, 1, DType::tf32, {.kernel = "wide64"}); }),
            std::string("1: matmul: there is no kernel 'wide64' for this product; choose from "
                        "narrow, wide, narrow32, wide128") +
                (is_hopper ? ", hopper128x256" : ""));
}

}  // namespace
}  // namespace twofour::test
