#include "machine/global_log.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "machine/cluster.hpp"

namespace twofour::emulator {
namespace {

void learn(Pasts& known, const Pasts& news) {
  for (const auto& [cluster, past] : news) {
    std::shared_ptr<const Past>& entry = known[cluster];
    if (!entry || entry == past) {
      entry = past;
      continue;
    }
    Past both{std::max(entry->epoch, past->epoch), entry->clock};
    merge(both.clock, past->clock);
    entry = both.epoch == past->epoch && both.clock == past->clock
                ? past
                : std::make_shared<const Past>(both);
  }
}

}  // namespace

void GlobalLog::Page::narrow_to(Word cell_bytes) {
  const Word parts = kBytes / cell_bytes / cells.size();
  if (parts <= 1) return;
  std::vector<Cell> narrower(cells.size() * parts);
  for (Word i = 0; i < narrower.size(); ++i) narrower[i] = cells[i / parts];
  cells = std::move(narrower);
}

void GlobalLog::check(const Warp& warp, unsigned lane, Word address, Word length,
                      const Access& access) {
  const Word grain = Word{1} << std::countr_zero(address | length);
  for (const Word end = address + length; address < end;) {
    Page& page = pages_[address / Page::kBytes];
    page.narrow_to(grain);
    const Word cell_bytes = Page::kBytes / page.cells.size();
    do {
      check_cell(warp, lane, address, access, page.cells[address % Page::kBytes / cell_bytes]);
      address += cell_bytes;
    } while (address < end && address % Page::kBytes != 0);
  }
}

void GlobalLog::check_cell(const Warp& warp, unsigned lane, Word address, const Access& access,
                           Cell& cell) {
  Cluster& cluster = warp.block().cluster();
  const Ordering& ordering = cluster.ordering();
  const Record now{static_cast<std::uint32_t>(cluster.number()),
                   static_cast<std::uint32_t>(ordering.epoch()),
                   ordering.time(warp.id()),
                   warp.pc(),
                   static_cast<std::uint16_t>(warp.id(lane)),
                   access.strong,
                   access.compares};
  const auto is_seen = [&](const Record& earlier) {
    if (earlier.cluster == now.cluster) {
      return earlier.epoch < now.epoch ||
             ordering.unseen(now.thread, earlier.thread / kWarpSize,
                             lane_bit(earlier.thread % kWarpSize), earlier.time) == 0;
    }
    const auto past = cluster.others().find(earlier.cluster);
    return past != cluster.others().end() &&
           (earlier.epoch < past->second->epoch ||
            has_seen(past->second->clock, earlier.thread, earlier.time));
  };
  const auto check_after = [&](const Record& earlier, Access::Kind kind) {
    if (earlier.time == 0 || !access.conflicts_with({kind, earlier.strong, earlier.compares}) ||
        is_seen(earlier))
      return;
    warp.race(FaultKind::kGlobalRace, lane, earlier.pc, [&] {
      const Launch& launch = cluster.launch();
      return text(access.writes() ? "writes " : "reads ", launch.memory->describe(address),
                  ", which ", launch.describe_thread(earlier.cluster, earlier.thread),
                  kind == Access::Kind::kWrite ? " wrote" : " read", " at line ",
                  warp.line_of(earlier.pc), ", with nothing to order the two");
    });
  };

  check_after(cell.write, Access::Kind::kWrite);
  if (access.writes()) {
    check_after(cell.last_read, Access::Kind::kRead);
    check_after(cell.other_read, Access::Kind::kRead);
    // Whoever has seen the earlier write of the same bytes may read them.
    if (!access.redundant || cell.write.time == 0) cell.write = now;
    return;
  }
  const bool has_other_cluster =
      cell.other_read.time != 0 && cell.other_read.cluster != now.cluster;
  if (cell.last_read.cluster != now.cluster ||
      (cell.last_read.thread != now.thread && !has_other_cluster)) {
    cell.other_read = cell.last_read;
  }
  cell.last_read = now;
}

void GlobalLog::publish(const Warp& warp, unsigned lane, Word address) {
  Cluster& cluster = warp.block().cluster();
  Past own{cluster.ordering().epoch(), {}};
  warp.release(own.clock, lane_bit(lane));
  learn(flags_[address], cluster.others());
  learn(flags_[address], {{cluster.number(), std::make_shared<const Past>(std::move(own))}});
}

void GlobalLog::observe(const Warp& warp, unsigned lane, Word address) {
  const auto flag = flags_.find(address);
  if (flag == flags_.end()) return;
  Cluster& cluster = warp.block().cluster();
  learn(cluster.others(), flag->second);
  if (const auto own = cluster.others().extract(cluster.number()))
    warp.acquire(own.mapped()->clock, lane_bit(lane));
}

}  // namespace twofour::emulator
