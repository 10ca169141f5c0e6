#pragma once

#include <array>
#include <string_view>

namespace twofour::compat::nvidia {

// The back end's kernel for each configuration. The first leaves the choice to its planner.
inline constexpr std::array<std::string_view, 5> kKernels = {"", "narrow", "wide64", "wide128",
                                                             "wide"};

}  // namespace twofour::compat::nvidia
