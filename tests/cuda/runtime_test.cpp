// How the library treats the runtime and a GPU that it has no reason to trust. It needs the
// emulator, as an architecture that has not run these tests.
#include <dlfcn.h>
#include <twofour/emulator.h>

#include "layer.hpp"

namespace {

int launches = 0;
bool large_blocks_do_nothing = false;

}  // namespace

// This program's definition comes before the runtime's.
extern "C" [[gnu::visibility("default")]] cudaError_t cudaLaunchKernelExC(
    const cudaLaunchConfig_t* config, const void* func, void** args) {
  static const auto launch =
      reinterpret_cast<decltype(&cudaLaunchKernelExC)>(dlsym(RTLD_NEXT, "cudaLaunchKernelExC"));
  ++launches;
  return large_blocks_do_nothing && config->blockDim.x > 128 ? cudaSuccess
                                                             : launch(config, func, args);
}

namespace twofour::test {
namespace {

TEST(AnUnprovenKernel, IsCheckedOnce) {
  const Layer layer({20, 3, 64});
  const auto launches_of_a_call = [&] {
    launches = 0;
    EXPECT_TRUE(layer.passes({.kernel = "wide64"}));
    return launches;
  };
  EXPECT_GT(launches_of_a_call(), 1);
  EXPECT_EQ(launches_of_a_call(), 1);
}

TEST(AnUnprovenKernel, ThatIsWrongGivesWayToAnother) {
  const Layer layer({20, 300, 128, DType::i8, DType::u8});
  large_blocks_do_nothing = true;
  testing::internal::CaptureStderr();
  EXPECT_TRUE(layer.passes());
  const std::string words = testing::internal::GetCapturedStderr();
  large_blocks_do_nothing = false;
  EXPECT_TRUE(
      words.starts_with("twofour: the kernel blackwell128x192 for i8 x u8 gives wrong results"))
      << words;
  EXPECT_EQ(layer.plan().kernel, "wide128");
  EXPECT_NE(refusal([&] { layer.run({.kernel = "blackwell128x192"}); }), "");
}

TEST(AnUnprovenKernel, IsCheckedOutsideAGraphThatIsBeingCaptured) {
  const Layer layer({20, 3, 64, DType::bf16, DType::bf16});
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  layer.run({.stream = stream});
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  std::size_t nodes = 0;
  ASSERT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes), cudaSuccess);
  EXPECT_EQ(nodes, 1U);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST(AWorkspace, ThatTheLibraryTookOutlastsAWait) {
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
    return static_cast<Index>(free);
  };
  const Layer layer({.m = 8, .n = 32, .k = 30001, .alignment = 1});
  const Index needed = layer.plan().workspace_bytes;
  const Index before = free_bytes();
  ASSERT_TRUE(layer.passes());
  const Index after = free_bytes();
  ASSERT_TRUE(layer.passes());
  EXPECT_GT(before - after, needed / 2);
  EXPECT_EQ(free_bytes(), after);
}

TEST(PinnedWeights, LeaveL2WhenItIsGivenBack) {
  const Layer layer({20, 3, 70});
  cuda::set_aside_l2(kMaxElements);
  ASSERT_TRUE(layer.passes({.pin_weights = true}));
  EXPECT_GT(emulator::persisting_bytes(), 0U);
  cuda::set_aside_l2(0);
  EXPECT_EQ(emulator::persisting_bytes(), 0U);
}

}  // namespace
}  // namespace twofour::test
