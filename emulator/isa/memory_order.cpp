#include "isa/memory_order.hpp"

#include <map>

#include "base/text.hpp"

namespace twofour::emulator {
namespace {

struct Flags {
  std::array<LaneMask, kWarpSize> fenced{};  // by warp
  std::map<Word, Clock> clocks;              // by offset in shared memory
};

}  // namespace

MemoryOrder read_memory_order(Decoder& decoder) {
  const std::string_view semantics =
      decoder.optional("weak volatile relaxed acquire release acq_rel");
  decoder.flag("cta cluster gpu sys");
  return {!semantics.empty() && semantics != "weak", is_among(semantics, "release acq_rel")};
}

void read_cache_hints(Decoder& decoder, std::size_t position) {
  decoder.flag(
      "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
  decoder.flag("L2::64B L2::128B L2::256B");
  if (decoder.flag("L2::cache_hint")) {
    decoder.require(80, 74);
    decoder.source(position, kU64);
  }
}

void fence(Warp& warp, LaneMask lanes) {
  warp.block().state<Flags>().fenced[warp.index()] |= lanes;
}

void publish(Warp& warp, unsigned lane, const Place& place, const MemoryOrder& order) {
  if (!order.releases && !has_lane(warp.block().state<Flags>().fenced[warp.index()], lane)) return;
  if (place.space == Space::kShared) {
    warp.release(place.owner->state<Flags>().clocks[place.offset], lane_bit(lane));
  } else if (place.space == Space::kGlobal) {
    warp.block().cluster().global_log().publish(warp, lane, place.offset);
  }
}

void observe(Warp& warp, unsigned lane, const Place& place) {
  if (place.space == Space::kShared) {
    const auto& clocks = place.owner->state<Flags>().clocks;
    if (const auto found = clocks.find(place.offset); found != clocks.end())
      warp.acquire(found->second, lane_bit(lane));
  } else if (place.space == Space::kGlobal) {
    warp.block().cluster().global_log().observe(warp, lane, place.offset);
  }
}

}  // namespace twofour::emulator
