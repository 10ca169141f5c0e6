// This folder holds the device code that is the same on every GPU. It is written in CUDA's words,
// over the dialect.cuh of the maker whose kernels include it.
#pragma once

#include <type_traits>
#include <utility>

#include "dialect.cuh"
#include "gpu/arguments.hpp"

#define TWOFOUR_UNROLL _Pragma("unroll")
#define TWOFOUR_NO_UNROLL _Pragma("unroll 1")

namespace twofour::gpu {

// A loop whose index is a constant in each turn.
template <int kCount, class Body>
TWOFOUR_DEVICE void for_each_constant(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

}  // namespace twofour::gpu
