// What only cuSPARSELt computes, or computes in its own way.
#include "problem.hpp"

namespace {

constexpr float kOne = 1;

void choose(Problem& problem, cusparseLtMatmulAlgAttribute_t attribute, int value) {
  expect_success(cusparseLtMatmulAlgSetAttribute(&problem.handle, &problem.selection, attribute,
                                                 &value, sizeof value));
}

int chosen(const Problem& problem, cusparseLtMatmulAlgAttribute_t attribute) {
  int value = -1;
  expect_success(cusparseLtMatmulAlgGetAttribute(&problem.handle, &problem.selection, attribute,
                                                 &value, sizeof value));
  return value;
}

size_t workspace_bytes(const Problem& problem) {
  size_t size = 0;
  expect_success(cusparseLtMatmulGetWorkspace(&problem.handle, &problem.plan, &size));
  return size;
}

// Plans anew from the selection, and multiplies into a fresh D with the workspace asked for.
int errors_as_selected(Problem& problem) {
  expect_success(cusparseLtMatmulPlanInit(&problem.handle, &problem.plan, &problem.matmul,
                                          &problem.selection));
  Buffer<char> workspace(workspace_bytes(problem));
  problem.d.randomize();
  expect_success(problem.launch(&kOne, &kOne, problem.c.data(), workspace.data()));
  return problem.errors(1, 1);
}

TEST(Product, Fp8GoesToSixteenBitsOrBackToItselfWithTheBiasOfC) {
  for (const Type& in : kFp8s) {
    for (const Type& c : {kF16, kBf16}) {
      for (const Type* d : {&c, &in}) {
        Problem problem({.in = in, .out = c, .d_type = d});
        Matrix bias(c, 16, 1, 1);
        problem.set(MATMUL(BIAS_POINTER), bias.data());
        problem.run(4, 1);  // e4m3 saturates
        const auto epilogue = [&](double sum, int row, int col, int) {
          return 4 * sum + problem.c.at(row, col) + bias.at(row, 0);
        };
        EXPECT_EQ(problem.differences(epilogue), 0) << in.code << " to " << d->code;
      }
    }
  }
}

TEST(Product, F32IsOneOfTwoAndRoundsTiesAwayToTenBits) {
  Problem problem({kF32, kF32, 1, 1, 4});
  const double row[] = {1 + 0x1p-11, -1, 0, 0};
  for (int k = 0; k < 4; ++k) {
    problem.a.set(0, k, row[k]);
    problem.b.set(k, 0, 1 + 0x1p-11);
  }
  EXPECT_EQ(problem.check(), 1);
  problem.run();
  EXPECT_EQ(problem.check(), 0);
  EXPECT_EQ(problem.d.at(0, 0), (1 + 0x1p-10) * (1 + 0x1p-10));
}

TEST(Prune, F32TilesKeepTheRisingDiagonalOnATie) {
  Problem problem({kF32, kF32, 2, 1, 2});
  for (int i = 0; i < 4; ++i) problem.a.set(i / 2, i % 2, i + 1);
  problem.prune(CUSPARSELT_PRUNE_SPMMA_TILE);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(problem.a.at(i / 2, i % 2), i % 3 == 0 ? 0 : i + 1);
}

TEST(Compress, FitsTheBuffersThatPyTorchAllocatesInBothForms) {
  for (const Type& type : {kF32, kF16, kI8}) {
    Problem problem({type, type, 32, 16, 32});
    problem.run();
    Buffer<uint8_t> second(32 * 32 * type.size * (type.size == 1 ? 10 : 9) / 16);
    const auto matrix = problem.a.describe(&problem.handle, true);
    expect_success(cusparseLtSpMMACompress2(&problem.handle, &matrix, 1, problem.a.operation(),
                                            problem.a.data(), second.data(), nullptr, nullptr));
    EXPECT_TRUE(second == problem.compressed);
  }
}

TEST(Epilogue, ReluHasAThresholdAndABoundAndGivesWayToGelu) {
  Problem problem({kI8, kI8});
  problem.set(MATMUL(ACTIVATION_RELU), 1);
  problem.set(MATMUL(ACTIVATION_RELU_THRESHOLD), 2.0F);
  problem.set(MATMUL(ACTIVATION_RELU_UPPERBOUND), 9.0F);
  problem.run(0.125);
  const auto relu = [](double sum, int, int, int) { return sum > 16 ? std::fmin(sum / 8, 9) : 0; };
  EXPECT_EQ(problem.differences(relu), 0);

  problem.set(MATMUL(ACTIVATION_GELU_SCALING), 20.0F);
  problem.set(MATMUL(ACTIVATION_RELU), 1);
  problem.run(1.0F / 64);
  EXPECT_EQ(problem.differences([](double sum, int, int, int) { return 20 * gelu(sum / 64); }, 1),
            0);
}

TEST(Epilogue, BetaIsAVectorOrMayBeNullWithAnAlphaVector) {
  for (const bool has_betas : {false, true}) {
    Problem problem({.batches = 2, .is_a_sparse = has_betas});
    Matrix scales(kF32, 16, 1, 2);
    const auto* alphas = static_cast<float*>(scales.data());
    problem.set(has_betas ? MATMUL(BETA_VECTOR_SCALING) : MATMUL(ALPHA_VECTOR_SCALING), 1);
    problem.prune();
    problem.compress();
    expect_success(
        problem.launch(alphas, has_betas ? alphas + scales.stride : nullptr, problem.c.data()));
    const auto epilogue = [&](double sum, int row, int col, int batch) {
      return alphas[row] * sum + has_betas * scales.at(row, 0, 1) * problem.c.at(row, col, batch);
    };
    EXPECT_EQ(problem.differences(epilogue), 0);
  }
}

TEST(Algorithms, EveryConfigurationSuitsEveryType) {
  for (const Type& in : {kF32, kF16, kBf16, kI8, kFp8s[0], kFp8s[1]}) {
    Problem problem({in, output_for(in)});
    problem.run();
    for (int id = 0; id < chosen(problem, MATMUL(ALG_CONFIG_MAX_ID)); ++id) {
      choose(problem, MATMUL(ALG_CONFIG_ID), id);
      EXPECT_EQ(errors_as_selected(problem), 0) << in.code << ", configuration " << id;
    }
  }
}

// Large enough for the kernels that TMA feeds. CMakeLists.txt checks that it gets them.
TEST(Algorithms, AWideProductIsRightAsPlanned) {
  Problem problem({.m = 64, .n = 256, .k = 128});
  problem.run();
  EXPECT_EQ(errors_as_selected(problem), 0);
}

TEST(Algorithms, SplittingKTakesWorkspace) {
  Problem problem({.k = 256});
  problem.run();
  choose(problem, MATMUL(ALG_CONFIG_ID), 2);
  size_t before = 0;
  for (const int splits : {1, 2, 1000}) {
    choose(problem, MATMUL(SPLIT_K), splits);
    EXPECT_EQ(errors_as_selected(problem), 0);
    EXPECT_GT(workspace_bytes(problem), before);
    before = workspace_bytes(problem);
  }
}

TEST(Algorithms, ASearchReachesTheSelectionAndKeepsTheWorkspaceSize) {
  Problem problem({.n = 5, .k = 128});
  problem.run();
  Buffer<char> workspace(workspace_bytes(problem));
  problem.d.randomize();
  expect_success(cusparseLtMatmulSearch(
      &problem.handle, &problem.plan, &kOne, problem.compressed.data(), problem.b.data(), &kOne,
      problem.c.data(), problem.d.data(), workspace.data(), nullptr, 0));
  EXPECT_EQ(problem.errors(1, 1), 0);
  EXPECT_EQ(workspace_bytes(problem), workspace.size());
  EXPECT_GT(chosen(problem, MATMUL(ALG_CONFIG_ID)), 0);
  EXPECT_EQ(errors_as_selected(problem), 0);
  choose(problem, MATMUL(ALG_CONFIG_ID), 0);
  EXPECT_EQ(chosen(problem, MATMUL(ALG_CONFIG_ID)), 0);
}

TEST(Streams, EveryStepCanBeCapturedInAGraph) {
  Problem problem({});
  problem.compress();
  Buffer<char> workspace(workspace_bytes(problem));
  Buffer<int> flag{-1};
  void* const a = problem.a.data();
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_EQ(cusparseLtSpMMAPrune(&problem.handle, &problem.matmul, a, a,
                                 CUSPARSELT_PRUNE_SPMMA_STRIP, stream),
            0);
  EXPECT_EQ(cusparseLtSpMMAPruneCheck(&problem.handle, &problem.matmul, a, flag.data(), stream), 0);
  EXPECT_EQ(cusparseLtSpMMACompress(&problem.handle, &problem.plan, a, problem.compressed.data(),
                                    nullptr, stream),
            0);
  EXPECT_EQ(problem.launch(&kOne, &kOne, problem.c.data(), workspace.data(), stream), 0);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);

  problem.a.randomize();
  EXPECT_EQ(flag[0], -1);
  EXPECT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(flag[0], 0);
  EXPECT_EQ(problem.errors(1, 1), 0);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST(Memory, ThatOfTheHostIsRefused) {
  Problem problem({});
  problem.run();
  std::vector<int> host(1024);
  EXPECT_EQ(problem.launch(&kOne, &kOne, host.data()), CUSPARSE_STATUS_INVALID_VALUE);
  EXPECT_EQ(cusparseLtSpMMAPruneCheck(&problem.handle, &problem.matmul, problem.a.data(),
                                      host.data(), nullptr),
            CUSPARSE_STATUS_INVALID_VALUE);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace
