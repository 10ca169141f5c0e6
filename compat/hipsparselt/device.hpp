// The device under the front end. cpu.cpp defines it for one library, and gpu.cpp for the other.
#pragma once

#include <memory>

#include "shared/product.hpp"

namespace twofour::compat::amd {

// Programs look for a GPU with sparse matrix cores before they go on, so the CPU answers as one.
inline constexpr const char* kArchitecture = "gfx942";
inline constexpr int kArchitectureMajor = 9;
inline constexpr int kArchitectureMinor = 4;

// These are ordered by the stream.
void run(const Operands& call, void* stream);
void zero_nan(const MutableMatrixView& matrix, void* stream);  // of one batch
std::shared_ptr<void> allocate(std::size_t bytes, void* stream);

}  // namespace twofour::compat::amd
