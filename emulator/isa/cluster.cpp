// A cluster's barrier, and the addresses of its other blocks.
#include <algorithm>
#include <utility>

#include "isa/families.hpp"
#include "isa/lanewise.hpp"
#include "machine/cluster.hpp"

namespace twofour::emulator {
namespace {

// Its first block keeps it.
class ClusterBarrier {
 public:
  static ClusterBarrier& of(const Warp& warp) {
    Cluster& cluster = warp.block().cluster();
    auto& barrier = cluster.blocks().front().state<ClusterBarrier>();
    barrier.arrived_.resize(cluster.warps().size());
    barrier.released_.resize(cluster.warps().size());
    return barrier;
  }

  void arrive(Warp& warp, LaneMask lanes) {
    if (const LaneMask again = (arrived_[warp.id()] | released_[warp.id()]) & lanes)
      warp.fail(FaultKind::kDivergentBarrier, first_lane(again), "it arrives twice without a wait");
    arrived_[warp.id()] |= lanes;
    warp.release(clock_, lanes);
    warp.block().note_progress();
  }

  void wait(Warp& warp, LaneMask lanes) {
    if (const LaneMask absent = lanes & ~(arrived_[warp.id()] | released_[warp.id()]))
      warp.fail(FaultKind::kDivergentBarrier, first_lane(absent), "it waits without an arrival");
    if ((lanes & ~released_[warp.id()]) != 0) {
      const auto is_missed = [&](const Warp* each) {
        return (each->live() & ~arrived_[each->id()]) != 0;
      };
      if (std::ranges::any_of(warp.block().cluster().warps(), is_missed)) return warp.retry(lanes);
      released_ = std::exchange(arrived_, std::vector<LaneMask>(arrived_.size()));
      completed_ = clock_;
    }
    released_[warp.id()] &= ~lanes;
    warp.acquire(completed_, lanes);
    warp.block().note_progress();
  }

 private:
  std::vector<LaneMask> arrived_;   // by warp
  std::vector<LaneMask> released_;  // those that have yet to wait for the phase before
  Clock clock_;
  Clock completed_;
};

Action map_address(Decoder& decoder) {
  const Word window = decoder.space("shared") == Space::kGeneric ? window_of(Space::kShared) : 0;
  const Type type = decoder.type("u32 u64");
  return lanewise({decoder.destination(0, type)},
                  {decoder.source(1, type), decoder.source(2, kU32)}, [=](Word address, Word rank) {
                    return window + with_rank(address, std::min<Word>(rank, 15));
                  });
}

constexpr Opcode kOpcodes[] = {{"mapa", map_address, &Class::move}};

}  // namespace

// A relaxed arrival orders as much as any other: kernels pair it with a fence.
Action cluster_barrier(Decoder& decoder) {
  const bool arrives = decoder.required("arrive wait") == "arrive";
  decoder.flag(arrives ? "release relaxed" : "acquire");
  if (decoder.flag("aligned")) decoder.instruction().convergence = Convergence::kLiveLanes;
  return [=](Warp& warp, LaneMask lanes) {
    ClusterBarrier& barrier = ClusterBarrier::of(warp);
    arrives ? barrier.arrive(warp, lanes) : barrier.wait(warp, lanes);
  };
}

Family cluster_family() { return kOpcodes; }

}  // namespace twofour::emulator
