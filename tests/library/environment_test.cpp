// The library reads each variable once, so every case runs in a new process.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "harness/product.hpp"

namespace twofour::test {
namespace {

// Runs a product with only this variable set, and prints its plan or its refusal.
[[noreturn]] void report(const char* name, const char* value, const MatmulOptions& options,
                         Index n) {
  for (const char* other : {"TWOFOUR_ISA", "TWOFOUR_KERNEL", "TWOFOUR_NUM_THREADS",
                            "TWOFOUR_TUNING", "TWOFOUR_VERBOSE"}) {
    unsetenv(other);
  }
  setenv(name, value, 1);
  try {
    const Trial trial({.m = 512, .n = n, .k = 512});
    if (!trial.passes(options)) std::_Exit(1);
    std::fprintf(stderr, "plan: %s", to_string(trial.plan(options)).c_str());
  } catch (const Error& error) {
    std::fprintf(stderr, "error %d: %s", static_cast<int>(error.code()), error.what());
  }
  std::_Exit(0);
}

void expect_report(const char* name, const char* value, const std::string& pattern,
                   const MatmulOptions& options = {}, Index n = 1) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(report(name, value, options, n), testing::ExitedWithCode(0), pattern);
}

std::string best_isa() { return std::string(available_isas().front()); }

bool has_trio() { return best_isa().starts_with("avx512") || best_isa() == "amx"; }

std::string widest_kernel() {
#ifdef __x86_64__
  if (__builtin_cpu_is("intel") && has_trio()) return "trio";
#endif
  return "wide";
}

TEST(Environment, Isa) {
  EXPECT_EQ(available_isas().back(), "portable");
  expect_report("TWOFOUR_ISA", "", "^plan: cpu " + best_isa());
  expect_report("TWOFOUR_ISA", "portable", "^plan: cpu portable");
  expect_report("TWOFOUR_ISA", "mmx", "^error 2: TWOFOUR_ISA is 'mmx'; this CPU runs:.* portable$");
  expect_report("TWOFOUR_ISA", "mmx", "^plan: cpu portable", {.isa = "portable"});
}

TEST(Environment, Kernel) {
  expect_report("TWOFOUR_KERNEL", "", " narrow in f32, ");
  expect_report("TWOFOUR_KERNEL", "", " wide in f32, ", {}, 64);
  expect_report("TWOFOUR_KERNEL", "", " " + widest_kernel() + " in f32, ", {}, 128);
  expect_report("TWOFOUR_KERNEL", "wide", " wide in f32, ");
  expect_report("TWOFOUR_KERNEL", "wide", " narrow in f32, ", {.kernel = "narrow"});
  expect_report("TWOFOUR_KERNEL", "tall",
                "^error 1: TWOFOUR_KERNEL is 'tall', expected narrow, wide, trio, dense or tiles$");
}

TEST(Environment, Tuning) {
  const std::string on_intel = has_trio() ? " trio in " : " wide in ";
  expect_report("TWOFOUR_TUNING", "intel", on_intel, {}, 128);
  expect_report("TWOFOUR_TUNING", "generic", " wide in ", {}, 128);
  if (std::ranges::count(available_isas(), "avx2") != 0) {
    expect_report("TWOFOUR_TUNING", "zen1", " narrow in ", {.isa = "avx2"}, 4);
    expect_report("TWOFOUR_TUNING", "zen1", " wide in ", {.isa = "avx2"}, 5);
    expect_report("TWOFOUR_TUNING", "generic", " narrow in ", {.isa = "avx2"}, 5);
  }
  expect_report("TWOFOUR_TUNING", "fast",
                "^error 1: TWOFOUR_TUNING is 'fast', expected one of: generic intel zen1$");
}

TEST(Environment, Threads) {
  expect_report("TWOFOUR_NUM_THREADS", "1", ", 1 thread$", {}, 8);
  expect_report("TWOFOUR_NUM_THREADS", "3", ", 3 threads$", {}, 8);
  expect_report("TWOFOUR_NUM_THREADS", "3", ", 2 threads$", {.threads = 2}, 8);
  for (const std::string bad : {"0", "-1", "2x", "1025", "99999999999"}) {
    expect_report(
        "TWOFOUR_NUM_THREADS", bad.c_str(),
        "^error 1: TWOFOUR_NUM_THREADS is '" + bad + "', expected a number from 1 to 1024$");
  }
}

TEST(Environment, Verbose) {
  expect_report("TWOFOUR_VERBOSE", "0", "^plan: ");
  expect_report("TWOFOUR_VERBOSE", "1",
                "^twofour: f32 .512, 512. x 1: cpu portable narrow in f32, tile [0-9]+x1x[0-9]+, 1 "
                "thread\nplan: ",
                {.threads = 1, .isa = "portable"});
}

}  // namespace
}  // namespace twofour::test
