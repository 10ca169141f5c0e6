// mbarrier: a barrier in shared memory, whose threads arrive and later test for the phase's end.
#pragma once

#include <string>
#include <vector>

#include "isa/decoder.hpp"
#include "machine/request.hpp"

namespace twofour::emulator {

struct Mbarrier {
  // An arrival that comes once a thread's cp.async have landed.
  struct Deferred {
    Warp* warp;
    unsigned lane;
    Word copies;
  };

  // What the arrivals release is in `arrived` already.
  void arrive(Warp& warp, unsigned lane, Word arrivals);
  void expect(Warp& warp, unsigned lane, Word bytes);

  // For a bulk copy that is being issued. It writes in the name of the agent returned.
  const Agent& take_bytes(Warp& warp, Word bytes);

  // Copies land only when nothing else holds the phase open, and someone is looking.
  void settle(Warp& warp, unsigned lane);

  std::string describe_bytes() const;

  Word expected = 0;
  Word pending = 0;
  Word phase = 0;
  Word awaited_bytes = 0;
  Word sent_bytes = 0;
  std::vector<Deferred> deferred;
  Agent engine;
  Clock arrived;    // what the arrivals so far have released
  Clock completed;  // the same, when the last phase ended
};

Place locate_mbarrier(Warp& warp, unsigned lane, Space space, Word address);
Mbarrier& mbarrier_at(Warp& warp, unsigned lane, Block& owner, Word offset);

// cp.async.mbarrier.arrive
Action arrive_after_copies(Decoder& decoder);

}  // namespace twofour::emulator
