// One thread block: its warps, and the state that they share.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <typeindex>
#include <vector>

#include "machine/barriers.hpp"
#include "machine/launch.hpp"
#include "machine/ordering.hpp"
#include "machine/shared_memory.hpp"
#include "machine/warp.hpp"

namespace twofour::emulator {

class Cluster;

class Block {
 public:
  Block(Cluster& cluster, unsigned rank);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  Cluster& cluster() const { return cluster_; }
  const Launch& launch() const { return launch_; }
  const Kernel& kernel() const { return *launch_.kernel; }
  unsigned rank() const { return rank_; }
  Word number() const;  // in the order of starting
  Dim3 index() const;
  Dim3 thread_index(unsigned thread) const { return launch_.block.point(thread); }

  std::span<Warp> warps() { return warps_; }
  Barriers& barriers() { return barriers_; }
  Ordering& ordering() { return ordering_; }
  SharedMemory& shared() { return shared_; }
  TrackedBytes& local() { return local_; }  // each thread's frame in turn
  Counters& counters() { return counters_; }

  // What a family of instructions keeps for each block, made on first use.
  template <class State>
  State& state() {
    std::shared_ptr<void>& stored = states_[typeid(State)];
    if (!stored) stored = std::make_shared<State>();
    return *static_cast<State*>(stored.get());
  }

  Word instructions() const { return counters_.instructions.total; }

  // Counts the instruction that `warp` is about to execute.
  void count(const Warp& warp, unsigned lane) {
    ++(counters_.instructions.*warp.instruction().counter);
    if (++counters_.instructions.total > launch_.budget) fail_over_budget(warp, lane);
  }

  void note_progress();

  // All that any of its threads has done or seen, each now has seen.
  void synchronize();

  // Shared memory ends with its block, so another block's access has to come before that end.
  void check_alive(const Warp& visitor, unsigned lane) const;
  void note_visit(const Warp& visitor, unsigned lane);

  // `check` is given the last warp to exit.
  void at_exit(std::function<void(const Warp&)> check) { exit_checks_.push_back(std::move(check)); }
  void note_exit(const Warp& warp);

  Clock past();

 private:
  struct Visit {
    Time time;
    unsigned pc;
  };

  bool is_alive() const;
  [[noreturn]] void fail_over_budget(const Warp& warp, unsigned lane) const;

  Cluster& cluster_;
  const Launch& launch_;
  unsigned rank_;
  Ordering& ordering_;
  SharedMemory shared_;
  TrackedBytes local_;
  Barriers barriers_;
  std::vector<Warp> warps_;
  std::map<std::type_index, std::shared_ptr<void>> states_;
  std::map<unsigned, Visit> visits_;  // the last of each thread, by its id
  std::vector<std::function<void(const Warp&)>> exit_checks_;
  Counters counters_;
};

}  // namespace twofour::emulator
