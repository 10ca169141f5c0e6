// What differs between CPUs that have the same instructions.
#pragma once

#include <string_view>

#include "core/arithmetic.hpp"

namespace twofour::cpu {

struct Tuning {
  std::string_view name;
  // The prefetcher runs only a few lines ahead in each page, so a core reads faster from eight
  // places at once than from four.
  bool gains_from_many_streams = false;
  // A core sustains little more than one 64-byte load a cycle, for two multiply-adds.
  bool is_short_of_loads = false;
  // A load that repeats 16 bytes across the vector takes a permute's turn.
  bool broadcasts_take_a_permute = false;
  // With a load of its own for each permute, a core does half as many.
  bool gains_from_shared_spans = false;
  // A permute of floats by a vector of indices takes four times as long as a shuffle of bytes.
  bool has_slow_float_permutes = false;
  // Of one core. These stand where the system does not tell.
  Index l1_bytes = 32 * kKiB;
  Index l2_bytes = kMiB;
};

// The one that TWOFOUR_TUNING names, or else the one that suits this CPU, with this CPU's caches.
const Tuning& current_tuning();

}  // namespace twofour::cpu
