// An AMD GPU and the HIP runtime, as src/gpu wants them.
#pragma once

#include "gpu/matmul.hpp"

namespace twofour::hip {

// Throws if there is none, or if it is not a gfx942.
const gpu::Device& current_device();

inline int current_capability() { return 942; }

std::string describe(const gpu::Plan& plan);

}  // namespace twofour::hip
