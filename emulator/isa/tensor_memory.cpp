#include "isa/tensor_memory.hpp"

#include "base/text.hpp"
#include "machine/block.hpp"

namespace twofour::emulator {
namespace {

constexpr unsigned kQuarters = TensorMemory::kLanes / kWarpSize;
constexpr Word kWordBytes = 4;

std::string describe(Word offset) {
  const Word word = offset / kWordBytes;
  return text("column ", word % TensorMemory::kColumns, " of tensor memory, from lane ",
              word / TensorMemory::kColumns * kWarpSize);
}

}  // namespace

TensorMemory::Area TensorMemory::Area::at(Word address, unsigned lanes, unsigned columns) {
  return {static_cast<unsigned>(field(address, 16, 16)),
          static_cast<unsigned>(field(address, 0, 16)), lanes, columns};
}

TensorMemory::TensorMemory()
    : cells_(kLanes * kColumns),
      accesses_(kQuarters * kColumns * kWordBytes, FaultKind::kTensorRace, describe) {}

unsigned TensorMemory::allocate(Warp& warp, Word columns) {
  if (columns < 32 || columns > kColumns || !std::has_single_bit(columns)) {
    warp.fail(FaultKind::kIllegalOperand, 0,
              text("allocates ", columns, " columns, expected a power of two from 32 to 512"));
  }
  if (!may_allocate_)
    warp.fail(FaultKind::kIllegalOperand, 0, "the block has given up its right to allocate");
  const auto wanted = ~std::bitset<kColumns>() >> (kColumns - columns);
  unsigned first = 0;
  while (first < kColumns && (allocated_ & wanted << first).any()) first += columns;
  if (first == kColumns) return first;
  allocated_ |= wanted << first;
  allocations_[first] = columns;
  warp.block().at_exit([this, first, pc = warp.pc()](const Warp& last) {
    if (!allocations_.contains(first)) return;
    last.fail(FaultKind::kIllegalOperand, 0,
              text("the block exits with the tensor memory of line ", last.line_of(pc)));
  });
  return first;
}

// Whoever gets the columns next will write them.
void TensorMemory::release(Warp& warp, Word address, Word columns) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end() || found->second != columns) {
    warp.fail(FaultKind::kIllegalOperand, 0,
              text("no ", columns, " columns were allocated at ", hex(address)));
  }
  const Agent next_owner = warp.block().ordering().new_agent();
  check(warp, 0, Area::at(address, kLanes, columns), {.kind = Access::Kind::kWrite}, next_owner);
  allocations_.erase(found);
  for (Word column = address; column < address + columns; ++column) {
    allocated_.reset(column);
    for (unsigned lane = 0; lane < kLanes; ++lane) at(lane, column) = {};
  }
  warp.block().note_progress();
}

void TensorMemory::check(const Warp& warp, unsigned lane, const Area& area, Access access,
                         const Agent& agent) {
  for (unsigned column = area.column; column < area.column + area.columns; ++column) {
    if (column < kColumns && allocated_[column] && area.lane + area.lanes <= kLanes) continue;
    warp.fail(FaultKind::kOutOfBounds, lane,
              text("lanes ", area.lane, " to ", area.lane + area.lanes - 1, " of column ", column,
                   " are no tensor memory that the block has allocated"));
  }
  access.pc = warp.pc();
  for (unsigned quarter = area.lane / kWarpSize; quarter * kWarpSize < area.lane + area.lanes;
       ++quarter) {
    accesses_.check(warp, lane, (quarter * kColumns + area.column) * kWordBytes,
                    area.columns * kWordBytes, access, &agent);
  }
}

}  // namespace twofour::emulator
