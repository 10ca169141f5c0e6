// What the kernels cost, by the emulator's counters. It prints the figures of
// docs/reference/cuda.md.
#include <twofour/emulator.h>

#include <cstdio>

#include "cutlass/kernels.hpp"
#include "layer.hpp"

namespace twofour::test {
namespace {

using emulator::Counters;
using enum DType;

double ratio(std::uint64_t count, std::uint64_t per) {
  return static_cast<double>(count) / static_cast<double>(per);
}

Counters counters_of(const Layer& layer, const cuda::MatmulOptions& options) {
  EXPECT_TRUE(layer.passes(options));
  return emulator::last_counters();
}

TEST(Wide, CostsNoMoreThanCutlass) {
  std::puts("| Kernel | K | Instructions | Bytes read | Sectors read | Bank conflicts |");
  for (const DType dtype : {f16, i8}) {
    for (const int k : {1024, 4096}) {
      const Counters ours =
          counters_of(Layer({256, 256, k, dtype, dtype}), {.kernel = "wide128", .splits = 1});
      (dtype == f16 ? run_cutlass_f16 : run_cutlass_i8)(256, 256, k);
      const Counters theirs = emulator::last_counters();
      for (const Counters* each : {&ours, &theirs}) {
        const std::uint64_t mmas = each->instructions.mma_sp;
        std::printf("| %s %s | %d | %.2f | %.1f | %.2f | %.3f |\n",
                    each == &ours ? "twofour" : "CUTLASS", dtype == f16 ? "f16" : "i8", k,
                    ratio(each->instructions.total, mmas), ratio(each->global.bytes_read, mmas),
                    ratio(each->global.sectors_read, mmas),
                    ratio(each->shared.bank_conflicts, mmas));
      }
      ASSERT_EQ(ours.instructions.mma_sp, theirs.instructions.mma_sp);
      EXPECT_LE(ours.instructions.total, theirs.instructions.total);
      EXPECT_LE(ours.global.bytes_read, theirs.global.bytes_read);
      EXPECT_EQ(ours.shared.bank_conflicts, 0U);
    }
  }
}

// Twice the depth adds only turns of the main loop. Instructions are those of all warps, for each
// product that a warp issues.
void compare_main_loops(std::string_view kernel, CutlassKernel* cutlass, DType dtype, int n) {
  constexpr int kRows = 256;
  struct Cost {
    std::uint64_t products;
    std::uint64_t instructions;
    std::uint64_t bytes;
  };
  const auto cost_of = [](const std::function<Counters(int)>& run) {
    const Counters shallow = run(1024);
    const Counters deep = run(2048);
    return Cost{deep.instructions.async_mma - shallow.instructions.async_mma,
                deep.instructions.total - shallow.instructions.total,
                deep.global.bytes_read - shallow.global.bytes_read};
  };
  const Cost ours = cost_of([&](int k) {
    return counters_of(Layer({kRows, n, k, dtype, dtype}), {.kernel = kernel, .splits = 1});
  });
  const Cost theirs = cost_of([&](int k) {
    const Managed a(dtype, kRows, k);
    const Managed b(dtype, n, k);
    const Managed d(i32, n, kRows);
    // Its compressor wants two non-zeros in each group.
    for (Index i = 0; std::byte& byte : a.bytes())
      byte = i++ / size_of(dtype) % 2 == 0 ? std::byte{1} : std::byte{0};
    cutlass({kRows, n, k, a.view.data, b.view.data, d.view.data});
    return emulator::last_counters();
  });
  std::printf("| %s | %s | %.2f | %.2f | %.0f | %.0f |\n", std::string(kernel).c_str(),
              std::string(name_of(dtype)).c_str(), ratio(ours.instructions, ours.products),
              ratio(theirs.instructions, theirs.products), ratio(ours.bytes, ours.products),
              ratio(theirs.bytes, theirs.products));
  ASSERT_EQ(ours.products, theirs.products);
  EXPECT_LE(ours.instructions, theirs.instructions);
  EXPECT_LE(ours.bytes, theirs.bytes);
}

TEST(Hopper, MainLoopCostsNoMoreThanCutlass) {
  compare_main_loops("hopper128x256", hopper_f16, f16, 256);
  compare_main_loops("hopper128x256", hopper_i8, i8, 256);
}

TEST(Blackwell, MainLoopCostsNoMoreThanCutlass) {
  compare_main_loops("blackwell128x192", blackwell_f16, f16, 192);
}

// Each block reads its own weights and all of the inputs, so anything read twice would show.
TEST(Narrow, ReadsTheWeightsOnceInWholeSectors) {
  constexpr Index kSize = 4096;
  std::puts("| N | Bytes of weights read | Of inputs | Sectors | Bank conflicts |");
  for (const Index n : {1, 16}) {
    const Layer layer({kSize, n, kSize});
    const cuda::Plan plan = layer.plan();
    ASSERT_EQ(plan.splits, 1);
    const Counters counters = counters_of(layer, {});
    const Index input_bytes = plan.blocks * n * kSize * 2;
    const Index weight_bytes = static_cast<Index>(counters.global.bytes_read) - input_bytes;
    std::printf("| %ld | %ld | %ld | %lu | %lu |\n", n, weight_bytes, input_bytes,
                counters.global.sectors_read, counters.shared.bank_conflicts);
    EXPECT_EQ(weight_bytes, layer.host_weights.nbytes());
    EXPECT_EQ(counters.global.sectors_read * 32, counters.global.bytes_read);
  }
}

// Twice the depth adds only turns of the main loop.
TEST(MainLoops, HaveNoBankConflicts) {
  for (LayerShape shape : {LayerShape{0, 0, 0},
                           {0, 0, 0, i8, i8},
                           {0, 0, 0, i8, f16, Quantization{8, 0}},
                           {0, 0, 0, i8, f16, Quantization{4, 128}}}) {
    for (const std::string_view kernel : {"narrow8", "narrow16", "narrow32", "wide64", "wide128"}) {
      const auto conflicts = [&](Index k) {
        std::tie(shape.m, shape.n, shape.k) = std::tuple(16, 8, k);
        return counters_of(Layer(shape), {.kernel = kernel, .splits = 1}).shared.bank_conflicts;
      };
      EXPECT_EQ(conflicts(1024), conflicts(512))
          << name_of(shape.weights) << " x " << name_of(shape.inputs) << ", " << kernel;
    }
  }
}

}  // namespace
}  // namespace twofour::test
