// A block's tensor memory, from sm_100: 128 lanes by 512 columns of 32 bits.
//
//   an address   | lane, 16 bits | column, 16 bits |
#pragma once

#include <bitset>
#include <map>
#include <vector>

#include "machine/access_log.hpp"
#include "machine/warp.hpp"

namespace twofour::emulator {

class TensorMemory {
 public:
  static constexpr unsigned kLanes = 128;
  static constexpr unsigned kColumns = 512;

  struct Cell {
    std::uint32_t bits = ~0U;
    bool is_defined = false;
  };

  struct Area {
    unsigned lane;
    unsigned column;
    unsigned lanes;
    unsigned columns;

    static Area at(Word address, unsigned lanes, unsigned columns);
  };

  TensorMemory();

  // The first of the columns, or kColumns if there is no room.
  unsigned allocate(Warp& warp, Word columns);
  void release(Warp& warp, Word address, Word columns);
  void forbid_allocations() { may_allocate_ = false; }

  // Checks that the area is allocated, and looks for races. A quarter of a column counts as one
  // word, since that is what one warp reaches.
  void check(const Warp& warp, unsigned lane, const Area& area, Access access, const Agent& agent);

  Cell& at(unsigned lane, unsigned column) { return cells_[lane * kColumns + column]; }

 private:
  std::vector<Cell> cells_;
  std::map<Word, Word> allocations_;  // the number of columns, by the first
  std::bitset<kColumns> allocated_;
  bool may_allocate_ = true;
  AccessLog accesses_;
};

}  // namespace twofour::emulator
