// The work on an NVIDIA GPU. Only a search waits for it.
#include "shared/backend.hpp"

#include <cuda_runtime_api.h>
#include <cusparseLt.h>

#include <algorithm>

#include "cusparselt/kernels.hpp"
#include "twofour/cuda.hpp"

namespace twofour::compat::backend {
namespace {

using nvidia::kKernels;

constexpr int kAmpere = 80;
constexpr int kAda = 89;
constexpr int kHopper = 90;
constexpr std::uintptr_t kWorkspaceAlignment = 16;

cuda::Stream stream_of(void* stream) { return static_cast<cuda::Stream>(stream); }

void check(cudaError_t error, Status status, const char* doing) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // it is reported here, and must not surface in the caller's next check
  refuse(status, "CUDA failed to ", doing, ": ", cudaGetErrorString(error));
}

int capability() {
  int device = 0;
  check(cudaGetDevice(&device), Status::not_initialized, "find a GPU");
  const auto part = [&](cudaDeviceAttr attribute) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, attribute, device), Status::not_initialized,
          "describe the GPU");
    return value;
  };
  return 10 * part(cudaDevAttrComputeCapabilityMajor) + part(cudaDevAttrComputeCapabilityMinor);
}

bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

cuda::Plan plan_with(const Operands& call, cuda::MatmulOptions options) {
  options.batches = call.batches;
  return cuda::plan_matmul(call.a, call.b, call.d, call.epilogue, options);
}

// A call as NVIDIA asks for it, aligned and with no overlap. Planning reads none of its matrices.
Operands ideal_call(const Product& product) {
  static constexpr float kOne = 1;
  const auto address = [](std::uintptr_t index) {
    constexpr std::uintptr_t kApart = 8 * kMaxElements;
    return reinterpret_cast<void*>(index * kApart);  // NOLINT(performance-no-int-to-ptr)
  };
  return operands_of(
      product, {&kOne, address(1), address(2), &kOne, address(3), address(4), nullptr, nullptr}, 0);
}

// Some types have fewer kernels than there are configurations, and "wide" suits them all.
cuda::Plan plan_for(const Operands& call, const Choice& choice) {
  // With the defaults the planner also chooses the splits, which few input vectors need for speed.
  const bool is_default = choice.configuration == 0 && choice.split_k == 1;
  const int splits = is_default ? 0 : std::min(choice.split_k, cuda::kMaxSplits);
  try {
    return plan_with(call, {.kernel = kKernels.at(choice.configuration), .splits = splits});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    return plan_with(call, {.kernel = "wide", .splits = splits});
  }
}

// The one that names its kernel, or else its kind.
int configuration_of(const cuda::Plan& plan) {
  constexpr int kMostNarrowCols = 32;
  const auto* found = std::ranges::find(kKernels, plan.kernel);
  if (found == kKernels.end())
    found = std::ranges::find(
        kKernels, std::string_view(plan.tile_cols <= kMostNarrowCols ? "narrow" : "wide"));
  return static_cast<int>(found - kKernels.begin());
}

// Later searches change what the planner picks, so a plan names its kernel to keep its results.
void adopt(ProductPlan& plan, const cuda::Plan& chosen) {
  plan.kernel = {};
  chosen.kernel.copy(plan.kernel.data(), plan.kernel.size() - 1);
  plan.splits = chosen.splits;
}

}  // namespace

void check_device() {
  if (const int found = capability(); found < kAmpere) {
    refuse(Status::arch_mismatch, "the GPU is sm_", found, ", but sparse tensor cores start at sm_",
           kAmpere);
  }
}

void check_hardware_types(const Product& product) {
  const int found = capability();
  const auto need = [&](bool is_met, const char* what) {
    if (!is_met) refuse(Status::not_supported, "sm_", found, " has no product with ", what);
  };
  need(product.compute != CUSPARSE_COMPUTE_16F || found == kHopper, "the compute type 16F");
  need(!is_fp8(product.a.dtype) || found >= kAda, "fp8 inputs");
  need(!is_fp8(product.d.dtype) || found >= kHopper, "an fp8 D");
}

bool has_split_k_mode(int mode) {
  return mode > CUSPARSELT_INVALID_MODE &&
         mode <=
             (capability() >= kHopper ? CUSPARSELT_STREAMK : CUSPARSELT_SPLIT_K_MODE_TWO_KERNELS);
}

void prepare(ProductPlan& plan, const Choice& choice) {
  const cuda::Plan chosen = plan_for(ideal_call(plan.product), choice);
  adopt(plan, chosen);
  plan.workspace_bytes = chosen.workspace_bytes;
}

void multiply(const ProductPlan& plan, const ProductArguments& arguments, int first_batch) {
  const Operands call = operands_of(plan.product, arguments, first_batch);
  cuda::MatmulOptions options{.batches = call.batches,
                              .stream = stream_of(arguments.stream),
                              .kernel = plan.kernel.data(),
                              .splits = plan.splits};
  // The workspace has the size that the plan reported. Unaligned pointers, or a search since, can
  // need more; then, as without a workspace, the memory comes from the stream's pool.
  const std::span workspace(static_cast<std::byte*>(arguments.workspace),
                            arguments.workspace != nullptr ? plan.workspace_bytes : 0);
  if (!workspace.empty() &&
      reinterpret_cast<std::uintptr_t>(workspace.data()) % kWorkspaceAlignment == 0 &&
      plan_with(call, options).workspace_bytes <= std::ssize(workspace)) {
    options.workspace = workspace;
  }
  cuda::matmul(call.a, call.b, call.d, call.epilogue, options);
}

// The workspace size stays, because the caller may have allocated it already.
Choice search(ProductPlan& plan, const ProductArguments& arguments) {
  const Operands call = operands_of(plan.product, arguments, 0);
  const cuda::Plan fastest =
      cuda::search(call.a, call.b, call.d, call.epilogue,
                   {.batches = call.batches, .stream = stream_of(arguments.stream)});
  adopt(plan, fastest);
  Choice choice{.configuration = configuration_of(fastest), .split_k = fastest.splits};
  if (fastest.splits > 1) choice.split_k_mode = CUSPARSELT_SPLIT_K_MODE_TWO_KERNELS;
  return choice;
}

void prune(const MatrixView& in, const MutableMatrixView& out, PruneMethod method, void* stream) {
  cuda::prune(in, out, method, {.stream = stream_of(stream), .check = false});
}

void compress(const MatrixView& dense, const MutableSparseView& out, void* stream) {
  cuda::compress(dense, out, {.stream = stream_of(stream), .check = false});
}

void clear_flag(int* flag, void* stream) {
  check(cudaMemsetAsync(flag, 0, sizeof *flag, stream_of(stream)), Status::invalid_value,
        "clear the flag, which must be in device memory");
}

void flag_dense_group(const MatrixView& dense, int* flag, void* stream) {
  cuda::flag_dense_group(dense, flag, stream_of(stream));
}

}  // namespace twofour::compat::backend
