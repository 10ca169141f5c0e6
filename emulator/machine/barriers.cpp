#include "machine/barriers.hpp"

#include "base/text.hpp"
#include "machine/block.hpp"

namespace twofour::emulator {

void Barriers::arrive(Warp& warp, LaneMask lanes, const Arrival& arrival) {
  Block& block = warp.block();
  const unsigned lane = first_lane(lanes);
  if (arrival.barrier >= kCount) {
    warp.fail(FaultKind::kIllegalOperand, lane,
              text("barrier ", arrival.barrier, " is not one of 0 to ", kCount - 1));
  }
  Barrier& barrier = barriers_[arrival.barrier];
  if (barrier.arrived.empty()) {
    barrier.arrived.resize(block.warps().size());
    barrier.threads = arrival.threads;
    barrier.pc = warp.pc();
  }
  const auto fail = [&](std::string_view detail) {
    warp.fail(FaultKind::kDivergentBarrier, lane,
              text("barrier ", arrival.barrier, " is still open from line ",
                   warp.line_of(barrier.pc), ", and ", detail));
  };
  if (arrival.threads != barrier.threads) fail("the two disagree on the number of threads");
  if ((barrier.arrived[warp.index()] & lanes) != 0) fail("this thread has already arrived there");
  const bool aligned = warp.instruction().convergence != Convergence::kAny;
  if (aligned && arrival.threads == 0 && warp.pc() != barrier.pc) {
    fail("the whole block must come to the same instruction");
  }

  for (const unsigned each : EachLane{lanes}) warp.forget_store(each);
  barrier.arrived[warp.index()] |= lanes;
  barrier.votes += arrival.votes;
  if (barrier.threads != 0) warp.release(barrier.clock, lanes);
  if (arrival.waits) {
    barrier.waiters.push_back({&warp, lanes, arrival.finish});
    warp.suspend(lanes);
  }
  if (is_complete(barrier, block)) release(barrier, block);
}

void Barriers::release_complete(Block& block) {
  for (Barrier& barrier : barriers_) {
    if (!barrier.arrived.empty() && is_complete(barrier, block)) release(barrier, block);
  }
}

// The hardware counts whole warps: one has arrived when all its live lanes have.
bool Barriers::is_complete(const Barrier& barrier, Block& block) {
  Word threads = 0;
  bool everyone = true;
  for (const Warp& warp : block.warps()) {
    const LaneMask arrived = barrier.arrived[warp.index()];
    const bool whole = (warp.live() & ~arrived) == 0;
    everyone = everyone && whole;
    if (whole && arrived != 0) threads += kWarpSize;
  }
  return barrier.threads == 0 ? everyone : threads >= barrier.threads;
}

// PTX excuses threads that have exited. That suits an early return, but it would also hide a
// barrier in a branch that only some threads take. Those that missed such a barrier have gone on
// to the code behind it, and their last store shows it.
void Barriers::check_none_went_around(const Barrier& barrier, Block& block) {
  unsigned cleared = Warp::kNoStore;
  for (const Warp& warp : block.warps()) {
    for (const unsigned lane : EachLane{warp.exited() & ~barrier.arrived[warp.index()]}) {
      const unsigned store = warp.last_store(lane);
      if (store == Warp::kNoStore || store == cleared) continue;
      if (leads_to(block.kernel().code, barrier.pc, store)) {
        const Waiter& waiter = barrier.waiters.front();
        waiter.warp->fail_waiting(
            FaultKind::kDivergentBarrier, first_lane(waiter.lanes),
            text("thread ", to_string(block.thread_index(warp.thread(lane))),
                 " missed this barrier, stored at line ", warp.line_of(store), " and exited"));
      }
      cleared = store;
    }
  }
}

void Barriers::release(Barrier& barrier, Block& block) {
  if (barrier.threads == 0) {
    check_none_went_around(barrier, block);
    block.synchronize();
  }
  unsigned threads = 0;
  for (const LaneMask lanes : barrier.arrived) threads += lane_count(lanes);
  for (const Waiter& waiter : barrier.waiters) {
    waiter.warp->acquire(barrier.clock, waiter.lanes);
    if (waiter.finish) (*waiter.finish)(*waiter.warp, waiter.lanes, threads, barrier.votes);
    waiter.warp->resume(waiter.lanes);
  }
  barrier = {};
}

}  // namespace twofour::emulator
