#include <cmath>
#include <functional>

#include <gtest/gtest.h>

#include "harness/parts.hpp"
#include "twofour/twofour.h"

namespace twofour::test {
namespace {

struct Stored {
  explicit Stored(const SparseMatrix& q)
      : codes(DType::i8, q.rows(), q.cols()),
        scales(DType::f32, q.rows(), q.quantization().value_or(Quantization{}).groups(q.cols())),
        dense(DType::f32, q.rows(), q.cols()) {
    q.to_parts(codes.view());
    q.to_scales(scales.view());
    decompress(q, dense.view());
  }

  Parts codes;
  Matrix scales;
  Matrix dense;
};

SparseMatrix row_of(const Values& values) {
  return compress(Matrix(DType::f32, 1, std::ssize(values)).set(values).view());
}

TEST(Quantize, WorkedExamples) {
  const SparseMatrix eight = quantize(row_of({254, 0, 0, -5, 0, 7, 0, 0}));
  EXPECT_EQ(Stored(eight).codes.values.values(), (Values{127, -2, 4, 0}));
  EXPECT_EQ(Stored(eight).scales.values(), Values{2});
  EXPECT_EQ(eight.nbytes(), 4 + 1 + 4);

  // The extreme is -8 times a negative scale, so its opposite has to settle for 7.
  const SparseMatrix four = quantize(row_of({16, 0, 0, -5, 0, -15.5, 0, 0}), {4, 32});
  EXPECT_EQ(Stored(four).codes.values.values(), (Values{-8, 2, 7, 0}));
  EXPECT_EQ(Stored(four).dense.values(), (Values{16, 0, 0, -4, 0, -14, 0, 0}));
  EXPECT_EQ(four.nbytes(), 2 + 1 + 4);
}

TEST(Quantize, StaysWithinHalfAStepAndSurvivesItsParts) {
  Random random(7);
  for (int round = 0; round < 60; ++round) {
    const Quantization scheme =
        round % 2 == 0 ? Quantization{} : Quantization{4, 32 * (1 + random.below(10))};
    const Index rows = random.size(40);
    const Index cols = random.size(700);
    const Parts parts = Parts(random.pick(kComputeTypes), rows, cols).randomize(random);
    const SparseMatrix q = quantize(SparseMatrix::from_parts(parts.view()), scheme);
    const Stored stored(q);
    ASSERT_EQ(stored.codes.metadata.bits(), parts.metadata.bits());

    const Values weights = parts.to_dense();
    const Values rounded = stored.dense.values();
    const Values scales = stored.scales.values();
    for (Index i = 0; i < rows * cols; ++i) {
      const Index group = scheme.bits == 4 ? i % cols / scheme.group_size : 0;
      const double scale = scales[i / cols * scheme.groups(cols) + group];
      const bool is_clipped = scheme.bits == 4 && weights[i] / scale > 7.5;
      ASSERT_LE(std::abs(weights[i]),
                std::abs(scale) * (scheme.bits == 4 ? 8 : 127) * (1 + kRoundoff));
      ASSERT_NEAR(rounded[i], weights[i],
                  std::abs(scale) * (is_clipped ? 1 : 0.5) + std::abs(rounded[i]) * kRoundoff);
    }
    const SparseMatrix again =
        SparseMatrix::from_codes(stored.codes.view(), stored.scales.view(), scheme);
    ASSERT_EQ(Stored(again).dense.bits(), stored.dense.bits());
  }
}

TEST(Quantize, TheEndsOfTheRangeStayFinite) {
  for (const double weight : {0.0, 0x1p-149, -0x1.fffffep127, 0x1.fffffep127}) {
    for (const Quantization scheme : {Quantization{}, Quantization{4, 32}}) {
      const double back = Stored(quantize(row_of({weight}), scheme)).dense.values()[0];
      EXPECT_NEAR(back, weight, std::abs(weight) * 4 * kRoundoff + 0x1p-149);
    }
  }
}

TEST(Quantize, Refusals) {
  const auto message = [](const std::function<void()>& call) {
    try {
      call();
    } catch (const Error& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  const SparseMatrix plain = row_of({127, 0, 0, 1});
  const Stored stored(quantize(plain));
  EXPECT_EQ(message([&] { quantize(row_of({1, -kInfinity})); }),
            "quantize: row 0 has an infinite weight");
  EXPECT_EQ(message([&] { quantize(plain, {3, 0}); }), "quantize: bits is 3, expected 8 or 4");
  EXPECT_EQ(message([&] { quantize(plain, {4, 48}); }),
            "quantize: the group size is 48, expected a multiple of 32 up to 131072");
  EXPECT_EQ(message([&] { quantize(quantize(plain)); }),
            "quantize: the weights are integers already");
  EXPECT_EQ(message([&] { plain.to_scales(stored.scales.view()); }),
            "to_scales: the matrix is not quantized");
  EXPECT_EQ(message([&] {
              SparseMatrix::from_codes(stored.codes.view(), stored.scales.view(), {4, 32});
            }),
            "the code at row 0, column 0 does not fit 4 bits");
  EXPECT_EQ(message([&] {
              SparseMatrix::from_codes(stored.codes.view(), stored.scales.set({kNan}).view(), {});
            }),
            "scale 0 of row 0 is not finite");
}

TEST(Quantize, ThroughTheCAbi) {
  const float weights[4] = {-16, 0, 6, 0};
  const float inputs[4] = {127, 0, 1, 0};
  std::int8_t codes[4] = {};
  std::uint8_t metadata = 0;
  float scale = 0;
  float result = 0;
  const twofour_matrix w = twofour_row_major(weights, TWOFOUR_F32, 1, 4, 0);
  const twofour_matrix x = twofour_row_major(inputs, TWOFOUR_F32, 4, 1, 0);
  const twofour_matrix d = twofour_row_major(&result, TWOFOUR_F32, 1, 1, 0);
  const twofour_matrix scales = twofour_row_major(&scale, TWOFOUR_F32, 1, 1, 0);
  const twofour_parts parts = twofour_row_major_parts(codes, &metadata, TWOFOUR_I8, 1, 4);

  twofour_sparse* matrices[3] = {};
  EXPECT_EQ(twofour_compress(&w, &matrices[0]), TWOFOUR_OK);
  EXPECT_EQ(twofour_quantize(matrices[0], 4, 32, &matrices[1]), TWOFOUR_OK);
  EXPECT_EQ(twofour_sparse_to_parts(matrices[1], &parts), TWOFOUR_OK);
  EXPECT_EQ(twofour_sparse_to_scales(matrices[1], &scales), TWOFOUR_OK);
  EXPECT_EQ(twofour_sparse_from_codes(&parts, &scales, 4, 32, &matrices[2]), TWOFOUR_OK);
  int bits = 0;
  std::int64_t group_size = 0;
  EXPECT_EQ(twofour_sparse_quantization(matrices[2], &bits, &group_size), TWOFOUR_OK);
  EXPECT_EQ(bits, 4);
  EXPECT_EQ(group_size, 32);

  const twofour_operand a{nullptr, matrices[2], nullptr, 0, nullptr, 0, 0};
  const twofour_operand b{&x, nullptr, nullptr, 0, nullptr, 0, 0};
  twofour_options options = twofour_default_options();
  options.quantize_inputs = 1;
  EXPECT_EQ(twofour_matmul(&a, &b, &d, &options), TWOFOUR_OK);
  EXPECT_EQ(result, -16 * 127 + 6);
  for (twofour_sparse* matrix : matrices) twofour_sparse_free(matrix);
}

// Two batches of [0 3 0 -2 | 0 0 0 0], whose scales are 0.5 and 4.
TEST(Quantize, ViewsHoldCodesAsFilesDo) {
  const std::array<std::int8_t, 4> bytes{3, -2, 0, 0};
  const std::array<std::uint8_t, 2> nibbles{0xE3, 0};
  const std::uint8_t metadata = 0xED;
  const std::array scales{0.5F, 4.0F};
  const std::array<float, 5> x{1, 10, 100, 1000, 7};
  const auto multiply = [&](const QuantizedView& view, Index batches) {
    std::array<float, 2> y{};
    matmul(view, per_row(x.data(), DType::f32, 5), row_major(y.data(), DType::f32, 1, 1).batched(1),
           {}, {.batches = batches});
    return y;
  };
  QuantizedView view{sparse_view(bytes.data(), &metadata, DType::i8, 1, 5),
                     per_row(scales.data(), DType::f32, 1).batched(1),
                     {}};
  EXPECT_EQ(multiply(view, 2), (std::array{-985.0F, -7880.0F}));
  view.quantization = {4, 32};
  EXPECT_THROW(multiply(view, 2), Error);
  view.codes.values = row_major(nibbles.data(), DType::i4x2, 1, 2);
  EXPECT_EQ(multiply(view, 2), (std::array{-985.0F, -7880.0F}));
  EXPECT_EQ(multiply(view, 0), (std::array{0.0F, 0.0F}));
  view.scales.batch_stride = 0;
  EXPECT_EQ(multiply(view, 2), (std::array{-985.0F, -985.0F}));

  float y = 0;
  const twofour_parts parts{twofour_row_major(nibbles.data(), TWOFOUR_I4X2, 1, 2, 0),
                            twofour_row_major(&metadata, TWOFOUR_U8, 1, 1, 0), 5};
  const twofour_matrix scale = twofour_row_major(scales.data(), TWOFOUR_F32, 1, 1, 0);
  const twofour_matrix in = twofour_row_major(x.data(), TWOFOUR_F32, 5, 1, 0);
  const twofour_matrix out = twofour_row_major(&y, TWOFOUR_F32, 1, 1, 0);
  const twofour_operand a{nullptr, nullptr, &parts, 0, &scale, 4, 32};
  twofour_operand b{&in, nullptr, nullptr, 0, nullptr, 0, 0};
  EXPECT_EQ(twofour_matmul(&a, &b, &out, nullptr), TWOFOUR_OK);
  EXPECT_EQ(y, -985);
  b.scales = &scale;
  EXPECT_EQ(twofour_matmul(&a, &b, &out, nullptr), TWOFOUR_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace twofour::test
