#include "machine/block.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "machine/cluster.hpp"

namespace twofour::emulator {

Block::Block(Cluster& cluster, unsigned rank)
    : cluster_(cluster),
      launch_(cluster.launch()),
      rank_(rank),
      ordering_(cluster.ordering()),
      shared_(*launch_.kernel, launch_.dynamic_shared_bytes) {
  const Word threads = launch_.block.volume();
  local_.data.assign(threads * kernel().local_bytes, std::byte{0xFF});
  local_.undefined.resize(local_.data.size());
  warps_.reserve(launch_.block_warps());
  for (Word first = 0; first < threads; first += kWarpSize) {
    warps_.emplace_back(*this, first / kWarpSize, static_cast<LaneMask>(low_bits(threads - first)));
  }
}

Word Block::number() const { return cluster_.number() * launch_.cluster.volume() + rank_; }
Dim3 Block::index() const { return launch_.block_index(cluster_.number(), rank_); }
void Block::note_progress() { cluster_.note_progress(); }

Clock Block::past() {
  Clock clock;
  for (const Warp& warp : warps_) warp.release(clock, warp.live() | warp.exited());
  return clock;
}

// An epoch is quicker, but would also end the accesses of other blocks and of agents.
void Block::synchronize() {
  if (launch_.cluster.volume() == 1 && !kernel().has_agents) return ordering_.start_epoch();
  const Clock clock = past();
  for (const Warp& warp : warps_) warp.acquire(clock, warp.live());
}

bool Block::is_alive() const { return std::ranges::any_of(warps_, &Warp::live); }

void Block::check_alive(const Warp& visitor, unsigned lane) const {
  if (is_alive()) return;
  visitor.fail(
      FaultKind::kOutOfBounds, lane,
      text("reaches the shared memory of block ", to_string(index()), ", which has exited"));
}

void Block::note_visit(const Warp& visitor, unsigned lane) {
  check_alive(visitor, lane);
  visits_[visitor.id(lane)] = {ordering_.time(visitor.id()), visitor.pc()};
}

void Block::note_exit(const Warp& warp) {
  note_progress();
  barriers_.release_complete(*this);
  if (is_alive()) return;
  for (const auto& check : exit_checks_) check(warp);
  const Clock seen = visits_.empty() ? Clock() : past();
  for (const auto& [id, visit] : visits_) {
    if (has_seen(seen, id, visit.time)) continue;
    warp.fail(FaultKind::kRace, 0,
              text("the block exits, with no barrier since ", cluster_.describe_thread(id),
                   " reached its shared memory at line ", warp.line_of(visit.pc)));
  }
}

void Block::fail_over_budget(const Warp& warp, unsigned lane) const {
  warp.fail(FaultKind::kBudget, lane,
            text("the block has run ", launch_.budget,
                 " warp instructions; TWOFOUR_EMULATOR_BUDGET sets the limit"));
}

}  // namespace twofour::emulator
