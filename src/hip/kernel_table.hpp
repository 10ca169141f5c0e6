// The kernels in the code object, as the host sees them.
#pragma once

#include <string>

#include "gpu/kernel_table.hpp"

namespace twofour::hip {

// What this back end's kernels are to src/gpu: each `const void*` there points to one.
struct Entry {
  std::string name;
  std::size_t argument_bytes;
};

// kernels/entries.hip, compiled for gfx942.
const void* code_object();

gpu::KernelTable kernel_table();
const void* zero_nan_kernel(DType dtype);

}  // namespace twofour::hip
