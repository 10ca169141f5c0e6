#include "isa/mbarrier.hpp"

#include <map>

#include "base/text.hpp"
#include "isa/async_copy.hpp"
#include "isa/families.hpp"
#include "isa/lanewise.hpp"

namespace twofour::emulator {
namespace {

constexpr Word kBytes = 8;
constexpr Word kLargestCount = (Word{1} << 20U) - 1;

// The state that an arrival returns: | pending count | phase, 32 bits |
constexpr unsigned kPhaseBits = 32;

using Mbarriers = std::map<Word, Mbarrier>;  // by offset in shared memory

Address read_address(Decoder& decoder, std::size_t position) {
  decoder.flag("acquire release relaxed");
  decoder.flag("cta cluster");
  decoder.type("b64");
  return decoder.address(position, decoder.space("shared"));
}

// Calls `visit` with each barrier that some lanes name, its place and those lanes.
void for_each_barrier(Warp& warp, LaneMask lanes, const Address& address,
                      const std::function<void(Mbarrier&, const Place&, LaneMask)>& visit) {
  const Lanes addresses = warp.addresses(address, lanes);
  while (lanes != 0) {
    const unsigned leader = first_lane(lanes);
    Place place;
    LaneMask group = 0;
    for (const unsigned lane : EachLane{lanes}) {
      if (addresses[lane] != addresses[leader]) continue;
      place = locate_mbarrier(warp, lane, address.space, addresses[lane]);
      check_read(warp, lane, place, kBytes, {.strong = true});
      group |= lane_bit(lane);
    }
    Mbarrier& barrier = mbarrier_at(warp, leader, *place.owner, place.offset);
    barrier.settle(warp, leader);
    visit(barrier, place, group);
    lanes &= ~group;
  }
}

Action initialise(Decoder& decoder) {
  const Address address = read_address(decoder, 0);
  const Source count = decoder.source(1, kU32);
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes addresses = warp.addresses(address, lanes);
    const Lanes counts = warp.read_defined(count, lanes, "an mbarrier");
    for (const unsigned lane : EachLane{lanes}) {
      if (counts[lane] == 0 || counts[lane] > kLargestCount) {
        warp.fail(FaultKind::kIllegalOperand, lane,
                  text("an mbarrier counts from 1 to ", kLargestCount, ", not ", counts[lane]));
      }
      const Place place = locate_mbarrier(warp, lane, address.space, addresses[lane]);
      Payload opaque;
      opaque.put(0, kBytes, counts[lane], 0, 0);
      store(warp, lane, place, kBytes, opaque);
      Mbarrier& barrier = place.owner->state<Mbarriers>()[place.offset] = {};
      barrier.expected = barrier.pending = counts[lane];
    }
  };
}

Action invalidate(Decoder& decoder) {
  const Address address = read_address(decoder, 0);
  return [=](Warp& warp, LaneMask lanes) {
    for_each_barrier(warp, lanes, address, [&](Mbarrier&, const Place& place, LaneMask) {
      place.owner->state<Mbarriers>().erase(place.offset);
    });
  };
}

Action expect_bytes(Decoder& decoder) {
  const Address address = read_address(decoder, 0);
  const Source bytes = decoder.source(1, kU32);
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes counts = warp.read_defined(bytes, lanes, "an mbarrier");
    for_each_barrier(warp, lanes, address, [&](Mbarrier& barrier, const Place&, LaneMask group) {
      for (const unsigned lane : EachLane{group}) barrier.expect(warp, lane, counts[lane]);
    });
  };
}

// The last operand counts bytes with .expect_tx, and otherwise arrivals.
Action arrive(Decoder& decoder, bool drops) {
  const bool must_stay_open = decoder.flag("noComplete");
  const bool expects = decoder.flag("expect_tx");
  const Destination state = decoder.destination(0, kU64);
  const Address address = read_address(decoder, 1);
  const bool counted = must_stay_open || expects || decoder.operand_count() > 2;
  if (counted && !must_stay_open) decoder.require(90);
  const Source count = counted ? decoder.source(2, kU32) : Source{kU32, 1};
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes counts = warp.read_defined(count, lanes, "an mbarrier");
    Lanes states{};
    for_each_barrier(warp, lanes, address, [&](Mbarrier& barrier, const Place&, LaneMask group) {
      warp.release(barrier.arrived, group);
      for (const unsigned lane : EachLane{group}) {
        barrier.settle(warp, lane);
        const Word arrivals = expects ? 1 : counts[lane];
        if (expects) barrier.expect(warp, lane, counts[lane]);
        if (must_stay_open && arrivals == barrier.pending)
          warp.fail(FaultKind::kIllegalOperand, lane, "a .noComplete arrival completes the phase");
        states[lane] = (barrier.pending << kPhaseBits) | field(barrier.phase, 0, kPhaseBits);
        if (drops) barrier.expected -= arrivals;
        barrier.arrive(warp, lane, arrivals);
      }
    });
    warp.registers().write(state, lanes, states);
  };
}

// The operand names a phase, by an arrival's state or by parity. True once that phase is over.
Action test_phase(Decoder& decoder, bool may_sleep) {
  const bool parity = decoder.flag("parity");
  const Destination over = decoder.destination(0, kPredicate);
  const Address address = read_address(decoder, 1);
  const Source phase = decoder.source(2, parity ? kU32 : kU64);
  if (may_sleep && decoder.operand_count() > 3) decoder.source(3, kU32);  // for how long
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes phases = warp.read_defined(phase, lanes, "an mbarrier");
    Lanes results{};
    for_each_barrier(warp, lanes, address, [&](Mbarrier& barrier, const Place& at, LaneMask group) {
      if (at.owner != &warp.block()) {
        warp.fail(FaultKind::kIllegalOperand, first_lane(group),
                  "a thread cannot wait at another block's mbarrier");
      }
      LaneMask passed = 0;
      for (const unsigned lane : EachLane{group}) {
        results[lane] = field(phases[lane] ^ barrier.phase, 0, parity ? 1 : kPhaseBits) != 0;
        passed |= results[lane] << lane;
        if (results[lane] == 0) warp.poll(lane, {at.offset, barrier.phase, barrier.pending});
      }
      warp.acquire(barrier.completed, passed);
      if (passed != group && barrier.pending == 0) {
        warp.block().cluster().note_spin({&warp, first_lane(group & ~passed), warp.pc(),
                                          FaultKind::kByteCount, barrier.describe_bytes()});
      }
    });
    warp.registers().write(over, lanes, results);
  };
}

Action mbarrier(Decoder& decoder) {
  decoder.require(80, 70);
  const std::string_view operation =
      decoder.required("init inval arrive arrive_drop expect_tx test_wait try_wait pending_count");
  if (operation == "init") return initialise(decoder);
  if (operation == "inval") return invalidate(decoder);
  if (operation.starts_with("arrive")) return arrive(decoder, operation == "arrive_drop");
  if (operation == "expect_tx") return expect_bytes(decoder);
  if (operation == "try_wait") decoder.require(90);
  if (operation.ends_with("wait")) return test_phase(decoder, operation == "try_wait");
  return lanewise({decoder.destination(0, kU32)}, {decoder.source(1, decoder.type("b64"))},
                  [](Word state) { return state >> kPhaseBits; });
}

constexpr Opcode kOpcodes[] = {{"mbarrier", mbarrier, &Class::barrier}};

}  // namespace

void Mbarrier::arrive(Warp& warp, unsigned lane, Word arrivals) {
  const Word open = pending - deferred.size();
  if (arrivals == 0 || arrivals > open) {
    warp.fail(FaultKind::kIllegalOperand, lane,
              text("arrives ", arrivals, " times at a phase that awaits ", open));
  }
  pending -= arrivals;
  warp.block().note_progress();
  if (pending == 0 && awaited_bytes == 0) settle(warp, lane);
}

void Mbarrier::expect(Warp& warp, unsigned lane, Word bytes) {
  awaited_bytes += bytes;
  if (awaited_bytes > kLargestCount) {
    warp.fail(FaultKind::kByteCount, lane,
              text("a phase awaits at most ", kLargestCount, " bytes, not ", awaited_bytes));
  }
}

const Agent& Mbarrier::take_bytes(Warp& warp, Word bytes) {
  sent_bytes += bytes;
  warp.block().note_progress();
  if (engine.id == 0) engine = warp.block().ordering().new_agent();
  return engine;
}

void Mbarrier::settle(Warp& warp, unsigned lane) {
  if (deferred.size() < pending || sent_bytes < awaited_bytes) return;
  if (sent_bytes > awaited_bytes) warp.fail(FaultKind::kByteCount, lane, describe_bytes());
  for (const Deferred& each : deferred) {
    each.warp->block().state<AsyncCopies>().land_before(*each.warp, each.lane, each.copies);
    each.warp->release(arrived, lane_bit(each.lane));
  }
  deferred.clear();
  if (sent_bytes != 0) release(arrived, engine);
  sent_bytes = awaited_bytes = 0;
  pending = expected != 0 ? expected : kLargestCount;  // once all have dropped it, no phase ends
  ++phase;
  completed = arrived;
}

std::string Mbarrier::describe_bytes() const {
  return text("the mbarrier's phase awaits ", awaited_bytes, " bytes, and its copies bring ",
              sent_bytes);
}

Place locate_mbarrier(Warp& warp, unsigned lane, Space space, Word address) {
  const Place place = Request(warp, Request::Kind::kUpdate, space, kBytes).locate(lane, address);
  if (place.space != Space::kShared) {
    warp.fail(FaultKind::kIllegalOperand, lane, "an mbarrier lives in shared memory");
  }
  return place;
}

Mbarrier& mbarrier_at(Warp& warp, unsigned lane, Block& owner, Word offset) {
  owner.shared().accesses().check(warp, lane, offset, kBytes, {.strong = true, .pc = warp.pc()});
  const auto found = owner.state<Mbarriers>().find(offset);
  if (found == owner.state<Mbarriers>().end())
    warp.fail(FaultKind::kUninitialised, lane, "no mbarrier has been initialised there");
  return found->second;
}

Action arrive_after_copies(Decoder& decoder) {
  decoder.instruction().counter = &Class::barrier;
  decoder.required("arrive");
  const bool increments = !decoder.flag("noinc");
  const Address address = read_address(decoder, 0);
  return [=](Warp& warp, LaneMask lanes) {
    auto& copies = warp.block().state<AsyncCopies>();
    for_each_barrier(warp, lanes, address, [&](Mbarrier& barrier, const Place&, LaneMask group) {
      for (const unsigned lane : EachLane{group}) {
        barrier.settle(warp, lane);
        if (increments) ++barrier.pending;
        if (barrier.expected == 0) {
          warp.fail(FaultKind::kIllegalOperand, lane, "every thread has dropped this mbarrier");
        }
        barrier.deferred.push_back({&warp, lane, copies.started(warp.thread(lane))});
      }
    });
    warp.block().note_progress();
  };
}

Family mbarrier_family() { return kOpcodes; }

}  // namespace twofour::emulator
