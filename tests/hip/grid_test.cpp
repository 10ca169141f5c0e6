// What the CPU's grid does not reach: each type of Matrix Core under random layouts and epilogues.
#include "harness/product.hpp"

namespace twofour::test {
namespace {

using enum DType;

void try_random_products(const Product& kind, bool has_matrix_cores) {
  static Bits seed = 7000;
  for (int round = 0; round < (has_matrix_cores ? 12 : 3); ++round) {
    Product product = random_product(++seed);
    product.k *= 1 + round % 4;
    product.sparse_type = kind.sparse_type;
    product.dense_type = kind.dense_type;
    product.output_type = f32;  // integer sums would overflow f16
    product.quantization = kind.quantization;
    product.quantize_inputs = kind.quantize_inputs;
    product.form.groups_across_k = false;
    product.form.is_view = product.form.is_view && !kind.quantization;
    const Trial trial(product);
    for (const std::string_view kernel : {"narrow", "wide"}) {
      const MatmulOptions options{.threads = 1 + round % 3, .kernel = kernel};
      ASSERT_TRUE(trial.passes(options));
      ASSERT_EQ(trial.plan(options).kernel != "plain", has_matrix_cores);
    }
  }
}

TEST(MatrixCores, RandomProductsWithAnySplit) {
  for (const auto [weights, inputs] : {std::array{f16, f16},
                                       {bf16, bf16},
                                       {i8, i8},
                                       {e4m3_fnuz, e4m3_fnuz},
                                       {e5m2_fnuz, e4m3_fnuz}})
    try_random_products({.sparse_type = weights, .dense_type = inputs}, true);
  try_random_products({.sparse_type = i8, .quantization = Quantization{}, .quantize_inputs = true},
                      true);
}

// Above all, the other kind of fp8 must never reach them.
TEST(MatrixCores, TakeNoOtherTypes) {
  for (const auto [weights, inputs] : {std::array{e4m3, e4m3},
                                       {e5m2, e5m2},
                                       {e4m3, e4m3_fnuz},
                                       {e5m2_fnuz, e5m2},
                                       {i8, u8},
                                       {i8, bf16}})
    try_random_products({.sparse_type = weights, .dense_type = inputs}, false);
  for (const Quantization quantization : {Quantization{8, 0}, {4, 32}})
    try_random_products({.sparse_type = i8, .dense_type = f16, .quantization = quantization},
                        false);
}

// Otherwise this whole program could be testing the CPU.
TEST(MatrixCores, RunTheGrid) {
  const Plan plan = Trial({.m = 1, .n = 1, .k = 1}).plan({.kernel = "wide64"});
  EXPECT_TRUE(to_string(plan).ends_with("wide64 in f16, tile 128x64x64, 1 thread"))
      << to_string(plan);
}

}  // namespace
}  // namespace twofour::test
