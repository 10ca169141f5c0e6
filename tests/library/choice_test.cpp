// How the planner picks a row, on tables such as a new instruction set would bring.
#include <gtest/gtest.h>

#include "cpu/plan.hpp"
#include "twofour/error.hpp"

namespace twofour::cpu {
namespace {

Kernel row(std::string_view name, int from_columns, bool Tuning::* needs = nullptr) {
  return {.name = name,
          .weights = {DType::f32},
          .widths = {},
          .from_columns = from_columns,
          .needs = needs};
}

// Neither table is in the order of its widths.
const Kernel kBaseRows[] = {row("wide", 10), row("trio", 20, &Tuning::is_short_of_loads),
                            row("narrow", 0), row("narrow", 0, &Tuning::has_slow_float_permutes)};
const Kernel kExtensionRows[] = {row("tiles", 32)};
const InstructionSet kBase{"base", nullptr, nullptr, kBaseRows};
const InstructionSet kExtension{"extension", &kBase, nullptr, kExtensionRows};

std::string_view chosen(Index n, const Tuning& tuning = {}, std::string_view name = {},
                        DType weights = DType::f32) {
  core::Problem problem;
  problem.n = n;
  problem.weights.encoding = {weights};
  return choose_kernel(kExtension, tuning, problem, name).name;
}

TEST(Choice, AnExtensionLeavesToItsBaseTheWidthsThatItLacks) {
  EXPECT_EQ(chosen(0), "narrow");
  EXPECT_EQ(chosen(9), "narrow");
  EXPECT_EQ(chosen(10), "wide");
  EXPECT_EQ(chosen(31), "wide");
  EXPECT_EQ(chosen(32), "tiles");
}

TEST(Choice, ATuningBringsInTheRowsThatNeedIt) {
  const Tuning tuning{.name = "", .is_short_of_loads = true};
  EXPECT_EQ(chosen(19, tuning), "wide");
  EXPECT_EQ(chosen(20, tuning), "trio");
}

TEST(Choice, ATuningsRowReplacesItsTwinEvenWhenNamed) {
  const Tuning tuning{.name = "", .has_slow_float_permutes = true};
  core::Problem problem;
  problem.n = 2;
  problem.weights.encoding = {DType::f32};
  for (const std::string_view name : {"", "narrow"}) {
    EXPECT_EQ(&choose_kernel(kBase, {}, problem, name), &kBaseRows[2]);
    EXPECT_EQ(&choose_kernel(kBase, tuning, problem, name), &kBaseRows[3]);
  }
}

TEST(Choice, ANameOverridesWidthAndTuning) {
  EXPECT_EQ(chosen(1, {}, "trio"), "trio");
  EXPECT_EQ(chosen(100, {}, "narrow"), "narrow");
  EXPECT_EQ(chosen(100, {}, "absent"), "tiles");
}

TEST(Choice, ATypeWithoutARowIsRefused) {
  try {
    chosen(1, {}, {}, DType::f16);
    FAIL() << "a kernel was chosen";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::unsupported);
    EXPECT_STREQ(error.what(), "matmul: extension has no kernel for f16 weights under f32 inputs");
  }
}

}  // namespace
}  // namespace twofour::cpu
