// This back end's names, for the sources that every back end compiles.
#pragma once

#include "cuda/device.hpp"
#include "twofour/cuda.hpp"
#include "twofour/twofour_cuda.h"

#define TWOFOUR_MAKER cuda
#define TWOFOUR_C_NAME(name) twofour_cuda_##name
#define TWOFOUR_PYTHON_MODULE _cuda

namespace twofour::cuda {

inline constexpr const char* kName = "cuda";
inline constexpr const char* kArchitecturePrefix = "sm_";
inline constexpr const char* kProcessors = "SMs";

}  // namespace twofour::cuda
