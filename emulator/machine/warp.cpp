#include "machine/warp.hpp"

#include <algorithm>
#include <mutex>

#include "base/text.hpp"
#include "machine/cluster.hpp"

namespace twofour::emulator {
namespace {

// Lanes yield after this many instructions, in case they wait for others in a way that `poll`
// does not see.
constexpr Word kLongestTurn = Word{1} << 16U;

}  // namespace

Warp::Warp(Block& block, unsigned index, LaneMask lanes)
    : block_(&block),
      code_(&block.kernel().code),
      index_(index),
      id_(block.rank() * block.launch().block_warps() + index),
      registers_(block.kernel().registers),
      holds_(block.kernel().holds_registers ? block.kernel().registers : 0),
      launched_(lanes),
      live_(lanes) {
  last_stores_.fill(kNoStore);
}

void Warp::take_turn() {
  yielded_ = 0;
  Word turn_end = block_->instructions() + kLongestTurn;
  while (const LaneMask candidates = ready() & ~yielded_) {
    LaneMask path = 0;
    unsigned rank = ~0U;
    unsigned rival_rank = ~0U;
    for (const unsigned lane : EachLane{candidates}) {
      const unsigned lane_rank = (*code_)[pcs_[lane]].rank;
      if (lane_rank == rank) {
        path |= lane_bit(lane);
      } else {
        rival_rank = std::min(rival_rank, std::max(rank, lane_rank));
        if (lane_rank < rank) path = lane_bit(lane);
        rank = std::min(rank, lane_rank);
      }
    }
    if (block_->instructions() < turn_end) {
      run_path(path, rival_rank);
    } else {
      yielded_ |= path;
      turn_end += kLongestTurn;
      block_->note_progress();
    }
  }
  if (gathering_ != 0 && ready() == 0) {
    pc_ = pcs_[first_lane(gathering_)];
    LaneMask present = 0;
    for (const unsigned lane : EachLane{gathering_}) {
      if (pcs_[lane] == pc_) present |= lane_bit(lane);
    }
    fail_divergent(present, live_ & ~present);
  }
}

// Runs the lanes of `path` until they part, wait, or are no longer the first in line.
void Warp::run_path(LaneMask path, unsigned rival_rank) {
  pc_ = pcs_[first_lane(path)];
  do {
    const Instruction& current = instruction();
    if (current.convergence != Convergence::kAny && !gather(path)) return;
    block_->count(*this, first_lane(path));
    redirected_ = 0;
    if (const LaneMask lanes = guarded(path)) {
      if (block_->kernel().holds_registers) holds_.check(*this);
      current.run(*this, lanes);
    }
    if (redirected_ != 0 || (yielded_ & path) != 0) return move(path & ~redirected_, pc_ + 1);
    ++pc_;
  } while (instruction().rank < rival_rank);
  move(path, pc_);
}

// Adds to `path` the lanes that wait at this instruction. False if more must come first.
bool Warp::gather(LaneMask& path) {
  if (instruction().convergence == Convergence::kWholeWarp && live_ != kAllLanes) {
    if (guarded(path) == 0) return true;
    fail_divergent(path, ~live_);
  }
  for (const unsigned lane : EachLane{gathering_}) {
    if (pcs_[lane] == pc_) path |= lane_bit(lane);
  }
  if (path != live_ && guarded(path) != 0) {
    move(path, pc_);
    gathering_ |= path;
    return false;
  }
  gathering_ &= ~path;
  const LaneMask lanes = guarded(path);
  if (lanes != 0 && lanes != path) fail_divergent(lanes, path & ~lanes);
  return true;
}

LaneMask Warp::guarded(LaneMask path) const {
  const Source& guard = instruction().guard;
  if (guard.index == kNoRegister) return path;
  const Lanes values = read_defined(guard, path, "a branch or a guard");
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes |= values[lane] << lane;
  return lanes & path;
}

void Warp::read(const Source& from, Lanes& values) const {
  const Type type = from.type;
  if (from.index != kNoRegister) {
    const Lanes& stored = registers_[from.index];
    const Word flip = from.constant;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] = type.extend(stored[lane] ^ flip);
  } else if (from.special) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      values[lane] = type.extend(from.special(*this, lane));
    }
  } else {
    values.fill(type.extend(from.constant));
  }
}

Lanes Warp::read(const Source& from) const {
  Lanes values;
  read(from, values);
  return values;
}

Lanes Warp::read_defined(const Source& from, LaneMask lanes, std::string_view use) const {
  if (!registers_.is_defined(from)) {
    const Undefined undefined = registers_.undefined(from);
    for (const unsigned lane : EachLane{lanes}) {
      if (undefined.bits[lane] != 0) fail_undefined(lane, undefined.origin, use);
    }
  }
  return read(from);
}

Word Warp::read_uniform(const Source& from, LaneMask lanes, std::string_view use) const {
  const Lanes values = read_defined(from, lanes, use);
  for (const unsigned lane : EachLane{lanes}) {
    if (values[lane] == values[first_lane(lanes)]) continue;
    const bool at_barrier = instruction().counter == &Counters::Instructions::barrier;
    fail(at_barrier ? FaultKind::kDivergentBarrier : FaultKind::kDivergentInstruction, lane,
         "the lanes of a warp give different operands");
  }
  return values[first_lane(lanes)];
}

Lanes Warp::addresses(const Address& address, LaneMask lanes) const {
  Lanes result = read_defined(address.base, lanes, "an address");
  const Word mask = low_bits(address.space == Space::kShared ? 32 : address.base.type.bits);
  for (Word& each : result) each = (each + address.offset) & mask;
  return result;
}

void Warp::move(LaneMask lanes, unsigned pc) {
  for (const unsigned lane : EachLane{lanes}) pcs_[lane] = pc;
}

void Warp::jump(LaneMask lanes, unsigned target) {
  move(lanes, target);
  redirected_ |= lanes;
}

void Warp::exit(LaneMask lanes) {
  jump(lanes, pc_);
  live_ &= ~lanes;
  gathering_ = 0;  // they may have been waiting for these lanes: let them look again
  finish_meetings();
  block_->note_exit(*this);
}

void Warp::suspend(LaneMask lanes) {
  jump(lanes, pc_);
  suspended_ |= lanes;
}

void Warp::resume(LaneMask lanes) {
  for (const unsigned lane : EachLane{lanes}) ++pcs_[lane];
  suspended_ &= ~lanes;
}

void Warp::yield(LaneMask lanes) { yielded_ |= lanes; }

void Warp::poll(unsigned lane, const Observation& observation) {
  Observation& last = observations_[pc_][lane];
  if (last == observation) {
    yield(lane_bit(lane));
    block_->cluster().note_spin({this, lane, pc_});
  } else {
    block_->note_progress();
  }
  last = observation;
}

void Warp::retry(LaneMask lanes, std::string cause) {
  jump(lanes, pc_);
  yield(lanes);
  block_->cluster().note_spin(
      {this, first_lane(lanes), pc_, FaultKind::kDeadlock, std::move(cause)});
}

void Warp::release(Clock& clock, LaneMask lanes) const {
  block_->ordering().release(clock, id_, lanes);
}

void Warp::acquire(const Clock& clock, LaneMask lanes) const {
  block_->ordering().acquire(clock, id_, lanes);
}

void Warp::meet(LaneMask lanes, const Source& members, const Source& offer, const Finish& finish) {
  const Lanes masks = read_defined(members, lanes, "a member mask");
  const Lanes values = read(offer);
  const Undefined undefined = registers_.undefined(offer);
  if (undefined || guests_.empty()) undefined_offers_.origin = undefined.origin;
  const std::size_t earlier_guests = guests_.size();
  for (const unsigned lane : EachLane{lanes}) {
    const auto mask = static_cast<LaneMask>(masks[lane]);
    if (!has_lane(mask, lane)) {
      fail(FaultKind::kIllegalOperand, lane, text("the thread is not in its mask ", hex(mask)));
    }
    offers_[lane] = values[lane];
    undefined_offers_.bits[lane] = undefined.bits[lane];
    if (guests_.size() == earlier_guests || guests_.back().members != mask) {
      guests_.push_back({0, mask, pc_, &finish});
    }
    guests_.back().lanes |= lane_bit(lane);
  }
  suspend(lanes);
  finish_meetings();
}

void Warp::finish_meetings() {
  for (std::size_t i = 0; i < guests_.size();) {
    const auto attends = [this, host = guests_[i]](const Guest& guest) {
      return guest.members == host.members &&
             (*code_)[guest.pc].statement->name == (*code_)[host.pc].statement->name;
    };
    LaneMask present = 0;
    for (const Guest& guest : guests_) present |= attends(guest) ? guest.lanes : 0;
    if (present != (guests_[i].members & live_)) {
      ++i;
      continue;
    }
    for (const Guest& guest : guests_) {
      if (attends(guest))
        (*guest.finish)(*this, guest.lanes, {present, offers_, undefined_offers_});
    }
    std::erase_if(guests_, attends);
    resume(present);
  }
}

void Warp::fail(FaultKind kind, unsigned lane, const std::string& detail) const {
  throw fault(kind, lane, detail);
}

void Warp::race(FaultKind kind, unsigned lane, unsigned earlier_pc,
                const std::function<std::string()>& detail) const {
  const Launch& launch = block_->launch();
  if (!launch.report_race) fail(kind, lane, detail());
  if (!block_->cluster().is_new_race(pc_, earlier_pc)) return;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  launch.report_race(fault(kind, lane, detail()));
}

Fault Warp::fault(FaultKind kind, unsigned lane, const std::string& detail) const {
  const Kernel& kernel = block_->kernel();
  return Fault(kind, text(detail, "\n  kernel ", demangle(kernel.function->name), "\n  block ",
                          to_string(block_->index()), ", thread ",
                          to_string(block_->thread_index(thread(lane))), "\n  ",
                          kernel.module->describe(*instruction().statement)));
}

void Warp::fail_undefined(unsigned lane, unsigned origin, std::string_view use) const {
  const bool shuffled = (*code_)[origin].counter == &Counters::Instructions::warp;
  fail(FaultKind::kUninitialised, lane,
       text(shuffled ? "the value of an absent lane" : "uninitialised shared memory",
            ", read at line ", line_of(origin), ", reaches ", use));
}

void Warp::fail_waiting(FaultKind kind, unsigned lane, const std::string& detail) {
  pc_ = pcs_[lane];
  fail(kind, lane, detail);
}

void Warp::fail_divergent(LaneMask present, LaneMask absent) const {
  const unsigned lane = first_lane(absent);
  const bool barrier = instruction().convergence == Convergence::kLiveLanes;
  std::string whereabouts = "is guarded off";
  if (!has_lane(launched_, lane)) {
    whereabouts = "does not exist";
  } else if (!has_lane(live_, lane)) {
    whereabouts = "has exited";
  } else if (has_lane(suspended_ | gathering_, lane)) {
    whereabouts = text("waits at line ", line_of(pcs_[lane]));
  }
  fail(barrier ? FaultKind::kDivergentBarrier : FaultKind::kDivergentInstruction,
       first_lane(present),
       text("the whole warp must execute it together, but lane ", lane, " ", whereabouts));
}

}  // namespace twofour::emulator
