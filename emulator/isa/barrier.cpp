// bar and barrier: of a block, of some of its warps, or of the lanes of one.
#include "base/text.hpp"
#include "isa/families.hpp"
#include "machine/block.hpp"

namespace twofour::emulator {
namespace {

Action synchronize_warp(Decoder& decoder) {
  decoder.required("sync");
  const Source members = decoder.source(0, kU32);
  const Warp::Finish finish = [](Warp& warp, LaneMask, const Warp::Meeting& meeting) {
    warp.block().ordering().synchronize_lanes(warp.id(), meeting.members);
  };
  return [=](Warp& warp, LaneMask lanes) { warp.meet(lanes, members, {}, finish); };
}

Barriers::Finish reduction(Decoder& decoder) {
  const std::string_view kind = decoder.required("popc and or");
  const Destination to = decoder.destination(0, decoder.type(kind == "popc" ? "u32" : "pred"));
  return [=](Warp& warp, LaneMask lanes, unsigned threads, unsigned votes) {
    Lanes result;
    result.fill(kind == "popc" ? votes : kind == "and" ? votes == threads : votes != 0);
    warp.registers().write(to, lanes, result);
  };
}

// Operands: [result,] barrier [, threads] [, vote]
Action barrier(Decoder& decoder) {
  if (decoder.opcode() == "bar" && decoder.flag("warp")) return synchronize_warp(decoder);
  if (decoder.flag("cluster")) return cluster_barrier(decoder);
  decoder.flag("cta");
  if (decoder.opcode() == "bar" || decoder.flag("aligned")) {
    decoder.instruction().convergence = Convergence::kLiveLanes;
  }
  const std::string_view kind = decoder.required("sync arrive red");
  const bool reduces = kind == "red";
  const bool waits = kind != "arrive";
  const Barriers::Finish finish = reduces ? reduction(decoder) : nullptr;
  std::size_t next = reduces ? 1 : 0;
  const Source number = decoder.source(next++, kU32);
  const bool counted = !waits || decoder.operand_count() > next + (reduces ? 1 : 0);
  const Source threads = counted ? decoder.source(next++, kU32) : Source{};
  const Source vote = reduces ? decoder.source(next, kPredicate) : Source{};
  return [=](Warp& warp, LaneMask lanes) {
    Barriers::Arrival arrival{warp.read_uniform(number, lanes, "a barrier"),
                              warp.read_uniform(threads, lanes, "a barrier"), waits, 0,
                              finish ? &finish : nullptr};
    if (arrival.threads % kWarpSize != 0 || (!waits && arrival.threads == 0)) {
      warp.fail(FaultKind::kIllegalOperand, first_lane(lanes),
                text("a barrier counts whole warps, not ", arrival.threads, " threads"));
    }
    const Lanes votes = warp.read_defined(vote, lanes, "a barrier");
    for (const unsigned lane : EachLane{lanes}) arrival.votes += votes[lane];
    warp.block().barriers().arrive(warp, lanes, arrival);
  };
}

constexpr Opcode kOpcodes[] = {{"bar barrier", barrier, &Class::barrier}};

}  // namespace

Family barrier_family() { return kOpcodes; }

}  // namespace twofour::emulator
