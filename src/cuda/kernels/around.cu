// The entries to gpu/kernels/around.cuh.
#include "cuda/kernels/ptx.cuh"
#include "gpu/kernels/around.cuh"

namespace twofour::cuda {
namespace {

__global__ void copy_matrix(const __grid_constant__ CopyArguments arguments) {
  around::copy_matrix(arguments);
}

__global__ void quantize_rows(const __grid_constant__ QuantizeArguments arguments) {
  around::quantize_rows(arguments);
}

template <class Sum>
__global__ void reduce_splits(const __grid_constant__ ReduceArguments arguments) {
  around::reduce_splits<Sum>(arguments);
}

}  // namespace

const void* copy_kernel() { return reinterpret_cast<const void*>(copy_matrix); }
const void* quantize_kernel() { return reinterpret_cast<const void*>(quantize_rows); }

const void* reduce_kernel(bool sums_integers) {
  return reinterpret_cast<const void*>(sums_integers ? reduce_splits<int> : reduce_splits<float>);
}

}  // namespace twofour::cuda
