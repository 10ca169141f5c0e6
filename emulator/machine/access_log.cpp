#include "machine/access_log.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "machine/cluster.hpp"

namespace twofour::emulator {
namespace {

constexpr Word kWordBytes = 4;

bool alike(const Access& a, const Access& b) {
  return a.kind == b.kind && a.strong == b.strong && a.collective == b.collective;
}

}  // namespace

bool Access::conflicts_with(const Access& earlier) const {
  if (earlier.strong && strong) return false;
  if ((compares && !earlier.writes()) || (earlier.compares && !writes())) return false;
  if (earlier.writes() && writes()) return !redundant;  // either order leaves the same bytes
  return earlier.writes() || writes();
}

AccessLog::AccessLog(Word bytes, FaultKind race, std::function<std::string(Word)> describe)
    : race_(race),
      describe_(std::move(describe)),
      histories_(round_up(bytes, kWordBytes) / kWordBytes) {}

void AccessLog::check(const Warp& warp, unsigned lane, Word offset, Word length,
                      const Access& access, const Agent* agent) {
  const Ordering& ordering = warp.block().ordering();
  if (epoch_ != ordering.epoch()) {
    epoch_ = ordering.epoch();
    records_.clear();
    first_free_ = kNone;
  }
  // Accesses are aligned, so each lies within one word or is made of whole words.
  const Word bytes = low_bits(std::min(length, kWordBytes)) << (offset % kWordBytes);
  const unsigned id = agent ? agent->id : warp.id(lane);
  const Record now{access,
                   lane_bit(id % kWarpSize),
                   agent ? agent->time : ordering.time(warp.id()),
                   static_cast<std::uint16_t>(id / kWarpSize),
                   static_cast<std::uint8_t>(bytes),
                   kNone};
  for (Word word = offset / kWordBytes; word * kWordBytes < offset + length; ++word) {
    check_word(warp, lane, word, now);
  }
}

void AccessLog::check_word(const Warp& warp, unsigned lane, Word word, const Record& now) {
  History& history = histories_[word];
  if (history.copy_pc != kNone) {
    warp.fail(FaultKind::kEarlyAccess, lane,
              text(now.access.writes() ? "writes " : "reads ", describe_(word * kWordBytes),
                   ", which the cp.async at line ", warp.line_of(history.copy_pc),
                   " may still be filling"));
  }
  if (history.epoch != epoch_) history = {epoch_, kNone, kNone};

  // A plain write that passes the check comes after every record, and stands for them from now on.
  const bool supersedes = now.access.writes() && !now.access.strong && !now.access.redundant;
  bool merged = false;
  for (unsigned* link = &history.first; *link != kNone;) {
    Record& earlier = records_[*link];
    const bool same_warp = earlier.warp == now.warp;
    if ((earlier.bytes & now.bytes) != 0 && now.access.conflicts_with(earlier.access) &&
        !(same_warp && earlier.access.collective)) {
      check_order(warp, lane, word, now, earlier);
    }
    if (supersedes) {
      earlier.bytes -= earlier.bytes & now.bytes;
    } else if (same_warp && earlier.bytes == now.bytes && alike(earlier.access, now.access)) {
      const bool joins = earlier.time == now.time && earlier.access.pc == now.access.pc;
      earlier.lanes = joins ? earlier.lanes | now.lanes : earlier.lanes & ~now.lanes;
      merged = merged || joins;
    }
    if (earlier.bytes != 0 && earlier.lanes != 0) {
      link = &earlier.next;
    } else {
      const unsigned next = earlier.next;
      earlier.next = first_free_;
      first_free_ = *link;
      *link = next;
    }
  }
  if (merged) return;
  Record record = now;
  record.next = history.first;
  history.first = store(record);
}

void AccessLog::check_order(const Warp& warp, unsigned lane, Word word, const Record& now,
                            const Record& earlier) const {
  const Cluster& cluster = warp.block().cluster();
  const Ordering& ordering = warp.block().ordering();
  const bool was_agent = ordering.is_agent(earlier.warp * kWarpSize);
  const bool follows_own = now.access.pipelined && earlier.warp == now.warp;
  const LaneMask lanes = follows_own ? earlier.lanes & ~now.lanes : earlier.lanes;
  const auto action = [&] {
    return text(now.access.writes() ? "writes " : "reads ",
                describe_(word * kWordBytes + first_lane(earlier.bytes & now.bytes)));
  };
  const auto by_thread = [&](LaneMask culprits) {
    return text(action(), ", which ",
                cluster.describe_thread(earlier.warp * kWarpSize + first_lane(culprits)),
                earlier.access.writes() ? " wrote" : " read", " at line ",
                warp.line_of(earlier.access.pc));
  };

  if (const LaneMask unseen = ordering.unseen(warp.id(lane), earlier.warp, lanes, earlier.time)) {
    return warp.race(was_agent ? FaultKind::kUnfinished : race_, lane, earlier.access.pc, [&] {
      return !was_agent ? by_thread(unseen) + ", with no barrier between the two"
                        : text(action(), ", which the work issued at line ",
                               warp.line_of(earlier.access.pc), " may still be ",
                               earlier.access.writes() ? "writing" : "reading");
    });
  }
  if (was_agent || now.access.writes() || !ordering.is_agent(now.warp * kWarpSize)) return;
  if (const LaneMask stale = ordering.unfenced(warp.id(lane), earlier.warp, lanes, earlier.time)) {
    warp.fail(FaultKind::kMissingFence, lane,
              by_thread(stale) + ", with no fence.proxy.async between the two");
  }
}

unsigned AccessLog::store(const Record& record) {
  if (first_free_ == kNone) {
    records_.push_back(record);
    return static_cast<unsigned>(records_.size() - 1);
  }
  const unsigned index = first_free_;
  first_free_ = records_[index].next;
  records_[index] = record;
  return index;
}

void AccessLog::begin_copy(const Warp& warp, unsigned lane, Word offset, Word length) {
  check(warp, lane, offset, length, {.kind = Access::Kind::kWrite, .pc = warp.pc()});
  for (Word at = offset; at < offset + length; at += kWordBytes) {
    histories_[at / kWordBytes].copy_pc = warp.pc();
  }
}

void AccessLog::end_copy(const Warp& warp, unsigned lane, Word offset, Word length) {
  const unsigned pc = histories_[offset / kWordBytes].copy_pc;
  for (Word at = offset; at < offset + length; at += kWordBytes) {
    histories_[at / kWordBytes].copy_pc = kNone;
  }
  check(warp, lane, offset, length, {.kind = Access::Kind::kWrite, .pc = pc});
}

}  // namespace twofour::emulator
