#include "cuda/runtime.hpp"

#include "core/checks.hpp"

namespace twofour::cuda {

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // it is reported here, and must not surface in the caller's next check
  if (status == cudaErrorInsufficientDriver || status == cudaErrorNoDevice) {
    core::fail(ErrorCode::device, "there is no GPU with a driver for CUDA ", CUDART_VERSION / 1000,
               ": ", cudaGetErrorString(status));
  }
  core::fail(status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device,
             "CUDA failed to ", doing, ": ", cudaGetErrorString(status));
}

}  // namespace twofour::cuda
