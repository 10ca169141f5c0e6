// What only the kernels that a copy engine feeds have: blocks that take tile after tile, clusters,
// a ring of any length, and outputs that leave by the engine.
#include <bit>

#include "layer.hpp"

namespace twofour::test {
namespace {

using enum DType;

struct Family {
  int capability;
  std::string_view kernel;
  DType dtype;
};

class Mapped : public testing::TestWithParam<Family> {
 protected:
  void SetUp() override {
    const Layer probe = layer({1, 1, 1});
    if (probe.plan().capability != GetParam().capability)
      GTEST_SKIP() << "this kernel is for sm_" << GetParam().capability;
    tile = probe.plan(options());
  }

  static Layer layer(LayerShape shape) {
    shape.weights = shape.inputs = GetParam().dtype;
    return Layer(shape);
  }

  static cuda::MatmulOptions options(int splits = 1, int stages = 0) {
    return {.kernel = GetParam().kernel, .splits = splits, .stages = stages};
  }

  cuda::Plan tile;
};

std::string name_of_family(const testing::TestParamInfo<Family>& test) {
  return std::string(name_of(test.param.dtype)) + "_" + std::string(test.param.kernel);
}

INSTANTIATE_TEST_SUITE_P(Hopper, Mapped,
                         testing::Values(Family{90, "hopper64x16", f16},
                                         Family{90, "hopper128x128", i8},
                                         Family{90, "hopper128x256", bf16},
                                         Family{90, "hopper128x256", i8},
                                         Family{90, "hopper256x128", e4m3}),
                         name_of_family);
INSTANTIATE_TEST_SUITE_P(Blackwell, Mapped,
                         testing::Values(Family{100, "blackwell128x64", i8},
                                         Family{100, "blackwell128x192", f16}),
                         name_of_family);

// An odd number of tiles down leaves half of some clusters below the matrix.
TEST_P(Mapped, EverySmGetsSeveralTiles) {
  const Index across = 2 * tile.multiprocessors / 3 + 1;
  const Layer large =
      layer({3 * tile.tile_rows - 8, across * tile.tile_cols - 3, tile.tile_depth + 64});
  EXPECT_TRUE(large.passes(options()));
}

TEST_P(Mapped, OutputsOfEachTypeWithAndWithoutBias) {
  for (const DType output : {f16, bf16, f32}) {
    for (const bool has_bias : {false, true}) {
      // Rows of 76 halves are not whole 16 bytes, which the engine needs.
      for (const Index m : {72, 76}) {
        EXPECT_TRUE(layer({.m = m, .n = 41, .k = 64, .output = output, .has_bias = has_bias})
                        .passes(options()))
            << name_of(output) << (has_bias ? " with bias" : "");
      }
    }
  }
}

TEST_P(Mapped, SplitsInAClusterOrThroughTheWorkspace) {
  const Layer deep = layer({.m = 40, .n = 7, .k = 9 * tile.tile_depth, .has_bias = true});
  for (const int splits : {3, 5, 9}) {
    EXPECT_EQ(deep.plan(options(splits)).splits, splits);
    EXPECT_TRUE(deep.passes(options(splits)));
  }
}

TEST_P(Mapped, RingsOfAnyLength) {
  const Layer deep = layer({24, 5, 5 * tile.tile_depth});
  for (const int stages : {1, 3, 99}) EXPECT_TRUE(deep.passes(options(1, stages)));
  EXPECT_LT(deep.plan(options(1, 1)).stages, deep.plan(options(1, 99)).stages);
}

// A kernel may start while the one before it runs, and must neither read nor write too early.
TEST_P(Mapped, EachCallSeesTheOneBefore) {
  const Layer slow = layer({64, 8, 16 * tile.tile_depth});
  const Layer quick = layer({64, 8, 64});
  const Managed sum(slow.out.view.dtype, 8, 64);
  const auto in_turn = [&](const auto& multiply) {
    multiply(slow, slow.out.view, Epilogue{});
    multiply(quick, sum.view, Epilogue{.beta = 1, .c = slow.out.view});
    multiply(quick, slow.out.view, Epilogue{});
  };
  in_turn([](const Layer& each, const MutableMatrixView& out, const Epilogue& epilogue) {
    matmul(each.inputs.view, transposed(each.host_weights), out, epilogue);
  });
  const std::vector<std::byte> wanted = sum.copy();
  sum.poison();
  in_turn([](const Layer& each, const MutableMatrixView& out, const Epilogue& epilogue) {
    cuda::matmul(each.inputs.view, transposed(each.weights), out, epilogue, options());
  });
  EXPECT_EQ(sum.copy(), wanted);
  EXPECT_EQ(slow.out.copy(), quick.expected);
}

// Tensor cores would cut off the bits that tf32 lacks.
TEST(Hopper, RoundsTf32AsTheCpuDoes) {
  Layer layer({64, 16, 4, tf32, tf32});
  if (layer.plan().capability != 90) GTEST_SKIP() << "this kernel is for sm_90";
  auto* inputs = static_cast<float*>(layer.inputs.view.data);
  for (std::uint32_t i = 0; i < 64; ++i) inputs[i] = std::bit_cast<float>(0x3F800000U + i * 0x800U);
  matmul(layer.inputs.view, transposed(layer.host_weights), layer.out.view);
  layer.expected = layer.out.copy();
  layer.out.poison();
  EXPECT_TRUE(layer.passes({.kernel = "hopper128x256"}));
}

// Some tensor cores keep 13 bits below the first of a sum of fp8 products. These sums need 15.
TEST(LongSums, OfFp8KeepEveryBit) {
  const Layer layer(
      {.m = 8, .n = 2, .k = 8192, .weights = e4m3, .inputs = e4m3, .is_positive = true});
  if (layer.plan().capability < 89) GTEST_SKIP() << "fp8 tensor cores start at sm_89";
  for (const std::string_view kernel : {"narrow", "wide", "narrow8", "wide128"})
    EXPECT_TRUE(layer.passes({.kernel = kernel, .splits = 1}));
}

}  // namespace
}  // namespace twofour::test
