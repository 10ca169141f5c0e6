#include "candidate.hpp"

#ifdef TWOFOUR_HAS_CUBLAS
#include <cublasLt.h>

#include <array>
#include <bit>

namespace twofour::bench {
namespace {

constexpr std::size_t kWorkspaceBytes = 32 << 20;  // what NVIDIA advises for Hopper

template <class Object, class... Arguments>
std::shared_ptr<Object> create(cublasStatus_t (*make)(Object**, Arguments...),
                               cublasStatus_t (*destroy)(Object*),
                               std::type_identity_t<Arguments>... arguments) {
  Object* object = nullptr;
  require(make(&object, arguments...), "creating an object of cuBLASLt");
  return {object, destroy};
}

}  // namespace

std::vector<Candidate> cublas(const Case& problem) {
  static const auto handle = create(cublasLtCreate, cublasLtDestroy);
  const bool is_integer = problem.dtype == DType::i8;
  const auto product = create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                              is_integer ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                              is_integer ? CUDA_R_32I : CUDA_R_32F);
  const cublasOperation_t transposed = CUBLAS_OP_T;
  require(cublasLtMatmulDescSetAttribute(product.get(), CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                         sizeof transposed),
          "transposing A");
  const auto layout = [](DType dtype, int rows, int cols) {
    return create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, cuda_type(dtype), rows,
                  cols, rows);
  };
  const auto a = layout(problem.dtype, problem.k, problem.m);
  const auto b = layout(problem.dtype, problem.k, problem.n);
  const auto d = layout(problem.output_type(), problem.m, problem.n);

  const auto preference = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
  require(cublasLtMatmulPreferenceSetAttribute(preference.get(),
                                               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &kWorkspaceBytes, sizeof kWorkspaceBytes),
          "allowing a workspace");
  std::array<cublasLtMatmulHeuristicResult_t, 4> offers{};
  int count = 0;
  require(cublasLtMatmulAlgoGetHeuristic(handle.get(), product.get(), a.get(), b.get(), d.get(),
                                         d.get(), preference.get(), offers.size(), offers.data(),
                                         &count),
          "cublasLtMatmulAlgoGetHeuristic");

  const Memory workspace = allocate(kWorkspaceBytes);
  const std::size_t bytes = size_of(problem.dtype) * problem.m * problem.k;
  const auto copies = problem.make_copies(bytes, [&](std::byte* to) {
    require(cudaMemcpyAsync(to, problem.weights, bytes, cudaMemcpyDeviceToDevice, problem.stream),
            "cudaMemcpyAsync");
  });
  std::vector<Candidate> candidates(count);
  for (int i = 0; i < count; ++i) {
    candidates[i].run = [=, algorithm = offers.at(i).algo](int copy) {
      const int one = is_integer ? 1 : std::bit_cast<int>(1.0F);
      const int zero = 0;
      require(
          cublasLtMatmul(handle.get(), product.get(), &one, copies[copy].get(), a.get(),
                         problem.inputs, b.get(), &zero, problem.outputs, d.get(), problem.outputs,
                         d.get(), &algorithm, workspace.get(), kWorkspaceBytes, problem.stream),
          "cublasLtMatmul");
    };
  }
  return candidates;
}

}  // namespace twofour::bench
#else
std::vector<twofour::bench::Candidate> twofour::bench::cublas(const Case& /*problem*/) {
  throw std::runtime_error("it was not found when this was built");
}
#endif
