#include "isa/special_registers.hpp"

#include <algorithm>

#include "machine/cluster.hpp"

namespace twofour::emulator {
namespace {

Dim3 tid(const Warp& warp, unsigned lane) { return warp.block().thread_index(warp.thread(lane)); }
Dim3 ntid(const Warp& warp, unsigned) { return warp.block().launch().block; }
Dim3 ctaid(const Warp& warp, unsigned) { return warp.block().index(); }
Dim3 nctaid(const Warp& warp, unsigned) { return warp.block().launch().grid; }
Dim3 cluster_nctaid(const Warp& warp, unsigned) { return warp.block().launch().cluster; }
Dim3 nclusterid(const Warp& warp, unsigned) { return warp.block().launch().clusters(); }

Dim3 cluster_ctaid(const Warp& warp, unsigned) {
  return warp.block().launch().cluster.point(warp.block().rank());
}

Dim3 clusterid(const Warp& warp, unsigned) {
  return warp.block().launch().clusters().point(warp.block().cluster().number());
}

template <Dim3 (*kPoint)(const Warp&, unsigned), Word Dim3::* kAxis>
Word along(const Warp& warp, unsigned lane) {
  return kPoint(warp, lane).*kAxis;
}

// No time is modelled, but loops that wait for a clock must end: it counts instructions.
Word ticks(const Warp& warp, unsigned) { return warp.block().instructions(); }

struct Entry {
  std::string_view name;
  SpecialRegister read;
};

constexpr Entry kRegisters[] = {
    {"%tid.x", along<tid, &Dim3::x>},
    {"%tid.y", along<tid, &Dim3::y>},
    {"%tid.z", along<tid, &Dim3::z>},
    {"%ntid.x", along<ntid, &Dim3::x>},
    {"%ntid.y", along<ntid, &Dim3::y>},
    {"%ntid.z", along<ntid, &Dim3::z>},
    {"%ctaid.x", along<ctaid, &Dim3::x>},
    {"%ctaid.y", along<ctaid, &Dim3::y>},
    {"%ctaid.z", along<ctaid, &Dim3::z>},
    {"%nctaid.x", along<nctaid, &Dim3::x>},
    {"%nctaid.y", along<nctaid, &Dim3::y>},
    {"%nctaid.z", along<nctaid, &Dim3::z>},
    {"%cluster_ctaid.x", along<cluster_ctaid, &Dim3::x>},
    {"%cluster_ctaid.y", along<cluster_ctaid, &Dim3::y>},
    {"%cluster_ctaid.z", along<cluster_ctaid, &Dim3::z>},
    {"%cluster_nctaid.x", along<cluster_nctaid, &Dim3::x>},
    {"%cluster_nctaid.y", along<cluster_nctaid, &Dim3::y>},
    {"%cluster_nctaid.z", along<cluster_nctaid, &Dim3::z>},
    {"%clusterid.x", along<clusterid, &Dim3::x>},
    {"%clusterid.y", along<clusterid, &Dim3::y>},
    {"%clusterid.z", along<clusterid, &Dim3::z>},
    {"%nclusterid.x", along<nclusterid, &Dim3::x>},
    {"%nclusterid.y", along<nclusterid, &Dim3::y>},
    {"%nclusterid.z", along<nclusterid, &Dim3::z>},
    {"%cluster_ctarank", [](const Warp& warp, unsigned) -> Word { return warp.block().rank(); }},
    {"%cluster_nctarank",
     [](const Warp& warp, unsigned) { return warp.block().launch().cluster.volume(); }},
    {"WARP_SZ", [](const Warp&, unsigned) -> Word { return kWarpSize; }},
    {"%laneid", [](const Warp&, unsigned lane) -> Word { return lane; }},
    {"%warpid", [](const Warp& warp, unsigned) -> Word { return warp.index(); }},
    {"%lanemask_eq", [](const Warp&, unsigned lane) -> Word { return lane_bit(lane); }},
    {"%lanemask_lt", [](const Warp&, unsigned lane) { return low_bits(lane); }},
    {"%lanemask_le", [](const Warp&, unsigned lane) { return low_bits(lane + 1); }},
    {"%lanemask_ge", [](const Warp&, unsigned lane) { return kAllLanes & ~low_bits(lane); }},
    {"%lanemask_gt", [](const Warp&, unsigned lane) { return kAllLanes & ~low_bits(lane + 1); }},
    {"%nsmid", [](const Warp& warp, unsigned) { return warp.block().launch().multiprocessors; }},
    {"%smid",
     [](const Warp& warp, unsigned) {
       return warp.block().number() % warp.block().launch().multiprocessors;
     }},
    {"%dynamic_smem_size",
     [](const Warp& warp, unsigned) { return warp.block().launch().dynamic_shared_bytes; }},
    {"%clock", ticks},
    {"%clock64", ticks},
    {"%globaltimer", ticks},
};

constexpr std::string_view kUnemulatedPrefixes[] = {
    "%envreg",  "%reserved_smem", "%total_smem",   "%aggr_smem",           "%gridid",
    "%nwarpid", "%clock_hi",      "%globaltimer_", "%is_explicit_cluster",
};

Word refuse(const Warp& warp, unsigned lane) {
  warp.fail(FaultKind::kUnsupported, lane, "this special register is not emulated");
}

}  // namespace

SpecialRegister find_special_register(std::string_view name) {
  const auto* found = std::ranges::find(kRegisters, name, &Entry::name);
  if (found != std::end(kRegisters)) return found->read;
  const auto begins_name = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return std::ranges::any_of(kUnemulatedPrefixes, begins_name) ? refuse : nullptr;
}

}  // namespace twofour::emulator
