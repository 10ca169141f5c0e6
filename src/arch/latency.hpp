// Little's law: to sustain a rate through a latency, rate x latency must be in flight.
#pragma once

#include <cstdint>

#include "arch/architectures.hpp"

namespace twofour::arch {

// Both functions answer per SM, and throw std::invalid_argument for an input out of range.

struct ArithmeticWork {
  double latency;  // SM cycles
  int64_t ilp;     // independent instructions that each warp has ready
  int64_t warps;   // resident; at least one for each scheduler
};

struct ArithmeticHiding {
  int64_t in_flight;       // warp instructions, for every issue slot to be used
  int64_t fp32_in_flight;  // the same for the FP32 lanes alone, which can be slower than issue
  int64_t least_ilp;       // with less no number of warps will do: 2 where schedulers issue pairs
  int64_t warps_needed;    // at the given ILP, or at least_ilp if that is more
  int64_t ilp_needed;      // at the given warps
};

ArithmeticHiding hide_arithmetic(const Architecture& arch, const ArithmeticWork& work);

struct MemorySystem {
  double bandwidth;  // bytes a second
  double clock;      // of the SMs, in Hz
  double latency;    // in cycles of that clock, not of the memory's
  int64_t sms;
  int64_t warp_size = 32;
};

struct MemoryWork {
  int64_t load_bytes;   // of one load by one thread
  int64_t loads;        // that each thread has in flight
  int64_t warps;        // resident
  int64_t stage_bytes;  // of one stage of a block's pipeline
  int64_t blocks;       // resident
};

struct MemoryHiding {
  double bytes_per_cycle;  // one SM's share of the bandwidth
  double bytes_in_flight;
  int64_t warps_needed;   // at the given loads
  int64_t loads_needed;   // at the given warps
  int64_t stages_needed;  // those in flight, and the one being read
};

MemoryHiding hide_memory(const MemorySystem& memory, const MemoryWork& work);

}  // namespace twofour::arch
