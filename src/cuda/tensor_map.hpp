#pragma once

#include "gpu/device.hpp"

namespace twofour::cuda {

// For a matrix that gpu::is_mappable. It only computes, and touches no device.
gpu::TensorMap tensor_map(const gpu::MappedMatrix& matrix);

}  // namespace twofour::cuda
