// The record of accesses that finds races in a memory of one block.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/fault.hpp"
#include "machine/ordering.hpp"

namespace twofour::emulator {

class Warp;

struct Access {
  enum class Kind : std::uint8_t { kRead, kWrite };

  Kind kind = Kind::kRead;
  bool strong = false;      // atomic or relaxed: two such accesses do not race
  bool compares = false;    // a compare-and-swap, whose loop starts from a plain read's guess
  bool collective = false;  // done before any lane of the warp goes on, as ldmatrix is
  bool redundant = false;   // a write of the bytes that are there already
  bool pipelined = false;   // it comes after all that its agent was given earlier
  unsigned pc = 0;

  bool writes() const { return kind == Kind::kWrite; }
  bool conflicts_with(const Access& earlier) const;
};

class AccessLog {
 public:
  // `describe` puts an offset in words.
  AccessLog(Word bytes, FaultKind race, std::function<std::string(Word)> describe);

  // Reports a race with an earlier access. With an agent, the thread only issues this one.
  void check(const Warp& warp, unsigned lane, Word offset, Word length, const Access& access,
             const Agent* agent = nullptr);

  // A cp.async owns its destination from when it is issued until it lands.
  void begin_copy(const Warp& warp, unsigned lane, Word offset, Word length);
  void end_copy(const Warp& warp, unsigned lane, Word offset, Word length);

 private:
  static constexpr unsigned kNone = ~0U;

  // Accesses to some bytes of one word, by lanes of one warp at one time.
  struct Record {
    Access access;
    LaneMask lanes;
    Time time;
    std::uint16_t warp;
    std::uint8_t bytes;  // one bit each
    unsigned next;
  };

  struct History {
    Word epoch = 0;  // records of an earlier epoch are void
    unsigned first = kNone;
    unsigned copy_pc = kNone;
  };

  void check_word(const Warp& warp, unsigned lane, Word word, const Record& now);
  void check_order(const Warp& warp, unsigned lane, Word word, const Record& now,
                   const Record& earlier) const;
  unsigned store(const Record& record);

  FaultKind race_;
  std::function<std::string(Word)> describe_;
  std::vector<History> histories_;  // by 4-byte word
  std::vector<Record> records_;     // of `epoch_`, in linked lists
  unsigned first_free_ = kNone;
  Word epoch_ = 0;
};

}  // namespace twofour::emulator
