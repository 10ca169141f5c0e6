// This back end's names, for the sources that every back end compiles.
#pragma once

#include "hip/device.hpp"
#include "twofour/hip.hpp"
#include "twofour/twofour_hip.h"

#define TWOFOUR_MAKER hip
#define TWOFOUR_C_NAME(name) twofour_hip_##name
#define TWOFOUR_PYTHON_MODULE _hip

namespace twofour::hip {

inline constexpr const char* kName = "hip";
inline constexpr const char* kArchitecturePrefix = "gfx";
inline constexpr const char* kProcessors = "CUs";

}  // namespace twofour::hip
