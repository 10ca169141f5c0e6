#include "cuda/kernels/hopper/rows.cuh"

namespace twofour::cuda {

std::span<const Kernel> hopper_byte_kernels() {
  using enum DType;
  return table<hopper::EveryTile<Direct<i8, i8>, Direct<e4m3, e4m3>>,
               hopper::OneTile<Direct<i8, u8>, Direct<e4m3, e5m2>, Direct<e5m2, e4m3>,
                               Direct<e5m2, e5m2>>>();
}

}  // namespace twofour::cuda
