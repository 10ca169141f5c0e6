// Shuffles, votes, matches, reductions and elections. None of them orders memory.
#include "isa/families.hpp"
#include "machine/warp.hpp"

namespace twofour::emulator {
namespace {

// Each lane offers operand 1; the last operand names the lanes that take part.
Action meeting_of(Decoder& decoder, const Type& offered, std::size_t last,
                  const Warp::Finish& finish) {
  decoder.required("sync");
  const Source offer = decoder.source(1, offered);
  const Source members = decoder.source(last, kU32);
  return [=](Warp& warp, LaneMask lanes) { warp.meet(lanes, members, offer, finish); };
}

// For results that depend on every lane's offer. `result` gives the value for one lane.
template <class Result>
Warp::Finish from_all_offers(const std::vector<Destination>& to, Result result) {
  return [=](Warp& warp, LaneMask lanes, const Warp::Meeting& meeting) {
    Undefined undefined;
    for (const unsigned lane : EachLane{meeting.members}) {
      if (meeting.undefined.bits[lane] == 0) continue;
      undefined.bits.fill(~Word{0});
      undefined.origin = meeting.undefined.origin;
    }
    Lanes values{};
    for (const unsigned lane : EachLane{lanes}) values[lane] = result(meeting, lane);
    warp.registers().write(to.front(), lanes, values, undefined);
    if (to.size() == 1) return;
    for (const unsigned lane : EachLane{lanes}) values[lane] = values[lane] != 0;
    warp.registers().write(to.back(), lanes, values, undefined);
  };
}

LaneMask lanes_offering(const Warp::Meeting& meeting, Word value) {
  LaneMask lanes = 0;
  for (const unsigned lane : EachLane{meeting.members}) {
    if (meeting.offers[lane] == value) lanes |= lane_bit(lane);
  }
  return lanes;
}

// Operand c holds the clamp in bits 0-4 and, in bits 8-12, the lane bits that number a segment.
Action shuffle(Decoder& decoder) {
  const char mode = decoder.required("up down bfly idx").front();
  const Type type = decoder.type("b32");
  const std::vector<Destination> to = decoder.destination_pair(0, type);
  const Source b = decoder.source(2, kU32);
  const Source c = decoder.source(3, kU32);
  return meeting_of(
      decoder, type, 4, [=](Warp& warp, LaneMask lanes, const Warp::Meeting& meeting) {
        const Lanes steps = warp.read_defined(b, lanes, "a shuffle's lane");
        const Lanes limits = warp.read_defined(c, lanes, "a shuffle's lane");
        Lanes values{};
        Lanes in_range{};
        Undefined undefined;
        for (const unsigned lane : EachLane{lanes}) {
          const Word step = steps[lane] % kWarpSize;
          const Word segment = field(limits[lane], 8, 5);
          const Word bound = (lane & segment) | (field(limits[lane], 0, 5) & ~segment);
          const Word wanted = mode == 'u'   ? lane - step
                              : mode == 'd' ? lane + step
                              : mode == 'b' ? lane ^ step
                                            : (lane & segment) | (step & ~segment);
          in_range[lane] = mode == 'u' ? as_signed(wanted) >= as_signed(bound) : wanted <= bound;
          const unsigned from = in_range[lane] != 0 ? wanted : lane;
          const bool present = has_lane(meeting.members, from);
          values[lane] = meeting.offers[from];
          undefined.bits[lane] = present ? meeting.undefined.bits[from] : ~Word{0};
          if (undefined.bits[lane] != 0)
            undefined.origin = present ? meeting.undefined.origin : warp.pc();
        }
        warp.registers().write(to[0], lanes, values, undefined);
        warp.registers().write(to[1], lanes, in_range);
      });
}

Action vote(Decoder& decoder) {
  const std::string_view mode = decoder.required("all any uni ballot");
  const Destination to = decoder.destination(0, decoder.type(mode == "ballot" ? "b32" : "pred"));
  const auto result = [=](const Warp::Meeting& meeting, unsigned) -> Word {
    const LaneMask ayes = lanes_offering(meeting, 1);
    if (mode == "ballot") return ayes;
    if (mode == "any") return ayes != 0;
    return ayes == meeting.members || (mode == "uni" && ayes == 0);
  };
  return meeting_of(decoder, kPredicate, 2, from_all_offers({to}, result));
}

Action match(Decoder& decoder) {
  const bool all = decoder.required("any all") == "all";
  const Type type = decoder.type("b32 b64");
  const auto result = [=](const Warp::Meeting& meeting, unsigned lane) {
    const LaneMask equal = lanes_offering(meeting, meeting.offers[lane]);
    return all && equal != meeting.members ? 0 : equal;
  };
  return meeting_of(decoder, type, 2, from_all_offers(decoder.destination_pair(0, kU32), result));
}

Action reduce(Decoder& decoder) {
  decoder.require(80);
  const std::string_view kind = decoder.required("add min max and or xor");
  const Type type = decoder.type("u32 s32 b32");
  const auto combine = [=](Word a, Word b) {
    if (kind.front() == 'm') return type.less(a, b) == (kind == "min") ? a : b;
    return kind == "add" ? a + b : kind == "and" ? a & b : kind == "or" ? a | b : a ^ b;
  };
  const auto result = [=](const Warp::Meeting& meeting, unsigned lane) {
    Word total = meeting.offers[lane];
    for (const unsigned other : EachLane{meeting.members & ~lane_bit(lane)}) {
      total = combine(total, meeting.offers[other]);
    }
    return total;
  };
  return meeting_of(decoder, type, 2, from_all_offers({decoder.destination(0, type)}, result));
}

// The lowest member is the leader.
Action elect(Decoder& decoder) {
  decoder.required("sync");
  const std::vector<Destination> to = decoder.destination_pair(0, kU32);
  const Source members = decoder.source(1, kU32);
  const Warp::Finish finish = [=](Warp& warp, LaneMask lanes, const Warp::Meeting& meeting) {
    Lanes is_leader{};
    is_leader[first_lane(meeting.members)] = 1;
    warp.registers().write(to[0], lanes, warp.read({kU32, first_lane(meeting.members)}));
    warp.registers().write(to[1], lanes, is_leader);
  };
  return [=](Warp& warp, LaneMask lanes) { warp.meet(lanes, members, {}, finish); };
}

Action active_mask(Decoder& decoder) {
  const Destination to = decoder.destination(0, decoder.type("b32"));
  return [=](Warp& warp, LaneMask lanes) {
    warp.registers().write(to, lanes, warp.read({kU32, lanes}));
  };
}

constexpr Opcode kOpcodes[] = {
    {"shfl", shuffle, &Class::warp}, {"vote", vote, &Class::warp},
    {"match", match, &Class::warp},  {"redux", reduce, &Class::warp},
    {"elect", elect, &Class::warp},  {"activemask", active_mask, &Class::warp},
};

}  // namespace

Family warp_exchange_family() { return kOpcodes; }

}  // namespace twofour::emulator
