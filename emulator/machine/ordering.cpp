#include "machine/ordering.hpp"

#include <algorithm>

namespace twofour::emulator {
namespace {

void extend(Clock& clock, std::size_t size) { clock.resize(std::max(clock.size(), size)); }

}  // namespace

void merge(Clock& clock, const Clock& other) {
  extend(clock, other.size());
  for (std::size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

void release(Clock& clock, Agent& agent) {
  extend(clock, agent.id + 1);
  clock[agent.id] = std::max(clock[agent.id], agent.time++);
}

LaneMask Ordering::missing(unsigned observer, unsigned first, LaneMask lanes, Time time) const {
  if (lanes == 0 || seen_.empty() || !seen_[observer]) return lanes;
  for (const unsigned lane : EachLane{lanes}) {
    if (has_seen(*seen_[observer], first + lane, time)) lanes &= ~lane_bit(lane);
  }
  return lanes;
}

LaneMask Ordering::unseen(unsigned observer, unsigned warp, LaneMask lanes, Time time) const {
  if (observer / kWarpSize == warp) lanes &= ~lane_bit(observer % kWarpSize);
  return missing(observer, warp * kWarpSize, lanes, time);
}

LaneMask Ordering::unfenced(unsigned observer, unsigned warp, LaneMask lanes, Time time) const {
  return missing(observer, threads() + warp * kWarpSize, lanes, time);
}

void Ordering::release(Clock& clock, unsigned warp, LaneMask lanes) {
  extend(clock, threads());
  const Clock* merged = nullptr;
  for (const unsigned lane : EachLane{lanes}) {
    if (const Clock* seen = seen_by(warp, lane).get(); seen && seen != merged) {
      merge(clock, *seen);
      merged = seen;
    }
    clock[warp * kWarpSize + lane] = time_[warp];
  }
  ++time_[warp];
}

// Lanes that shared a clock share the changed one.
template <class Change>
void Ordering::update(unsigned warp, LaneMask lanes, const Change& change) {
  std::shared_ptr<const Clock> before;
  std::shared_ptr<const Clock> after;
  for (const unsigned lane : EachLane{lanes}) {
    std::shared_ptr<const Clock>& seen = seen_by(warp, lane);
    if (!after || seen != before) {
      Clock changed = seen ? *seen : Clock();
      change(changed);
      before = seen;
      after = std::make_shared<const Clock>(std::move(changed));
    }
    seen = after;
  }
}

void Ordering::acquire(const Clock& clock, unsigned warp, LaneMask lanes) {
  if (!clock.empty()) update(warp, lanes, [&](Clock& seen) { merge(seen, clock); });
}

void Ordering::fence_proxy(unsigned warp, LaneMask lanes) {
  update(warp, lanes, [&](Clock& seen) {
    extend(seen, 2 * threads());
    Time* const fenced = &seen[threads()];
    for (unsigned id = 0; id < threads(); ++id) fenced[id] = std::max(fenced[id], seen[id]);
    for (const unsigned lane : EachLane{lanes}) fenced[warp * kWarpSize + lane] = time_[warp];
  });
  ++time_[warp];
}

void Ordering::synchronize_lanes(unsigned warp, LaneMask lanes) {
  Clock clock;
  release(clock, warp, lanes);
  acquire(clock, warp, lanes);
}

std::shared_ptr<const Clock>& Ordering::seen_by(unsigned warp, unsigned lane) {
  if (seen_.empty()) seen_.resize(threads());
  return seen_[warp * kWarpSize + lane];
}

}  // namespace twofour::emulator
