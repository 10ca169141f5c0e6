#include "machine/cluster.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace twofour::emulator {
namespace {

// In rounds that bring nothing but polls which see what they saw before.
constexpr unsigned kShortPatience = 16;
constexpr unsigned kLongPatience = 10'000;

}  // namespace

Cluster::Cluster(const Launch& launch, Word number, GlobalLog& global_log)
    : launch_(launch),
      number_(number),
      global_log_(global_log),
      ordering_(launch.cluster.volume() * launch.block_warps()) {
  for (unsigned rank = 0; rank < launch.cluster.volume(); ++rank) {
    for (Warp& warp : blocks_.emplace_back(*this, rank).warps()) warps_.push_back(&warp);
  }
}

Cluster::Outcome Cluster::run() { return run(kShortPatience); }

// A loop whose registers still change may end by itself, and is left to the budget. The exception
// is a wait at an mbarrier, because libcu++ counts and times its polls there without ever giving
// up.
Cluster::Outcome Cluster::run_last_chance() {
  const Word before = fingerprint();
  const Outcome outcome = run(kLongPatience);
  if (outcome != Outcome::kStalled) return outcome;
  const bool at_mbarrier =
      spin_ && launch_.kernel->code[spin_->pc].counter == &Counters::Instructions::barrier;
  return at_mbarrier || fingerprint() == before ? Outcome::kStalled : Outcome::kAdvanced;
}

Word Cluster::fingerprint() {
  Word sum = 0;
  for (Warp* warp : warps_) sum += warp->registers().fingerprint();
  return sum;
}

Cluster::Outcome Cluster::run(unsigned patience) {
  Outcome outcome = Outcome::kStalled;
  for (unsigned idle_rounds = 0; idle_rounds < patience;) {
    if (std::ranges::none_of(warps_, &Warp::ready)) {
      const auto waiting = std::ranges::find_if(warps_, &Warp::live);
      if (waiting == warps_.end()) return Outcome::kFinished;
      (*waiting)->fail_waiting(FaultKind::kDeadlock, first_lane((*waiting)->live()),
                               "every live thread of the block waits for another");
    }
    progressed_ = false;
    spin_.reset();
    for (Warp* warp : warps_) give_turn(*warp);
    if (progressed_) {
      outcome = Outcome::kAdvanced;
      idle_rounds = 0;
    } else if (spin_) {
      ++idle_rounds;
    }
  }
  return outcome;
}

// A read that comes too early for another warp's write finds nothing there. The race is the better
// diagnosis, so the other warps get the chance to reveal one.
void Cluster::give_turn(Warp& warp) {
  try {
    warp.take_turn();
  } catch (const Fault& fault) {
    if (fault.kind() != FaultKind::kUninitialised) throw;
    for (Warp* other : warps_) {
      try {
        if (other != &warp) other->take_turn();
      } catch (const Fault& later) {
        if (later.kind() == FaultKind::kRace || later.kind() == FaultKind::kUnfinished) throw;
      }
    }
    throw;
  }
}

void Cluster::note_spin(Spin spin) {
  if (!spin_ || (spin_->cause.empty() && !spin.cause.empty())) spin_ = std::move(spin);
}

void Cluster::fail_spinning() {
  const auto [warp, lane, pc, kind, cause] = spin_.value();  // NOLINT(*-unchecked-optional-access)
  warp->jump(lane_bit(lane), pc);
  warp->fail_waiting(kind, lane,
                     cause.empty()
                         ? "the thread spins, and no thread that can run changes what it waits for"
                         : cause);
}

std::string Cluster::describe_thread(unsigned id) const {
  return blocks_.size() > 1 ? launch_.describe_thread(number_, id)
                            : "thread " + to_string(launch_.block.point(id));
}

}  // namespace twofour::emulator
