// CUTLASS's kernels for sm_90a and sm_100a, which are known to be right on GPUs, against a plain
// loop. The data are small integers, so every sum is exact in any order.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <random>
#include <sstream>
#include <vector>

#include "base/type.hpp"
#include "cutlass/kernels.hpp"

namespace twofour::test {
namespace {

using emulator::Type;

struct Case {
  CutlassKernel* kernel;
  const char* input;
  const char* output;
  int m;
  int n;
  int k;
  bool a_is_turned = false;
  bool b_is_turned = false;
};

// `values` is [rows, cols].
std::vector<std::byte> encoded(const std::vector<int>& values, const char* name, std::size_t cols,
                               bool is_turned = false) {
  const Type type = *emulator::find_type(name);
  std::vector<std::byte> bytes(values.size() * type.bytes());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const emulator::Word bits = type.is_real() ? encode(*type.format, values[i]) : values[i];
    const std::size_t place = is_turned ? i % cols * (values.size() / cols) + i / cols : i;
    std::memcpy(&bytes[place * type.bytes()], &bits, type.bytes());
  }
  return bytes;
}

std::shared_ptr<void> upload(const std::vector<std::byte>& bytes) {
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, bytes.size()), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyDefault), cudaSuccess);
  return {memory, cudaFree};
}

// Each group has two non-zeros: for fewer, the compressor writes metadata that PTX does not allow.
testing::AssertionResult is_exact(const Case& given) {
  const auto [kernel, input, output, m, n, k, a_is_turned, b_is_turned] = given;
  std::mt19937 random(k);
  const auto small = [&] { return std::array{-2, -1, 1, 2}[random() % 4]; };
  std::vector<int> a(m * k);
  std::vector<int> b(n * k);
  std::ranges::generate(b, small);
  for (auto group = a.begin(); group != a.end(); group += 4) {
    std::generate_n(group, 2, small);
    std::shuffle(group, group + 4, random);
  }
  std::vector<int> d(n * m);
  for (int i = 0; i < n * m; ++i) {
    for (int j = 0; j < k; ++j) d[i] += a[i % m * k + j] * b[i / m * k + j];
  }

  const std::vector<std::byte> expected = encoded(d, output, m);
  std::vector<std::byte> result(expected.size(), std::byte{0xFF});
  const auto out = upload(result);
  kernel({m, n, k, upload(encoded(a, input, k, a_is_turned)).get(),
          upload(encoded(b, input, k, b_is_turned)).get(), out.get()});
  EXPECT_EQ(cudaMemcpy(result.data(), out.get(), result.size(), cudaMemcpyDefault), cudaSuccess);
  const auto wrong = std::ranges::mismatch(result, expected).in1;
  return testing::AssertionResult(wrong == result.end())
         << "byte " << wrong - result.begin() << " is the first that is wrong";
}

// On two SMs each has several tiles for a block, ragged columns, and more steps of K than stages.
TEST(Hopper, F16) { EXPECT_TRUE(is_exact({hopper_f16, "f16", "f16", 256, 264, 512})); }
TEST(Hopper, Bf16) { EXPECT_TRUE(is_exact({hopper_bf16, "bf16", "f32", 192, 120, 1280})); }
TEST(Hopper, S8) { EXPECT_TRUE(is_exact({hopper_i8, "s8", "s32", 256, 264, 768})); }
TEST(Hopper, E4m3) { EXPECT_TRUE(is_exact({hopper_e4m3, "e4m3", "f32", 256, 136, 1024})); }

TEST(Hopper, DenseAndTransposedInSharedMemory) {
  EXPECT_TRUE(is_exact({hopper_dense_f16, "f16", "f32", 136, 72, 712, true, true}));
}

TEST(Hopper, DenseFromRegisters) {
  EXPECT_TRUE(is_exact({hopper_dense_tf32, "tf32", "f32", 136, 72, 328, true}));
}

// CUTLASS does two things that PTX leaves open. It copies new metadata over what its last products
// may still be reading, and its blocks exit before their stores have been read. So these tests go
// on after a race, and there may be no third kind.
void expect_exact_with_known_races(const Case& given) {
  testing::internal::CaptureStderr();
  EXPECT_TRUE(is_exact(given));
  std::istringstream report(testing::internal::GetCapturedStderr());
  int races = 0;
  for (std::string line; std::getline(report, line);) {
    if (!line.starts_with("  line ")) continue;
    ++races;
    EXPECT_TRUE(line.ends_with(": ret;") || line.find(": tcgen05.cp") != std::string::npos) << line;
  }
  EXPECT_GT(races, 0);
}

TEST(Blackwell, F16) {
  expect_exact_with_known_races({blackwell_f16, "f16", "f16", 256, 392, 768});
}
TEST(Blackwell, S8) { expect_exact_with_known_races({blackwell_i8, "s8", "s32", 256, 264, 1280}); }

}  // namespace
}  // namespace twofour::test
