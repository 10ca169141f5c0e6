// The entries to gpu/kernels/plain.cuh.
#include "cuda/kernels/ptx.cuh"
#include "gpu/kernels/plain.cuh"

namespace twofour::cuda {
namespace {

template <class Sum>
__global__ __launch_bounds__(kThreads, 2) void plain_product(
    const __grid_constant__ ProductArguments product) {
  extern __shared__ __align__(16) std::byte shared[];
  plain::multiply<Sum>(product, shared);
}

template <class Sum>
__global__ void reduce_with_outliers(const __grid_constant__ OutlierArguments arguments) {
  plain::reduce_with_outliers<Sum>(arguments);
}

template <class Sum>
const Kernel& row_for() {
  static const Kernel row = plain_row(reinterpret_cast<const void*>(plain_product<Sum>),
                                      std::is_integral_v<Sum>, plain::kSharedBytes<Sum>);
  return row;
}

}  // namespace

const void* outlier_kernel(bool sums_integers) {
  return reinterpret_cast<const void*>(sums_integers ? reduce_with_outliers<int>
                                                     : reduce_with_outliers<float>);
}

const Kernel& plain_kernel(bool sums_integers) {
  return sums_integers ? row_for<int>() : row_for<float>();
}

}  // namespace twofour::cuda
