// On an architecture that has run this project's tests only in emulation, a kernel multiplies one
// small product beside the plain kernel before a process uses it.
#pragma once

#include "gpu/device.hpp"

namespace twofour::gpu {

// The first call for a kernel waits for that product, but for no stream of the caller's. A kernel
// that fails is named on standard error, and kernels_for leaves it out from then on.
bool is_trusted(const Kernel& kernel, const Device& device);

}  // namespace twofour::gpu
