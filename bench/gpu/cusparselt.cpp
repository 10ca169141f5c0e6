#include "candidate.hpp"

#ifdef TWOFOUR_HAS_CUSPARSELT
#include <cusparseLt.h>

#include <array>

namespace twofour::bench {
namespace {

// Its objects point to one another, so they stay in one place.
class Product {
 public:
  explicit Product(const Case& problem) : problem_(problem) {
    const auto [m, n, k] = std::array{problem.m, problem.padded_n(), problem.k};
    require(cusparseLtInit(&handle_), "cusparseLtInit");
    require(cusparseLtStructuredDescriptorInit(&handle_, &a_, m, k, k, 16, cuda_type(problem.dtype),
                                               CUSPARSE_ORDER_ROW, CUSPARSELT_SPARSITY_50_PERCENT),
            "describing A");
    require(cusparseLtDenseDescriptorInit(&handle_, &b_, k, n, k, 16, cuda_type(problem.dtype),
                                          CUSPARSE_ORDER_COL),
            "describing B");
    require(cusparseLtDenseDescriptorInit(&handle_, &d_, m, n, m, 16,
                                          cuda_type(problem.output_type()), CUSPARSE_ORDER_COL),
            "describing D");
    require(cusparseLtMatmulDescriptorInit(
                &handle_, &matmul_, CUSPARSE_OPERATION_NON_TRANSPOSE,
                CUSPARSE_OPERATION_NON_TRANSPOSE, &a_, &b_, &d_, &d_,
                problem.dtype == DType::i8 ? CUSPARSE_COMPUTE_32I : CUSPARSE_COMPUTE_32F),
            "describing the product");
    require(cusparseLtMatmulAlgSelectionInit(&handle_, &selection_, &matmul_,
                                             CUSPARSELT_MATMUL_ALG_DEFAULT),
            "selecting");
    require(cusparseLtMatmulPlanInit(&handle_, &plan_, &matmul_, &selection_), "planning");

    std::size_t bytes = 0;
    std::size_t scratch_bytes = 0;
    require(cusparseLtSpMMACompressedSize(&handle_, &plan_, &bytes, &scratch_bytes), "sizing");
    const Memory scratch = allocate(scratch_bytes);
    copies_ = problem.make_copies(bytes, [&](std::byte* to) {
      require(cusparseLtSpMMACompress(&handle_, &plan_, problem.weights, to, scratch.get(),
                                      problem.stream),
              "compressing");
    });

    // The search may choose a kernel that needs another workspace.
    size_workspace();
    require(call(cusparseLtMatmulSearch, 0), "cusparseLtMatmulSearch");
    size_workspace();
  }

  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;

  ~Product() {
    cusparseLtMatmulPlanDestroy(&plan_);
    for (const auto* matrix : {&a_, &b_, &d_}) cusparseLtMatDescriptorDestroy(matrix);
    cusparseLtDestroy(&handle_);
  }

  void run(int copy) { require(call(cusparseLtMatmul, copy), "cusparseLtMatmul"); }

 private:
  void size_workspace() {
    std::size_t bytes = 0;
    require(cusparseLtMatmulGetWorkspace(&handle_, &plan_, &bytes), "sizing the workspace");
    workspace_ = allocate(bytes);
  }

  template <class Function>
  cusparseStatus_t call(const Function& function, int copy) {
    const float one = 1;
    const float zero = 0;
    return function(&handle_, &plan_, &one, copies_[copy].get(), problem_.inputs, &zero,
                    problem_.outputs, problem_.outputs, workspace_.get(), &problem_.stream, 1);
  }

  cusparseLtHandle_t handle_{};
  cusparseLtMatDescriptor_t a_{};
  cusparseLtMatDescriptor_t b_{};
  cusparseLtMatDescriptor_t d_{};
  cusparseLtMatmulDescriptor_t matmul_{};
  cusparseLtMatmulAlgSelection_t selection_{};
  cusparseLtMatmulPlan_t plan_{};
  Case problem_;
  std::vector<Memory> copies_;
  Memory workspace_;
};

}  // namespace

std::vector<Candidate> cusparselt(const Case& problem) {
  return {{[product = std::make_shared<Product>(problem)](int copy) { product->run(copy); }}};
}

}  // namespace twofour::bench
#else
std::vector<twofour::bench::Candidate> twofour::bench::cusparselt(const Case& /*problem*/) {
  throw std::runtime_error("it was not found when this was built");
}
#endif
