// The registers of one warp that a wgmma is still using, and those that it may not use yet.
//
// In PTX the compiler copies a value from register to register at will, and ptxas makes the copies
// one. So a plain mov passes a hold on, and is no use of the register.
#pragma once

#include <vector>

#include "machine/kernel.hpp"

namespace twofour::emulator {

class RegisterHolds {
 public:
  enum class Use { kSums, kOperand, kMetadata };

  explicit RegisterHolds(unsigned registers) : entries_(registers) {}

  // For the instruction that the warp is about to execute, unless that is a wgmma.
  void check(const Warp& warp);

  // For each register of a wgmma. Groups count from 1.
  void hold(const Warp& warp, unsigned index, Use use, Word group);

  void fence() { ++fences_; }
  void finish_groups(Word last) { finished_ = std::max(finished_, last); }

 private:
  struct Entry {
    Word group = 0;
    Word fences = 0;  // before its last ordinary use
    unsigned pc = 0;  // of the wgmma
    Use use = Use::kSums;
  };

  bool is_held(const Entry& entry) const { return entry.group > finished_; }

  std::vector<Entry> entries_;
  Word fences_ = 0;
  Word finished_ = 0;
};

}  // namespace twofour::emulator
