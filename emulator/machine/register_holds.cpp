#include "machine/register_holds.hpp"

#include "base/text.hpp"
#include "machine/warp.hpp"

namespace twofour::emulator {

void RegisterHolds::check(const Warp& warp) {
  const Instruction& instruction = warp.instruction();
  const auto fail = [&](std::string_view verb, const Entry& entry) {
    warp.fail(FaultKind::kUnfinished, first_lane(warp.live()),
              text(verb, " a register that the wgmma at line ", warp.line_of(entry.pc),
                   " may still be ", entry.use == Use::kSums ? "writing" : "reading"));
  };
  if (instruction.is_copy) {
    const Entry& from = entries_[instruction.reads.front()];
    Entry& to = entries_[instruction.writes.front()];
    if (is_held(to) && !is_held(from)) fail("writes", to);
    to = from;
    return;
  }
  for (const unsigned index : instruction.reads) {
    Entry& entry = entries_[index];
    if (entry.use != Use::kSums || entry.group == 0) continue;
    if (is_held(entry)) fail("reads", entry);
    entry.fences = fences_;
  }
  for (const unsigned index : instruction.writes) {
    if (is_held(entries_[index])) fail("writes", entries_[index]);
    entries_[index] = {.fences = fences_};
  }
}

void RegisterHolds::hold(const Warp& warp, unsigned index, Use use, Word group) {
  if (index == kNoRegister) return;
  Entry& entry = entries_[index];
  if (use != Use::kMetadata && entry.fences == fences_) {
    warp.fail(FaultKind::kMissingFence, 0,
              text("no wgmma.fence has come since the last use of its ",
                   use == Use::kSums ? "accumulator" : "A", " registers"));
  }
  if (is_held(entry) && (entry.use == Use::kSums) != (use == Use::kSums)) {
    warp.fail(FaultKind::kUnfinished, 0,
              text("takes a register that the wgmma at line ", warp.line_of(entry.pc),
                   " may still be using"));
  }
  entry = {group, entry.fences, warp.pc(), use};
}

}  // namespace twofour::emulator
