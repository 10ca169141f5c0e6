// Streams, graphs, the workspace, the search, the C ABI, and what is refused.
#include <algorithm>
#include <cmath>
#include <thread>

#include "layer.hpp"
#include "twofour/twofour_cuda.h"

namespace twofour::test {
namespace {

// It copies its inputs and splits K, so it takes three launches and a workspace.
Layer layer_with_steps() { return Layer({.m = 40, .n = 5, .k = 1201, .alignment = 1}); }

std::shared_ptr<CUstream_st> new_stream() {
  cudaStream_t stream = nullptr;
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  return {stream, cudaStreamDestroy};
}

// Capturing fails on a wait, and would add nodes for an allocation.
TEST(Graphs, CaptureAPlannedCallAsItsKernelsAlone) {
  const Layer layer = layer_with_steps();
  const auto stream = new_stream();
  const Managed workspace(layer.plan().workspace_bytes);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  layer.run({.stream = stream.get(), .workspace = workspace.bytes()});
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  EXPECT_FALSE(layer.has_the_cpus_result());

  std::size_t nodes = 0;
  ASSERT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes), cudaSuccess);
  EXPECT_EQ(nodes, 3U);
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  for (int replay = 0; replay < 2; ++replay) {
    ASSERT_EQ(cudaGraphLaunch(executable, stream.get()), cudaSuccess);
    EXPECT_TRUE(layer.has_the_cpus_result());
  }
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST(Streams, SeveralThreadsWorkAtOnce) {
  std::vector<Layer> layers;
  layers.reserve(4);
  for (Index i = 0; i < 4; ++i)
    layers.emplace_back(LayerShape{.m = 30 + i, .n = 1 + 13 * i, .k = 1100 + i, .alignment = 1});
  std::vector<std::jthread> threads;
  threads.reserve(layers.size());
  for (const Layer& layer : layers) {
    threads.emplace_back([&] {
      const auto stream = new_stream();
      for (int i = 0; i < 3; ++i) layer.run({.stream = stream.get()});
    });
  }
  threads.clear();
  for (const Layer& layer : layers) EXPECT_TRUE(layer.has_the_cpus_result());
}

TEST(Refusals, NameTheCauseAndWriteNothing) {
  const Layer layer = layer_with_steps();
  const std::vector<std::byte> before = layer.out.copy();
  const auto with = [&](const Operand& a, const Operand& b, const Epilogue& epilogue = {}) {
    return refusal([&] { cuda::matmul(a, transposed(b), layer.out.view, epilogue); });
  };
  std::vector<std::byte> host = layer.inputs.copy();
  MatrixView inputs = layer.inputs.view;
  EXPECT_EQ(with(inputs, layer.host_weights),
            "1: matmul: a SparseMatrix is in host memory; make a DeviceMatrix of it");
  EXPECT_EQ(with(inputs, layer.weights, {.bias = per_column(host.data(), DType::f16, 40)}),
            "1: matmul: bias is in host memory, expected device or managed memory");
  EXPECT_EQ(
      with(inputs, layer.weights, {.bias = per_column(&layer.inputs.bytes()[1], DType::f16, 40)}),
      "1: matmul: bias is not aligned to its f16 elements, which a GPU needs");
  inputs.data = host.data();
  EXPECT_EQ(with(inputs, layer.weights),
            "1: matmul: the dense operand is in host memory, expected device or managed memory");
  EXPECT_EQ(refusal([&] { cuda::is_sparse(inputs); }),
            "1: is_sparse: the dense matrix is in host memory, expected device or managed memory");

  const Index needed = layer.plan().workspace_bytes;
  const Managed workspace(needed + 1);
  const auto in = [&](std::span<std::byte> bytes) {
    return refusal([&] { layer.run({.workspace = bytes}); });
  };
  EXPECT_EQ(in(workspace.bytes().first(16)),
            "1: matmul: the workspace has 16 bytes, but the plan needs " + std::to_string(needed));
  EXPECT_EQ(in(workspace.bytes().subspan(1)),
            "1: matmul: the workspace is not on a 16-byte boundary");
  host.resize(needed);
  EXPECT_EQ(in(host),
            "1: matmul: the workspace is in host memory, expected device or managed memory");
  EXPECT_EQ(layer.out.copy(), before);
}

TEST(QuantizedInputs, ThatAreNotFiniteGiveNanInTheirOwnVector) {
  const Layer layer({4, 3, 8, DType::i8, DType::f32});
  auto* inputs = static_cast<float*>(layer.inputs.view.data);
  inputs[2] = INFINITY;
  inputs[21] = NAN;
  layer.run({.quantize_inputs = true});
  layer.out.copy();
  for (int i = 0; i < 12; ++i)
    EXPECT_EQ(std::isnan(static_cast<float*>(layer.out.view.data)[i]), i / 4 != 1) << i;
}

TEST(Pinning, NeedsPartOfL2AndChangesNoResult) {
  const Layer layer({20, 3, 70});
  cuda::set_aside_l2(0);
  EXPECT_EQ(refusal([&] { layer.run({.pin_weights = true}); }),
            "1: matmul: pin_weights needs part of L2; call set_aside_l2 first");
  if (cuda::set_aside_l2(kMaxElements) == 0) GTEST_SKIP() << "this device sets no L2 aside";
  EXPECT_TRUE(layer.passes({.pin_weights = true}));
  cuda::set_aside_l2(0);
}

TEST(Search, IsSavedAndReloaded) {
  const Layer layer({20, 40, 130});
  const std::vector<std::byte> before = layer.out.copy();
  const cuda::Plan unsearched = layer.plan();
  const cuda::Plan found = layer.call(cuda::search);
  EXPECT_EQ(layer.out.copy(), before);
  EXPECT_TRUE(layer.passes());

  const std::string saved = cuda::save_searches();
  const std::string up_to_choice = saved.substr(0, saved.find('\t') + 1);
  EXPECT_EQ(saved, up_to_choice + found.kernel + "\t" + std::to_string(found.splits) + "\n");
  cuda::forget_searches();
  EXPECT_EQ(to_string(layer.plan()), to_string(unsearched));
  cuda::load_searches(saved);
  EXPECT_EQ(to_string(layer.plan()), to_string(found));

  cuda::load_searches("\xEF\xBB\xBF" + up_to_choice + "wide128\t3\r\n\r\n");
  EXPECT_EQ(layer.plan().kernel, "wide128");
  EXPECT_EQ(layer.plan().splits, 3);
  cuda::load_searches(up_to_choice + "from the future\t2");
  EXPECT_EQ(to_string(layer.plan()), to_string(unsearched));
  cuda::forget_searches();
}

TEST(Search, RefusesOtherTextWhole) {
  const std::string nothing = cuda::save_searches();
  EXPECT_EQ(refusal([] { cuda::load_searches("twofour searches 2\n"); }),
            "4: load_searches: the text does not start with 'twofour searches 1'");
  const std::string start = nothing + "a\twide64\t1\n";
  for (const std::string line : {"a", "a\t1", "a\tb\t", "a\tb\t0", "a\tb\t65", "a\tb\t1x"}) {
    EXPECT_EQ(
        refusal([&] { cuda::load_searches(start + line); }),
        "4: load_searches: line 3 is not a product, a kernel and 1 to 64 splits, with tabs between")
        << line;
  }
  EXPECT_EQ(cuda::save_searches(), nothing);
}

TEST(CAbi, PrunesCompressesAndMultiplies) {
  const Managed memory(1024);
  auto* at = reinterpret_cast<std::int8_t*>(memory.bytes().data());
  std::ranges::copy(std::array<std::int8_t, 8>{1, -4, 3, 2, 5, 6, 7, 8}, at);
  const twofour_matrix w = twofour_row_major(at, TWOFOUR_I8, 1, 4, 0);
  const twofour_matrix x = twofour_row_major(at + 4, TWOFOUR_I8, 4, 1, 0);
  const twofour_matrix y = twofour_row_major(at + 16, TWOFOUR_I8, 1, 1, 0);
  const twofour_parts parts = twofour_row_major_parts(at + 32, at + 48, TWOFOUR_I8, 1, 4);
  const twofour_operand a{nullptr, nullptr, &parts, 0, nullptr, 0, 0};
  const twofour_operand b{&x, nullptr, nullptr, 0, nullptr, 0, 0};

  ASSERT_EQ(twofour_cuda_is_available(), 1);
  EXPECT_EQ(twofour_cuda_compress(&w, &parts, 1, nullptr), TWOFOUR_NOT_SPARSE);
  EXPECT_TRUE(
      std::string_view(twofour_last_error()).starts_with("compress: the matrix is not 2:4"));
  EXPECT_EQ(twofour_cuda_validate(&parts, nullptr), TWOFOUR_INVALID_DATA);
  EXPECT_EQ(twofour_cuda_matmul(&a, nullptr, &y, nullptr, nullptr), TWOFOUR_INVALID_ARGUMENT);
  int is_sparse = 0;
  ASSERT_EQ(twofour_cuda_prune(&w, &w, TWOFOUR_PRUNE_STRIP, 1, nullptr), TWOFOUR_OK);
  ASSERT_EQ(twofour_cuda_is_sparse(&w, &is_sparse, nullptr), TWOFOUR_OK);
  EXPECT_EQ(is_sparse, 1);
  ASSERT_EQ(twofour_cuda_compress(&w, &parts, 1, nullptr), TWOFOUR_OK);
  ASSERT_EQ(twofour_cuda_decompress(&parts, &w, 1, nullptr), TWOFOUR_OK);

  twofour_cuda_options options{nullptr, at + 64, 0, 0, 0};
  std::array<char, 100> text{};
  ASSERT_EQ(twofour_cuda_plan_matmul(&a, &b, &y, nullptr, nullptr, &options.workspace_size,
                                     text.data(), text.size()),
            TWOFOUR_OK);
  EXPECT_TRUE(std::string_view(text.data()).ends_with("copies the inputs")) << text.data();
  ASSERT_EQ(twofour_cuda_matmul(&a, &b, &y, nullptr, &options), TWOFOUR_OK);
  EXPECT_EQ(static_cast<std::int8_t>(memory.copy()[16]), -4 * 6 + 3 * 7);

  std::size_t size = 0;
  ASSERT_EQ(twofour_cuda_load_searches("twofour searches 1\na\tb\t1"), TWOFOUR_OK);
  ASSERT_EQ(twofour_cuda_save_searches(nullptr, 0, &size), TWOFOUR_OK);
  ASSERT_EQ(twofour_cuda_save_searches(text.data(), size, &size), TWOFOUR_OK);
  EXPECT_STREQ(text.data(), "twofour searches 1\na\tb\t1\n");
  EXPECT_EQ(twofour_cuda_forget_searches(), TWOFOUR_OK);
}

}  // namespace
}  // namespace twofour::test
