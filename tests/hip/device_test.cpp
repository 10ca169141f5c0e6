// What is the HIP back end's own. Suites named On... are about one emulated device each.
#include <cmath>
#include <cstring>

#include "layer.hpp"

namespace twofour::test {
namespace {

using enum DType;

// A weight of each bit pattern times an input of 1, against the CPU's reading of both.
TEST(Fp8, EachKindIsReadAsItself) {
  for (const DType dtype : {e4m3_fnuz, e5m2_fnuz, e4m3, e5m2}) {
    const bool is_fnuz = dtype == e4m3_fnuz || dtype == e5m2_fnuz;
    std::vector<std::uint8_t> bytes;
    for (unsigned code = 0; code < 256; ++code) {
      if (std::isfinite(decode(dtype, code))) bytes.push_back(code);
    }
    const Index rows = std::ssize(bytes);
    const hip::DeviceMatrix weights(compress(row_major(bytes.data(), dtype, rows, 1)));
    const Managed one(dtype, 1, 1);
    const Managed out(f32, rows, 1);
    one.bytes()[0] = static_cast<std::byte>(encode(dtype, 1));
    for (const std::string_view kernel : {"narrow", "wide"}) {
      out.poison();
      const hip::MatmulOptions options{.kernel = kernel};
      EXPECT_EQ(hip::plan_matmul(weights, one.view, out.view, {}, options).kernel != "plain",
                is_fnuz);
      hip::matmul(weights, one.view, out.view, {}, options);
      out.copy();
      for (Index row = 0; row < rows; ++row)
        ASSERT_EQ(static_cast<float*>(out.view.data)[row], decode(dtype, bytes[row]))
            << name_of(dtype);
    }
  }
}

TEST(Pairs, OfEitherSignTakeThePlainKernel) {
  for (const DType weights : {i4x2, u4x2}) {
    for (const DType inputs : {i4x2, u4x2}) {
      const Layer layer({70, 35, 101, weights, inputs});
      EXPECT_EQ(layer.plan().kernel, "plain");
      EXPECT_TRUE(layer.passes());
    }
  }
}

// Their numbers are dealt out again for eight chiplets, and each must still come up once.
TEST(WideTiles, OfAnyCountAreAllDone) {
  for (const Index across : {1, 3, 4, 7})
    EXPECT_TRUE(
        Layer({130, 64 * across, 130}).passes({.kernel = "wide64", .splits = across == 3 ? 3 : 1}));
}

TEST(ZeroNan, LeavesAllElse) {
  const std::array<std::uint16_t, 5> given{0x7C00, 0x7C01, 0x8000, 0xFFFF, 0x3C00};
  const Managed in(f16, 1, 5);
  const Managed out(f16, 1, 5);
  std::memcpy(in.view.data, given.data(), sizeof given);
  hip::zero_nan(in.view, out.view);
  std::array<std::uint16_t, 5> result{};
  std::memcpy(result.data(), out.copy().data(), sizeof result);
  EXPECT_EQ(result, (std::array<std::uint16_t, 5>{0x7C00, 0, 0x8000, 0, 0x3C00}));
  EXPECT_NE(refusal([&] { hip::zero_nan(in.view, Managed(f16, 1, 4).view); }), "");
}

TEST(L2, IsNotSetAside) {
  EXPECT_EQ(hip::set_aside_l2(1 << 20), 0);
  EXPECT_EQ(refusal([] { Layer({20, 3, 70}).run({.pin_weights = true}); }),
            "1: matmul: pin_weights needs part of L2; call set_aside_l2 first");
}

// Planning reads no memory, so these matrices need none.
std::string plan_of(Index m, Index n, Index k, DType dtype = f16) {
  const auto at = [](std::uintptr_t terabytes) {
    return reinterpret_cast<void*>(terabytes << 40U);  // NOLINT(performance-no-int-to-ptr)
  };
  return to_string(hip::plan_matmul(sparse_view(at(1), at(2), dtype, m, k),
                                    col_major(at(3), dtype, k, n), col_major(at(4), f32, m, n)));
}

TEST(OnMi300x, PlansArePrintable) {
  EXPECT_EQ(plan_of(4096, 1, 4096),
            "hip gfx942 narrow8 in f16, tile 16x8x256, K in 2 splits, 512 blocks on 304 CUs");
  EXPECT_EQ(plan_of(8192, 8192, 4096, e4m3_fnuz),
            "hip gfx942 wide128 in e4m3_fnuz, tile 128x128x128, 4096 blocks on 304 CUs");
  EXPECT_EQ(plan_of(4096, 512, 4096),
            "hip gfx942 wide64 in f16, tile 128x64x64, 256 blocks on 304 CUs");
}

TEST(OnLittleMemory, RunningOutIsAnErrorThatLeavesNoTrace) {
  const std::vector<std::uint16_t> zeros(2048 * 1024);
  const SparseMatrix large = compress(row_major(zeros.data(), f16, 2048, 1024));
  EXPECT_EQ(refusal([&] { hip::DeviceMatrix{large}; }),
            "6: HIP failed to allocate 2359296 bytes: out of memory");
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  EXPECT_TRUE(Layer({20, 3, 70}).passes());
}

TEST(OnAnotherGpu, EveryCallSaysThatItHasNoKernels) {
  EXPECT_FALSE(hip::is_available());
  const std::string words = refusal([] { plan_of(1, 1, 1); });
  EXPECT_TRUE(
      words.ends_with("is a gfx90x, but twofour has kernels only for gfx942 (MI300 and MI325)"))
      << words;
  EXPECT_EQ(refusal([] { hip::is_sparse(MatrixView{}); }), words);
}

// Here the small matrix instruction for floats does nothing.
TEST(OnAFaultyGpu, AKernelThatFailsItsCheckIsNotUsed) {
  const Layer layer({20, 3, 70});
  testing::internal::CaptureStderr();
  EXPECT_TRUE(layer.passes());
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_NE(said.find("the kernel narrow8 for f16 x f16 gives wrong results"), std::string::npos)
      << said;
  EXPECT_TRUE(layer.plan().kernel.starts_with("wide"));
  EXPECT_EQ(Layer({20, 3, 70, i8, i8}).plan().kernel, "narrow8");
}

}  // namespace
}  // namespace twofour::test
