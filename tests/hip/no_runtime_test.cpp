// This program links no GPU runtime, only the one for the CPU, which must not be taken for one.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>

#include "twofour/hip.hpp"
#include "twofour/twofour.hpp"
#include "twofour/twofour_hip.h"

namespace twofour {
namespace {

TEST(WithoutRocm, EachCallSaysSoAndTheCpuStillWorks) {
  const bool is_available = hip::is_available();
  for (const char* name : {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"}) {
    if (dlopen(name, RTLD_NOW | RTLD_NOLOAD) != nullptr) GTEST_SKIP() << "ROCm is installed";
  }
  EXPECT_FALSE(is_available);
  ASSERT_EQ(hipSetDevice(0), hipSuccess);

  float three = 3;
  const twofour_matrix matrix = twofour_row_major(&three, TWOFOUR_F32, 1, 1, 0);
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(twofour_hip_prune(&matrix, &matrix, TWOFOUR_PRUNE_STRIP, 1, nullptr),
              TWOFOUR_DEVICE_ERROR);
    EXPECT_TRUE(std::string_view(twofour_last_error()).starts_with("there is no HIP runtime"));
  }
  float nine = 0;
  const MatrixView lone = row_major(&three, DType::f32, 1, 1);
  matmul(compress(lone), lone, row_major(&nine, DType::f32, 1, 1));
  EXPECT_EQ(nine, 9);
}

}  // namespace
}  // namespace twofour
