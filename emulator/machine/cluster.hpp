// Blocks that run together and reach each other's shared memory. A launch that asks for no
// clusters has one for each block.
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "machine/block.hpp"
#include "machine/global_log.hpp"

namespace twofour::emulator {

class Cluster {
 public:
  Cluster(const Launch& launch, Word number, GlobalLog& global_log);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  enum class Outcome {
    kFinished,
    kAdvanced,  // it got somewhere, and now only spins
    kStalled,   // it did nothing but spin
  };

  // Gives the warps turns until they finish, or seem only to spin.
  Outcome run();

  // The same, when no other cluster can move: kStalled is now a deadlock, so it takes more proof.
  Outcome run_last_chance();
  [[noreturn]] void fail_spinning();

  const Launch& launch() const { return launch_; }
  Word number() const { return number_; }
  std::deque<Block>& blocks() { return blocks_; }
  std::span<Warp* const> warps() const { return warps_; }
  Ordering& ordering() { return ordering_; }
  GlobalLog& global_log() { return global_log_; }
  Pasts& others() { return others_; }

  // By its id. It names the block only where there are several.
  std::string describe_thread(unsigned id) const;

  // Something has happened that a spinning thread might be waiting for.
  void note_progress() { progressed_ = true; }

  // Should nothing move any more, this is the fault. One with a cause goes before a mere spin.
  struct Spin {
    Warp* warp;
    unsigned lane;
    unsigned pc;
    FaultKind kind = FaultKind::kDeadlock;
    std::string cause = {};
  };
  void note_spin(Spin spin);

  // False if these two instructions have raced here before.
  bool is_new_race(unsigned pc, unsigned earlier_pc) {
    return races_.emplace(pc, earlier_pc).second;
  }

 private:
  Outcome run(unsigned patience);
  Word fingerprint();
  void give_turn(Warp& warp);

  const Launch& launch_;
  Word number_;
  GlobalLog& global_log_;
  Ordering ordering_;
  Pasts others_;
  std::deque<Block> blocks_;
  std::vector<Warp*> warps_;
  std::set<std::pair<unsigned, unsigned>> races_;

  // Of the current round.
  bool progressed_ = false;
  std::optional<Spin> spin_;
};

}  // namespace twofour::emulator
