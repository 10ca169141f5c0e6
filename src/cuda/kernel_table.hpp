// The parts of the kernel table. The .cu files define these, and nothing else crosses.
#pragma once

#include "gpu/kernel_table.hpp"

namespace twofour::cuda {

std::span<const gpu::Kernel> float_kernels();
std::span<const gpu::Kernel> integer_kernels();
std::span<const gpu::Kernel> quantized_kernels();
std::span<const gpu::Kernel> fp8_kernels();          // for sm_89 and sm_12x
std::span<const gpu::Kernel> widened_fp8_kernels();  // for the others from sm_90
std::span<const gpu::Kernel> hopper_float_kernels();
std::span<const gpu::Kernel> hopper_byte_kernels();
std::span<const gpu::Kernel> blackwell_kernels();

const gpu::Kernel& plain_kernel(bool sums_integers);
const void* reduce_kernel(bool sums_integers);
const void* outlier_kernel(bool sums_integers);
const void* copy_kernel();
const void* quantize_kernel();
gpu::ConvertKernels convert_kernels(std::string_view operation, DType dtype);

// As measured, or else as estimated.
gpu::Timing timing_of(const gpu::Kernel& kernel, const gpu::Mapping& mapping);

// Each list adds its rows.
template <class... Lists>
std::span<const gpu::Kernel> table() {
  static const std::vector<gpu::Kernel> rows = [] {
    std::vector<gpu::Kernel> all;
    (Lists::add_to(all), ...);
    return all;
  }();
  return rows;
}

}  // namespace twofour::cuda
