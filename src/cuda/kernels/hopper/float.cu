#include "cuda/kernels/hopper/rows.cuh"

namespace twofour::cuda {

std::span<const Kernel> hopper_float_kernels() {
  using enum DType;
  return table<hopper::EveryTile<Direct<f16, f16>, Direct<bf16, bf16>>,
               hopper::OneTile<Direct<tf32, tf32>>>();
}

}  // namespace twofour::cuda
