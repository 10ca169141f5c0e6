// Which accesses happen before which, among the threads of one cluster.
//
// Each warp has a time, which advances whenever some of its lanes release their past. A thread
// knows, for every other, up to what time it has seen that thread's accesses: a vector clock.
// Lanes with the same history share one clock. A barrier of all the threads needs no clocks:
// it starts a new epoch, and everything in earlier epochs happens before everything in this one.
//
//   a clock   | each thread | each thread, up to a proxy fence | each agent |
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/bits.hpp"

namespace twofour::emulator {

using Time = std::uint32_t;
using Clock = std::vector<Time>;  // it knows nothing of what lies past its end

// Hardware that works beside the threads: a copy engine, or the tensor cores. Its accesses are made
// when they are issued, but in its name, so they race with everything until a thread has waited for
// them. Thus they take as long as the rules allow, whatever order the warps run in.
struct Agent {
  unsigned id = 0;  // as if it were a thread
  Time time = 1;
};

class Ordering {
 public:
  explicit Ordering(unsigned warps) : time_(warps, 1) {}

  Word epoch() const { return epoch_; }
  Time time(unsigned warp) const { return time_[warp]; }

  Agent new_agent() { return {2 * threads() + agents_++}; }
  bool is_agent(unsigned id) const { return id >= threads(); }

  // Those of a warp's `lanes` whose accesses at `time` the thread `observer` has not seen.
  LaneMask unseen(unsigned observer, unsigned warp, LaneMask lanes, Time time) const;
  // The same, as an agent that `observer` sets to work sees them.
  LaneMask unfenced(unsigned observer, unsigned warp, LaneMask lanes, Time time) const;

  // Adds what the lanes have done and seen to `clock`.
  void release(Clock& clock, unsigned warp, LaneMask lanes);

  // The lanes have now seen what `clock` holds.
  void acquire(const Clock& clock, unsigned warp, LaneMask lanes);

  // What the lanes have done and seen, agents will see too.
  void fence_proxy(unsigned warp, LaneMask lanes);

  void synchronize_lanes(unsigned warp, LaneMask lanes);
  void start_epoch() { ++epoch_; }

 private:
  unsigned threads() const { return static_cast<unsigned>(time_.size()) * kWarpSize; }
  std::shared_ptr<const Clock>& seen_by(unsigned warp, unsigned lane);
  LaneMask missing(unsigned observer, unsigned first, LaneMask lanes, Time time) const;

  template <class Change>
  void update(unsigned warp, LaneMask lanes, const Change& change);

  Word epoch_ = 1;
  unsigned agents_ = 0;
  std::vector<Time> time_;
  std::vector<std::shared_ptr<const Clock>> seen_;  // by thread; empty until a clock is needed
};

inline bool has_seen(const Clock& clock, unsigned id, Time time) {
  return id < clock.size() && clock[id] >= time;
}

// Raises each entry of `clock` to that of `other`.
void merge(Clock& clock, const Clock& other);

// Adds what the agent has been given so far to `clock`.
void release(Clock& clock, Agent& agent);

}  // namespace twofour::emulator
