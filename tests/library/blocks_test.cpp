// BlockMatrix, against the formats' definitions. tests/hosts checks those against ggml itself.
#include <cmath>
#include <cstring>

#include "harness/each_isa.hpp"

namespace twofour::test {
namespace {

struct Kind {
  BlockFormat format;
  int bits;
  Index cols;
  Index bytes;
  int multiplier_bits;
  double held_bits;
};

constexpr std::array kKinds{Kind{BlockFormat::q8_0, 8, 32, 34, 0, 5.5},
                            Kind{BlockFormat::q4_0, 4, 32, 18, 0, 3.5},
                            Kind{BlockFormat::q6_k, 6, 256, 210, 8, 4.5625},
                            Kind{BlockFormat::q3_k, 3, 256, 110, 6, 3.0625}};

void put_code(BlockFormat format, std::uint8_t* block, Index k, int code) {
  if (format == BlockFormat::q8_0) block[2 + k] = code;
  if (format == BlockFormat::q4_0) block[2 + k % 16] |= (code + 8) << k / 16 * 4;
  if (format == BlockFormat::q6_k) {
    block[k / 128 * 64 + k % 64] |= (code + 32) % 16 << k % 128 / 64 * 4;
    block[128 + k / 128 * 32 + k % 32] |= (code + 32) / 16 << k % 128 / 32 * 2;
  }
  if (format == BlockFormat::q3_k) {
    block[32 + k / 128 * 32 + k % 32] |= (code + 4) % 4 << k % 128 / 32 * 2;
    block[k % 32] |= (code + 4) / 4 << k / 32;
  }
}

void put_multiplier(BlockFormat format, std::uint8_t* block, Index i, int multiplier) {
  if (format == BlockFormat::q6_k) block[192 + i] = multiplier;
  if (format == BlockFormat::q3_k) {
    block[96 + i % 8] |= (multiplier + 32) % 16 << i / 8 * 4;
    block[104 + i % 4] |= (multiplier + 32) / 16 << i / 4 * 2;
  }
}

// Half are at an end of the range, where a product could saturate.
int random_code(Random& random, int bits) {
  const int half = 1 << (bits - 1);
  if (random.one_in(2)) return random.one_in(2) ? -half : half - 1;
  return static_cast<int>(random.below(2 * half)) - half;
}

struct Blocks {
  Kind kind;
  Index rows;
  Index cols;
  std::vector<int> codes = std::vector<int>(rows * cols);
  std::vector<int> multipliers = std::vector<int>(rows * cols / 16, 1);
  std::vector<Bits> scales = std::vector<Bits>(rows * cols / kind.cols);

  Blocks& randomize(Random& random) {
    for (Index group = 0; group < std::ssize(codes); group += 4) {
      for (int kept = 0; kept < 2; ++kept)
        codes[group + random.below(4)] = random_code(random, kind.bits);
    }
    for (int& multiplier : multipliers) {
      do {
        multiplier = kind.multiplier_bits != 0 ? random_code(random, kind.multiplier_bits) : 1;
      } while (multiplier == 0);
    }
    for (Bits& scale : scales)  // some are subnormal
      scale =
          encode(DType::f16, std::ldexp(random.real(), -static_cast<int>(random.below(16)))) | 1U;
    return *this;
  }

  double value(Index at) const {
    return decode(DType::f16, scales[at / kind.cols]) * multipliers[at / 16] * codes[at];
  }

  std::vector<std::uint8_t> bytes() const {
    std::vector<std::uint8_t> all(scales.size() * kind.bytes);
    for (Index at = 0; at < std::ssize(codes); ++at) {
      std::uint8_t* block = &all[at / kind.cols * kind.bytes];
      std::memcpy(block + (kind.cols == 32 ? 0 : kind.bytes - 2), &scales[at / kind.cols], 2);
      put_code(kind.format, block, at % kind.cols, codes[at]);
      put_multiplier(kind.format, block, at % kind.cols / 16, multipliers[at / 16]);
    }
    return all;
  }

  std::optional<BlockMatrix> try_compress() const {
    return BlockMatrix::compress(kind.format, bytes().data(), rows, cols);
  }
  BlockMatrix compress() const {
    if (const auto matrix = try_compress()) return *matrix;
    throw std::logic_error("it is not 2:4");
  }
};

std::vector<std::uint8_t> bytes_in(const BlockMatrix& matrix, const Blocks& like) {
  std::vector<std::uint8_t> bytes(like.scales.size() * like.kind.bytes, 0xFF);
  matrix.decompress(bytes.data());
  return bytes;
}

// Whole steps of a power of two that differs from block to block, so rounding loses nothing.
Values exact_inputs(Random& random, Index count) {
  Values inputs(count);
  for (Index block = 0; block < count; block += 32) {
    const double step = random.one_in(9) ? 0 : std::ldexp(1, static_cast<int>(random.below(9)) - 8);
    for (Index k = 0; k < 32; ++k)
      inputs[block + k] = step * std::max(-127, random_code(random, 8));
    inputs[block + random.below(32)] = step * -127;
  }
  return inputs;
}

class BlockProducts : public EachIsa {
 protected:
  static Matrix multiply(const Blocks& weights, const Matrix& x, int threads = 1) {
    Matrix y(DType::f32, x.view().rows, weights.rows, {.gap = 3});
    matmul(x.view(), transposed(weights.compress()), y.view(), {},
           {.threads = threads, .isa = isa(), .quantize_inputs = true});
    EXPECT_TRUE(y.gaps_are_untouched());
    return y;
  }

  // Each input may be off by `steps` of its block's 127.
  static void expect_product(const Blocks& weights, const Matrix& x, double steps) {
    const Values inputs = x.values();
    const Values results = multiply(weights, x).values();
    const Index depth = weights.cols;
    Values values(weights.codes.size());
    for (Index at = 0; at < std::ssize(values); ++at) values[at] = weights.value(at);
    Values slack(inputs.size() / 32);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      slack[i / 32] = std::max(slack[i / 32], std::abs(inputs[i]) * steps / 127);
    for (Index at = 0; at < std::ssize(results); ++at) {
      double sum = 0;
      double bound = 0;
      for (Index k = 0, i = at / weights.rows * depth; k < depth; ++k, ++i) {
        const double weight = values[at % weights.rows * depth + k];
        sum += weight * inputs[i];
        bound += std::abs(weight) * (slack[i / 32] + std::abs(inputs[i]) * kRoundoff *
                                                         (4 + static_cast<double>(depth) / 32));
      }
      ASSERT_NEAR(results[at], sum, bound) << weights.kind.bits << " bits, result " << at;
    }
  }
};
TWOFOUR_ON_EACH_ISA(BlockProducts);

TEST_P(BlockProducts, AreExactButForTheRoundingOfFloatSums) {
  Random random(1);
  // Across a panel, a tile of panels, a tile of columns, and the depth of a call and of a packer.
  const std::array<Index, 3> sizes[] = {{1, 1, 256},  {83, 1, 512}, {17, 2, 256},
                                        {70, 5, 256}, {3, 67, 256}, {2, 64, 4352}};
  for (const Kind& kind : kKinds) {
    for (const auto& [rows, count, cols] : sizes) {
      const Index depth = cols + (kind.cols == 32 ? 32 : 0);
      expect_product(Blocks{kind, rows, depth}.randomize(random),
                     Matrix(DType::f32, count, depth).set(exact_inputs(random, count * depth)), 0);
    }
  }
}

TEST_P(BlockProducts, RoundInputsOfAnyTypeAndLayoutToTheNearestStep) {
  Random random(2);
  for (const Layout& layout : assorted_layouts()) {
    expect_product(Blocks{random.pick(kKinds), 5, 256}.randomize(random),
                   Matrix(random.pick(kComputeTypes), 3, 256, layout).randomize(random), 0.5001);
  }
}

TEST_P(BlockProducts, DependOnNeitherThreadsNorOtherVectors) {
  Random random(3);
  const Blocks weights = Blocks{kKinds[0], 200, 512}.randomize(random);
  const Matrix x = Matrix(DType::f32, 9, 512).randomize(random);
  std::vector<Bits> all = multiply(weights, x).bits();
  EXPECT_TRUE(multiply(weights, x, 3).bits() == all);
  Values first = x.values();
  first.resize(512);
  all.resize(200);
  EXPECT_TRUE(multiply(weights, Matrix(DType::f32, 1, 512).set(first)).bits() == all);
}

TEST_P(BlockProducts, AnInputThatIsNotFiniteSpoilsOnlyItsOwnVector) {
  Random random(4);
  const Blocks weights = Blocks{kKinds[1], 4, 64}.randomize(random);
  Values inputs(4 * 64, 1e-44);
  inputs[5] = kNan;
  inputs[64 + 40] = -kInfinity;
  inputs[128] = 1e30;
  const Values results = multiply(weights, Matrix(DType::f32, 4, 64).set(inputs)).values();
  for (Index i = 0; i < 16; ++i)
    EXPECT_TRUE(i < 8 ? std::isnan(results[i]) : std::isfinite(results[i])) << i;
}

TEST(BlockMatrix, HoldsTheFilesOwnBytesInFewerBits) {
  Random random(5);
  for (const Kind& kind : kKinds) {
    const Blocks blocks = Blocks{kind, 35, 512}.randomize(random);
    const BlockMatrix matrix = blocks.compress();
    EXPECT_TRUE(bytes_in(matrix, blocks) == blocks.bytes());
    EXPECT_EQ(8 * matrix.nbytes(), kind.held_bits * 35 * 512);
    EXPECT_EQ(BlockMatrix::compress(kind.format, nullptr, 0, 256).value_or(matrix).rows(), 0);
  }
}

TEST(BlockMatrix, OneDenseGroupRefusesItUnlessAFactorIsZero) {
  Random random(6);
  for (const Kind& kind : kKinds) {
    Blocks blocks = Blocks{kind, 20, 256}.randomize(random);
    std::fill(blocks.codes.end() - 3, blocks.codes.end(), -1);
    EXPECT_FALSE(blocks.try_compress());
    if (kind.multiplier_bits != 0) {
      blocks.multipliers.back() = 0;
    } else {
      blocks.scales.back() = encode(DType::f16, -0.0);
    }
    const BlockMatrix matrix = blocks.compress();
    std::fill(blocks.codes.end() - (kind.multiplier_bits != 0 ? 16 : 32), blocks.codes.end(), 0);
    EXPECT_TRUE(bytes_in(matrix, blocks) == blocks.bytes());
  }
}

TEST(BlockMatrix, RefusesWhatItCannotDo) {
  const auto message = [](const auto& call) -> std::string {
    try {
      call();
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  };
  Blocks blocks{kKinds[0], 32, 32};
  const Matrix x(DType::f32, 1, 32);
  const Matrix y(DType::f32, 1, 32);
  const std::string needs = "matmul: a BlockMatrix needs quantize_inputs, and its groups along K";
  EXPECT_EQ(message([&] { matmul(x.view(), transposed(blocks.compress()), y.view()); }), needs);
  EXPECT_EQ(message([&] {
              matmul(x.view(), blocks.compress(), y.view(), {}, {.quantize_inputs = true});
            }),
            needs);
  EXPECT_EQ(message([&] { BlockMatrix::compress(BlockFormat::q6_k, &blocks, 1, 32); }),
            "compress: 32 columns are not whole blocks of 256");
  EXPECT_EQ(message([&] { BlockMatrix::compress(BlockFormat::q8_0, nullptr, 1, 32); }),
            "compress: the blocks are null");
  blocks.scales[7] = encode(DType::f16, kInfinity);
  EXPECT_EQ(message([&] { blocks.compress(); }), "compress: a block's scale is not finite");
}

}  // namespace
}  // namespace twofour::test
