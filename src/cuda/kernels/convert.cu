// The entries to gpu/kernels/convert.cuh.
#include "cuda/kernels/ptx.cuh"
#include "gpu/kernels/convert.cuh"

namespace twofour::cuda {
namespace {

template <class Element>
__global__ void prune_matrix(const __grid_constant__ ConvertArguments arguments) {
  conversion::prune_matrix<Element>(arguments);
}

template <class Element>
__global__ void scan_dense(const __grid_constant__ ConvertArguments arguments) {
  conversion::scan_dense<Element>(arguments);
}

template <class Element>
__global__ void compress_matrix(const __grid_constant__ ConvertArguments arguments) {
  conversion::compress_matrix<Element>(arguments);
}

template <class Element>
__global__ void scan_parts(const __grid_constant__ ConvertArguments arguments) {
  conversion::scan_parts<Element>(arguments);
}

template <class Element>
__global__ void decompress_matrix(const __grid_constant__ ConvertArguments arguments) {
  conversion::decompress_matrix<Element>(arguments);
}

}  // namespace

ConvertKernels convert_kernels(std::string_view operation, DType dtype) {
  return core::with_element(operation, dtype, []<class Element>(Element) {
    const auto address = [](void (*kernel)(ConvertArguments)) {
      return reinterpret_cast<const void*>(kernel);
    };
    return ConvertKernels{address(prune_matrix<Element>), address(scan_dense<Element>),
                          address(compress_matrix<Element>), address(scan_parts<Element>),
                          address(decompress_matrix<Element>)};
  });
}

}  // namespace twofour::cuda
