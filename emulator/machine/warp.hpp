// Thirty-two threads, each with a program counter of its own.
//
// Lanes at the same instruction run together. A lane is live until it exits, and a live lane is
// ready unless an instruction has suspended it; whoever it waits for resumes it. That is all
// the scheduler knows of barriers, so a new kind of wait needs nothing new here.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fault.hpp"
#include "machine/kernel.hpp"
#include "machine/ordering.hpp"
#include "machine/register_holds.hpp"
#include "machine/registers.hpp"

namespace twofour::emulator {

class Block;

class Warp {
 public:
  Warp(Block& block, unsigned index, LaneMask lanes);

  Block& block() const { return *block_; }
  unsigned index() const { return index_; }
  unsigned thread(unsigned lane) const { return index_ * kWarpSize + lane; }
  // The same two, counted over the cluster.
  unsigned id() const { return id_; }
  unsigned id(unsigned lane) const { return id_ * kWarpSize + lane; }
  LaneMask live() const { return live_; }
  LaneMask exited() const { return launched_ & ~live_; }
  LaneMask ready() const { return live_ & ~suspended_ & ~gathering_; }

  // The instruction being executed.
  unsigned pc() const { return pc_; }
  const Instruction& instruction() const { return (*code_)[pc_]; }
  unsigned line_of(unsigned pc) const { return (*code_)[pc].statement->line; }

  // Runs until every lane has exited, waits or has yielded.
  void take_turn();

  // Operands

  Registers& registers() { return registers_; }
  RegisterHolds& holds() { return holds_; }
  void read(const Source& from, Lanes& values) const;
  Lanes read(const Source& from) const;

  // For values that decide something; `use` completes "it reaches ...".
  Lanes read_defined(const Source& from, LaneMask lanes, std::string_view use) const;
  // For one that must also be the same in all the lanes.
  Word read_uniform(const Source& from, LaneMask lanes, std::string_view use) const;
  Lanes addresses(const Address& address, LaneMask lanes) const;

  // Control

  void jump(LaneMask lanes, unsigned target);
  void exit(LaneMask lanes);
  void suspend(LaneMask lanes);
  void resume(LaneMask lanes);  // at the next instruction
  void yield(LaneMask lanes);

  // A lane has looked at something that it may be waiting for. Seeing the same `observation` at
  // the same instruction again is taken as spinning: the lane yields, and the cluster takes note.
  using Observation = std::array<Word, 3>;  // an address, a value and the like
  void poll(unsigned lane, const Observation& observation);

  // The lanes execute this instruction again, once other warps have had a turn.
  void retry(LaneMask lanes, std::string cause = {});

  // As in Ordering.
  void release(Clock& clock, LaneMask lanes) const;
  void acquire(const Clock& clock, LaneMask lanes) const;

  // Suspends each lane until all the live lanes in its `members` have come to an instruction of
  // the same spelling, each with an `offer`. Then `finish` runs for the lanes of this instruction.
  struct Meeting {
    LaneMask members;
    const Lanes& offers;
    const Undefined& undefined;
  };
  using Finish = std::function<void(Warp&, LaneMask, const Meeting&)>;
  void meet(LaneMask lanes, const Source& members, const Source& offer, const Finish& finish);

  // The last store of each lane since it was at a barrier, by which a barrier tells a thread that
  // has left early from one that has gone around it.
  static constexpr unsigned kNoStore = ~0U;
  void note_store(unsigned lane) { last_stores_[lane] = pc_; }
  void forget_store(unsigned lane) { last_stores_[lane] = kNoStore; }
  unsigned last_store(unsigned lane) const { return last_stores_[lane]; }

  // Faults

  [[noreturn]] void fail(FaultKind kind, unsigned lane, const std::string& detail) const;
  [[noreturn]] void fail_undefined(unsigned lane, unsigned origin, std::string_view use) const;

  // Fails, unless the launch reports races and goes on.
  void race(FaultKind kind, unsigned lane, unsigned earlier_pc,
            const std::function<std::string()>& detail) const;

  // Outside a turn, at the instruction where the lane stands.
  [[noreturn]] void fail_waiting(FaultKind kind, unsigned lane, const std::string& detail);

 private:
  struct Guest {
    LaneMask lanes;
    LaneMask members;
    unsigned pc;
    const Finish* finish;
  };

  Fault fault(FaultKind kind, unsigned lane, const std::string& detail) const;
  void run_path(LaneMask path, unsigned rival_rank);
  bool gather(LaneMask& path);
  LaneMask guarded(LaneMask path) const;
  void move(LaneMask lanes, unsigned pc);
  void finish_meetings();
  [[noreturn]] void fail_divergent(LaneMask present, LaneMask absent) const;

  Block* block_;
  const std::vector<Instruction>* code_;
  unsigned index_;
  unsigned id_;
  Registers registers_;
  RegisterHolds holds_;

  unsigned pc_ = 0;
  std::array<unsigned, kWarpSize> pcs_{};  // stale for the lanes that are running
  LaneMask launched_;
  LaneMask live_;
  LaneMask suspended_ = 0;
  LaneMask gathering_ = 0;   // at an .aligned instruction, until the others come
  LaneMask yielded_ = 0;     // for the rest of this turn
  LaneMask redirected_ = 0;  // by this instruction: they do not simply step to the next

  std::vector<Guest> guests_;
  Lanes offers_{};
  Undefined undefined_offers_;
  std::map<unsigned, std::array<Observation, kWarpSize>> observations_;  // by instruction
  std::array<unsigned, kWarpSize> last_stores_{};
};

}  // namespace twofour::emulator
