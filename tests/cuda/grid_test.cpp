// What the CPU's grid does not reach: each type of tensor core under random layouts and epilogues.
#include "harness/product.hpp"

namespace twofour::test {
namespace {

// Within one instruction, a sum of fp8 products may have only 14 bits.
Product with_exact_steps(Product product) {
  product.is_in_eighths = product.dense_type == DType::e4m3;
  return product;
}

std::vector<Product> tensor_core_kinds() {
  using enum DType;
  std::vector<Product> kinds;
  for (const auto [weights, inputs] : {std::array{f16, f16},
                                       {bf16, bf16},
                                       {i8, i8},
                                       {i8, u8},
                                       {i8, bf16},
                                       {e4m3, e4m3},
                                       {e5m2, e4m3}}) {
    kinds.push_back({.sparse_type = weights, .dense_type = inputs});
  }
  for (const Quantization quantization : {Quantization{8, 0}, {4, 32}, {4, 96}}) {
    for (const DType inputs : {f16, bf16}) {
      kinds.push_back({.sparse_type = i8, .dense_type = inputs, .quantization = quantization});
    }
  }
  kinds.push_back({.sparse_type = i8, .quantization = Quantization{}, .quantize_inputs = true});
  return kinds;
}

TEST(TensorCores, RandomProductsWithAnySplit) {
  Bits seed = 5000;
  for (const Product& kind : tensor_core_kinds()) {
    for (int round = 0; round < 12; ++round) {
      Product product = random_product(++seed);
      product.k *= 1 + round % 4;
      product.sparse_type = kind.sparse_type;
      product.dense_type = kind.dense_type;
      product.output_type = DType::f32;  // integer sums would overflow f16
      product.quantization = kind.quantization;
      product.quantize_inputs = kind.quantize_inputs;
      product.form.groups_across_k = false;
      product.form.is_view = product.form.is_view && !kind.quantization;
      const Trial trial(with_exact_steps(product));
      for (const std::string_view kernel : {"narrow", "wide"}) {
        const MatmulOptions options{.threads = 1 + round % 3, .kernel = kernel};
        ASSERT_TRUE(trial.passes(options));
        // Before sm_89, fp8 has no tensor cores.
        ASSERT_TRUE(trial.plan(options).kernel != "plain" || kind.dense_type == DType::e4m3);
      }
    }
  }
}

// For the kernels that a copy engine feeds.
void try_random_products(std::string_view family, std::initializer_list<std::string_view> kernels) {
  using enum DType;
  if (!Trial({.m = 256, .n = 256, .k = 256}).plan({}).kernel.starts_with(family))
    GTEST_SKIP() << "this GPU does not run the " << family << " kernels";
  Bits seed = 6000;
  for (const DType dtype : {f16, bf16, i8, e4m3}) {
    for (const std::string_view kernel : kernels) {
      for (int round = 0; round < 4; ++round) {
        Product product = random_product(++seed);
        product.sparse_type = product.dense_type = dtype;
        if (dtype == i8) product.output_type = f32;
        product.form.groups_across_k = false;
        const bool is_tall = dtype == e4m3 && kernel == "hopper128x256";
        ASSERT_TRUE(
            Trial(with_exact_steps(product))
                .passes({.threads = 1 + round % 2, .kernel = is_tall ? "hopper256x128" : kernel}));
      }
    }
  }
}

TEST(Hopper, RandomProducts) {
  try_random_products("hopper", {"hopper64x8", "hopper64x64", "hopper128x128", "hopper128x256"});
}

TEST(Blackwell, RandomProducts) {
  try_random_products("blackwell", {"blackwell128x64", "blackwell128x192"});
}

// Otherwise this whole program could be testing the CPU.
TEST(TensorCores, RunTheGrid) {
  const Plan plan = Trial({.m = 1, .n = 1, .k = 1}).plan({.kernel = "narrow8"});
  EXPECT_EQ(to_string(plan), "cuda cuda narrow8 in f16, tile 16x8x256, 1 thread");
}

}  // namespace
}  // namespace twofour::test
