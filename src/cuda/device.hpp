// An NVIDIA GPU and the CUDA runtime, as src/gpu wants them.
#pragma once

#include "gpu/matmul.hpp"

namespace twofour::cuda {

// Throws if there is none, or if it has no sparse tensor cores.
const gpu::Device& current_device();

int current_capability();  // 80 for sm_80

std::string describe(const gpu::Plan& plan);

// Types that take the same instruction, at the same rate, share their rows of timings.inc.
DType timed_as(DType type);

}  // namespace twofour::cuda
