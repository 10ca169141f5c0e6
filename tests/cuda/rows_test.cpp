// Every row of the kernel table, across each edge of its tile and each state of its ring.
#include "layer.hpp"

namespace twofour::test {
namespace {

using enum DType;

struct Row {
  LayerShape types;
  std::string_view kernel;
  int capability = 0;  // the only one that has it
};

std::vector<Row> every_row() {
  std::vector<Row> rows;
  const auto add = [&](DType weights, DType inputs, bool every_tile,
                       std::optional<Quantization> quantization = {}) {
    for (const std::string_view kernel : {"narrow8", "narrow16", "narrow32", "wide64", "wide128"}) {
      if (every_tile || kernel == "narrow32" || kernel == "wide128")
        rows.push_back({{0, 0, 0, weights, inputs, quantization}, kernel});
    }
  };
  for (const DType dtype : {f16, bf16, i8, e4m3}) add(dtype, dtype, true);
  for (const DType inputs : {f16, bf16}) {
    add(i8, inputs, true, Quantization{8, 0});
    add(i8, inputs, true, Quantization{4, inputs == f16 ? 96 : 32});
  }
  for (const auto [weights, inputs] : {std::array{tf32, tf32},
                                       {i8, u8},
                                       {e4m3, e5m2},
                                       {e5m2, e4m3},
                                       {e5m2, e5m2},
                                       {i4x2, i4x2},
                                       {i4x2, u4x2},
                                       {u4x2, i4x2},
                                       {u4x2, u4x2}}) {
    add(weights, inputs, false);
  }
  return rows;
}

std::vector<Row> rows_of(int capability, std::span<const std::string_view> kernels,
                         std::initializer_list<std::array<DType, 2>> types) {
  std::vector<Row> rows;
  for (const auto [weights, inputs] : types) {
    for (const std::string_view kernel : kernels)
      rows.push_back({{0, 0, 0, weights, inputs}, kernel, capability});
  }
  return rows;
}

std::vector<Row> hopper_rows() {
  using Names = std::vector<std::string_view>;
  std::vector<Row> rows =
      rows_of(90, Names{"hopper64x8", "hopper64x16", "hopper64x32", "hopper64x64", "hopper128x128"},
              {{f16, f16}, {bf16, bf16}, {i8, i8}, {e4m3, e4m3}});
  for (const std::vector<Row>& more :
       {rows_of(90, Names{"hopper128x256"},
                {{f16, f16}, {bf16, bf16}, {tf32, tf32}, {i8, i8}, {i8, u8}}),
        rows_of(90, Names{"hopper256x128"},
                {{e4m3, e4m3}, {e4m3, e5m2}, {e5m2, e4m3}, {e5m2, e5m2}})}) {
    rows.insert(rows.end(), more.begin(), more.end());
  }
  return rows;
}

std::vector<Row> blackwell_rows() {
  using Names = std::vector<std::string_view>;
  std::vector<Row> rows = rows_of(100, Names{"blackwell128x64", "blackwell128x192"},
                                  {{f16, f16}, {bf16, bf16}, {i8, i8}, {e4m3, e4m3}});
  const std::vector<Row> rare =
      rows_of(100, Names{"blackwell128x192"}, {{i8, u8}, {e4m3, e5m2}, {e5m2, e4m3}, {e5m2, e5m2}});
  rows.insert(rows.end(), rare.begin(), rare.end());
  return rows;
}

// For tests/hip, which runs this file too.
std::vector<Row> cdna3_rows() {
  using Names = std::vector<std::string_view>;
  std::vector<Row> rows =
      rows_of(942, Names{"narrow8", "narrow16", "narrow32", "wide64", "wide128"},
              {{f16, f16}, {bf16, bf16}, {i8, i8}, {e4m3_fnuz, e4m3_fnuz}});
  const std::vector<Row> rare =
      rows_of(942, Names{"narrow32", "wide128"},
              {{e4m3_fnuz, e5m2_fnuz}, {e5m2_fnuz, e4m3_fnuz}, {e5m2_fnuz, e5m2_fnuz}});
  rows.insert(rows.end(), rare.begin(), rare.end());
  return rows;
}

class Rows : public testing::TestWithParam<Row> {
 protected:
  void SetUp() override {
    const Layer probe = layer(1, 1, 1);
    const DType weights = GetParam().types.weights;
    if ((weights == e4m3 || weights == e5m2) && probe.plan().capability < 89) {
      GTEST_SKIP() << "fp8 tensor cores start at sm_89";
    }
    if (const int only = GetParam().capability; only != 0 && probe.plan().capability != only) {
      GTEST_SKIP() << "this kernel is for sm_" << only;
    }
    tile = probe.plan({.kernel = GetParam().kernel});
    ASSERT_EQ(tile.kernel, GetParam().kernel);
  }

  static Layer layer(Index m, Index n, Index k, Index alignment = 16) {
    LayerShape shape = GetParam().types;
    std::tie(shape.m, shape.n, shape.k, shape.alignment) = std::tuple(m, n, k, alignment);
    return Layer(shape);
  }

  static cuda::MatmulOptions with_splits(int splits) {
    return {.kernel = GetParam().kernel, .splits = splits};
  }

  cuda::Plan tile;
};

std::string name_of_row(const testing::TestParamInfo<Row>& test) {
  const auto& [types, kernel, capability] = test.param;
  const std::string weights = types.quantization ? "q" + std::to_string(types.quantization->bits)
                                                 : std::string(name_of(types.weights));
  return weights + "_" + std::string(name_of(types.inputs)) + "_" + std::string(kernel);
}

INSTANTIATE_TEST_SUITE_P(, Rows, testing::ValuesIn(every_row()), name_of_row);
INSTANTIATE_TEST_SUITE_P(Hopper, Rows, testing::ValuesIn(hopper_rows()), name_of_row);
INSTANTIATE_TEST_SUITE_P(Blackwell, Rows, testing::ValuesIn(blackwell_rows()), name_of_row);
INSTANTIATE_TEST_SUITE_P(Cdna3, Rows, testing::ValuesIn(cdna3_rows()), name_of_row);

TEST_P(Rows, WholeAndRaggedTiles) {
  const Layer whole = layer(tile.tile_rows, tile.tile_cols, tile.tile_depth);
  // For a copy engine, tf32 is rounded in a copy.
  if (GetParam().capability == 0 || GetParam().types.weights != tf32) {
    EXPECT_EQ(whole.plan(with_splits(1)).workspace_bytes, 0);
  }
  EXPECT_TRUE(whole.passes(with_splits(1)));
  EXPECT_TRUE(
      layer(tile.tile_rows + 1, tile.tile_cols + 1, tile.tile_depth + 1).passes(with_splits(1)));
  EXPECT_TRUE(
      layer(tile.tile_rows - 1, tile.tile_cols - 1, tile.tile_depth - 1, 1).passes(with_splits(1)));
}

TEST_P(Rows, ShorterAndLongerThanTheRing) {
  for (const Index k : {0, 5, 2 * tile.tile_depth - 36})
    EXPECT_TRUE(layer(3, 2, k).passes(with_splits(1)));
  const Layer deep = layer(19, 3, (tile.stages + 2) * tile.tile_depth - 11);
  for (const int splits : {1, 2}) {
    EXPECT_EQ(deep.plan(with_splits(splits)).splits, splits);
    EXPECT_TRUE(deep.passes(with_splits(splits)));
  }
}

TEST(Tiles, FillMoreThanOneBand) {
  EXPECT_TRUE(Layer({11 * 16 - 3, 3 * 8, 40}).passes({.kernel = "narrow8"}));
  EXPECT_TRUE(Layer({17 * 64, 65, 8}).passes({.kernel = "wide64"}));
}

}  // namespace
}  // namespace twofour::test
