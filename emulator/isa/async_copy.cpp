// cp.async, from global to shared memory, and its groups.
#include "isa/async_copy.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "isa/families.hpp"
#include "isa/mbarrier.hpp"
#include "isa/memory_order.hpp"

namespace twofour::emulator {

AsyncCopies::Queue& AsyncCopies::queue_of(unsigned thread) {
  if (thread >= queues_.size()) queues_.resize(thread + 1);
  return queues_[thread];
}

void AsyncCopies::start(Warp& warp, unsigned lane, const Copy& copy) {
  warp.block().shared().accesses().begin_copy(warp, lane, copy.to.offset, copy.bytes);
  Queue& queue = queue_of(warp.thread(lane));
  queue.in_flight.push_back({copy, queue.groups});
  ++queue.started;
}

void AsyncCopies::wait_for_groups(Warp& warp, unsigned lane, Word pending) {
  const Queue& queue = queue_of(warp.thread(lane));
  while (!queue.in_flight.empty() && queue.in_flight.front().group + pending < queue.groups) {
    land_oldest(warp, lane);
  }
}

void AsyncCopies::land_before(Warp& warp, unsigned lane, Word number) {
  const Queue& queue = queue_of(warp.thread(lane));
  while (queue.started - queue.in_flight.size() < number) land_oldest(warp, lane);
}

// It lands as a write by its own thread, which others see only after a barrier.
void AsyncCopies::land_oldest(Warp& warp, unsigned lane) {
  Queue& queue = queue_of(warp.thread(lane));
  const Copy& copy = queue.in_flight.front().copy;
  warp.block().shared().accesses().end_copy(warp, lane, copy.to.offset, copy.bytes);
  std::byte* copied_end = std::copy_n(copy.from, copy.source_bytes, copy.to.data);
  std::fill(copied_end, copy.to.data + copy.bytes, std::byte{0});
  std::fill_n(copy.to.undefined, copy.bytes, std::byte{0});
  warp.block().note_progress();
  queue.in_flight.pop_front();
}

namespace {

// Operands: [to], [from], bytes [, source bytes | ignore the source] [, cache policy]
Action start_copy(Decoder& decoder) {
  const bool bypasses_l1 = decoder.required("ca cg") == "cg";
  if (decoder.space("shared") != Space::kShared || decoder.space("global") != Space::kGlobal) {
    decoder.unsupported("expected .shared.global");
  }
  const Address to = decoder.address(0, Space::kShared);
  const Address from = decoder.address(1, Space::kGlobal);
  const Word bytes = decoder.operand(2).is_literal() ? decoder.operand(2).value : 0;
  if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8))) {
    decoder.malformed("cp.async.ca copies 4, 8 or 16 bytes, and cp.async.cg 16");
  }
  const bool hinted = decoder.statement().name.find("cache_hint") != std::string::npos;
  const bool limited = decoder.operand_count() > (hinted ? 4 : 3);
  const bool by_predicate = limited && !decoder.operand(3).name.empty() &&
                            decoder.assembler().find(decoder.operand(3).name).type == kPredicate;
  const Source limit =
      limited ? decoder.source(3, by_predicate ? kPredicate : kU32) : Source{kU32, bytes};
  read_cache_hints(decoder, limited ? 4 : 3);

  return [=](Warp& warp, LaneMask lanes) {
    const Lanes targets = warp.addresses(to, lanes);
    const Lanes sources = warp.addresses(from, lanes);
    const Lanes limits = warp.read_defined(limit, lanes, "the size of a copy");
    Request write(warp, Request::Kind::kWrite, Space::kShared, bytes);
    Request read(warp, Request::Kind::kRead, Space::kGlobal, bytes);
    auto& copies = warp.block().state<AsyncCopies>();
    for (const unsigned lane : EachLane{lanes}) {
      const Word source_bytes = by_predicate ? (1 - limits[lane]) * bytes : limits[lane];
      if (source_bytes > bytes) {
        warp.fail(FaultKind::kIllegalOperand, lane,
                  text("a copy of ", bytes, " bytes cannot read ", source_bytes));
      }
      const Place target = write.locate(lane, targets[lane]);
      const Place source =
          source_bytes == 0 ? Place{} : read.locate(lane, sources[lane], source_bytes);
      if (source_bytes != 0) check_read(warp, lane, source, source_bytes);
      copies.start(warp, lane, {target, source.data, bytes, source_bytes});
    }
    write.count();
    read.count();
  };
}

// wait_all is a commit, then a wait that leaves nothing pending.
Action manage_groups(Decoder& decoder, std::string_view operation) {
  decoder.instruction().counter = &Class::barrier;
  const bool commits = operation != "wait_group";
  const bool waits = operation != "commit_group";
  const Word pending = commits ? 0 : kU32.extend(decoder.literal(0));
  return [=](Warp& warp, LaneMask lanes) {
    auto& copies = warp.block().state<AsyncCopies>();
    for (const unsigned lane : EachLane{lanes}) {
      if (commits) copies.commit_group(warp.thread(lane));
      if (waits) copies.wait_for_groups(warp, lane, pending);
    }
  };
}

Action copy_async(Decoder& decoder) {
  decoder.required("async");
  decoder.require(80, 70);
  if (decoder.flag("bulk")) return bulk_copy(decoder);
  if (decoder.flag("mbarrier")) return arrive_after_copies(decoder);
  const std::string_view operation = decoder.optional("commit_group wait_group wait_all");
  return operation.empty() ? start_copy(decoder) : manage_groups(decoder, operation);
}

constexpr Opcode kOpcodes[] = {{"cp", copy_async, &Class::cp_async}};

}  // namespace

Family async_copy_family() { return kOpcodes; }

}  // namespace twofour::emulator
