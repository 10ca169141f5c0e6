// What the emulator offers beyond the CUDA runtime API. A program needs none of it to run.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>

#include "emulator/counters.hpp"

namespace twofour::emulator {

// Loads the PTX file at `path`, runs its `kernel` and unloads it. `arguments` holds a pointer to
// each of the kernel's parameters. On an error, the reason is printed to standard error.
TWOFOUR_EMULATOR_API cudaError_t launch_ptx(const std::string& path, const std::string& kernel,
                                            dim3 grid, dim3 block, void** arguments,
                                            std::size_t dynamic_shared_bytes = 0);

// Of the last kernel that ran for the calling host thread; zeros if none has.
TWOFOUR_EMULATOR_API Counters last_counters();

// What launches have marked as persisting in L2, and nothing has reset since.
TWOFOUR_EMULATOR_API std::size_t persisting_bytes();

}  // namespace twofour::emulator
