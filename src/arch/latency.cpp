#include "arch/latency.hpp"

#include <algorithm>
#include <cmath>

#include "arch/numbers.hpp"

namespace twofour::arch {
namespace {

constexpr double kMaxLatency = 100'000;
constexpr int64_t kMaxCount = 1024;

// Rounds up, but not over the last-place error of a quotient that should have been whole.
int64_t whole(double amount) { return static_cast<int64_t>(std::ceil(amount * (1 - 1e-12))); }

}  // namespace

ArithmeticHiding hide_arithmetic(const Architecture& arch, const ArithmeticWork& work) {
  check_range("arithmetic latency", work.latency, 1, kMaxLatency);
  check_count("ilp", work.ilp, 1, kMaxCount);
  check_count("warps", work.warps, arch.pipelines.schedulers, arch.limits.warps);

  const SmPipelines& sm = arch.pipelines;
  const int64_t in_flight = whole(work.latency * sm.issue_slots);
  const int64_t least_ilp = divide_up(sm.issue_slots, sm.schedulers);
  // A scheduler issues from its own warps only, so each has to cover its share by itself.
  const int64_t share = divide_up(in_flight, sm.schedulers);
  return {
      .in_flight = in_flight,
      .fp32_in_flight = whole(work.latency * sm.fp32_lanes / arch.warp_size()),
      .least_ilp = least_ilp,
      .warps_needed = divide_up(share, std::max(work.ilp, least_ilp)) * sm.schedulers,
      .ilp_needed = std::max(least_ilp, divide_up(share, work.warps / sm.schedulers)),
  };
}

MemoryHiding hide_memory(const MemorySystem& memory, const MemoryWork& work) {
  check_range("bandwidth in bytes a second", memory.bandwidth, 1e6, 1e15);
  check_range("clock in Hz", memory.clock, 1e6, 1e11);
  check_range("memory latency", memory.latency, 1, kMaxLatency);
  check_count("SMs", memory.sms, 1, 100'000);
  check_count("bytes per load", work.load_bytes, 1, 32);
  check_count("loads", work.loads, 1, kMaxCount);
  check_count("warps", work.warps, 1, kMaxCount);
  check_count("bytes per stage", work.stage_bytes, 1, 1024 * kKiB);
  check_count("blocks", work.blocks, 1, kMaxCount);

  const double bytes_per_cycle = memory.bandwidth / memory.clock / static_cast<double>(memory.sms);
  const double bytes_in_flight = bytes_per_cycle * memory.latency;
  const int64_t warp_loads = divide_up(whole(bytes_in_flight), memory.warp_size * work.load_bytes);
  return {
      .bytes_per_cycle = bytes_per_cycle,
      .bytes_in_flight = bytes_in_flight,
      .warps_needed = divide_up(warp_loads, work.loads),
      .loads_needed = divide_up(warp_loads, work.warps),
      .stages_needed = 1 + divide_up(whole(bytes_in_flight), work.stage_bytes * work.blocks),
  };
}

}  // namespace twofour::arch
