// A block's local data share, which finds races and counts bank conflicts.
//
// s_barrier waits for no access. So one wave's access comes before another's only if the first wave
// has waited for it, and the two have met at a barrier since.
#pragma once

#include "amd/counters.hpp"
#include "amd/wave.hpp"

namespace twofour::emulator::amd {

class Lds {
 public:
  enum class Use { kRead, kWrite, kAtomic };

  Lds(U32 bytes, unsigned waves);

  // Checks one lane's access, and gives its bytes.
  std::byte* reach(const Wave& wave, const Ticket& ticket, U32 address, U32 bytes, Use use);

  void pass_barrier(const Wave& wave) { settled_.at(wave.index) = wave.ended(kLds); }

 private:
  // The tickets of one wave's latest accesses to one word.
  struct Record {
    U32 read = 0;
    U32 write = 0;
    U32 atomic = 0;
  };

  void check_word(const Wave& wave, const Ticket& ticket, U32 word, Use use);

  std::vector<std::byte> bytes_;
  std::vector<bool> is_written_;  // by word
  std::vector<Record> records_;   // by word, then by wave
  std::vector<U32> settled_;      // by wave: the last ticket that every other wave has seen end
};

// For one access of `bytes` by each of `lanes`.
void count_banks(const PerLane<U32>& addresses, U64 lanes, U32 bytes, Lds::Use use,
                 Counters& counters);

}  // namespace twofour::emulator::amd
