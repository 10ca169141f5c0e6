// The copies that cp.async has started. None lands before something obliges it to.
#pragma once

#include <deque>

#include "isa/decoder.hpp"
#include "machine/request.hpp"

namespace twofour::emulator {

class AsyncCopies {
 public:
  struct Copy {
    Place to;
    const std::byte* from;
    Word bytes;
    Word source_bytes;  // the rest is filled with zeros
  };

  void start(Warp& warp, unsigned lane, const Copy& copy);
  void commit_group(unsigned thread) { ++queue_of(thread).groups; }

  // Lands every committed group but the `pending` newest.
  void wait_for_groups(Warp& warp, unsigned lane, Word pending);

  // The thread's copies are numbered as they start; lands those before `number`.
  Word started(unsigned thread) { return queue_of(thread).started; }
  void land_before(Warp& warp, unsigned lane, Word number);

 private:
  struct Queue {
    struct Entry {
      Copy copy;
      Word group;
    };

    std::deque<Entry> in_flight;
    Word started = 0;
    Word groups = 0;
  };

  Queue& queue_of(unsigned thread);
  void land_oldest(Warp& warp, unsigned lane);

  std::deque<Queue> queues_;
};

}  // namespace twofour::emulator
