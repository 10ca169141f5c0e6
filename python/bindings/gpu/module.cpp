// twofour._gpu: src/arch as plain dicts and lists. twofour.gpu adds the names and result classes.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "arch/cards.hpp"
#include "arch/latency.hpp"
#include "arch/mig.hpp"
#include "arch/occupancy.hpp"
#include "arch/roofline.hpp"

namespace nb = nanobind;

namespace twofour::arch {
namespace {

// These name their contents, for the stub.
using Dict = nb::typed<nb::dict, nb::str, nb::any>;
template <class Row>
using List = nb::typed<nb::list, Row>;
template <class... Fields>
using Tuple = nb::typed<nb::tuple, Fields...>;

// Builds a dict field by field: Record()("a", 1)("b", 2).dict
struct Record {
  Dict dict;

  template <class Value>
  Record& operator()(std::string_view key, const Value& value) {
    dict[nb::cast(key)] = nb::cast(value);
    return *this;
  }

  template <class Value>
  Record& operator()(std::string_view key, const Value& value, Source source) {
    return (*this)(key, nb::make_tuple(value, source));
  }

  // Leaves out what the GPU has none of.
  Record& figure(std::string_view key, Figure cell) {
    return cell.value == 0 ? *this : (*this)(key, cell.value, cell.source);
  }
};

// ---- Facts: key -> (value, source)

Dict facts_of(const Architecture& arch) {
  const SmLimits& limits = arch.limits;
  Record facts;
  facts("fp32_lanes", arch.pipelines.fp32_lanes, arch.pipelines.source);
  facts("schedulers", arch.pipelines.schedulers, arch.pipelines.source);
  facts("issue_slots", arch.pipelines.issue_slots, arch.pipelines.source);
  facts("warp_size", arch.warp_size(), limits.source);
  facts("warps_per_sm", limits.warps, limits.source);
  facts("blocks_per_sm", limits.blocks, limits.source);
  facts("registers_per_sm", limits.registers, limits.source);
  facts("registers_per_thread", limits.registers_per_thread, limits.source);
  facts("shared_kib_per_sm", limits.shared_kib, limits.source);
  facts("shared_kib_per_block", arch.max_shared_per_block() / 1024, limits.source);
  facts.figure("arithmetic_latency", arch.arithmetic_latency);
  facts.figure("memory_latency", arch.memory_latency);
  if (!arch.is_amd()) {
    for (const Feature& feature : features()) {
      facts(feature.name, arch.capability >= feature.first_capability, feature.source);
    }
    facts("mig", arch.mig.value != 0, arch.mig.source);
  }
  for (const SparseInstruction& row : sparse_instructions()) {
    if (!row.runs_on(arch.capability)) continue;
    facts(std::string(row.name) + " " + std::string(row.inputs), row.shapes, row.source);
  }
  return facts.dict;
}

Dict facts_of(const Card& card) {
  Record facts;
  facts.figure("sms", card.sourced(card.sms));
  facts.figure("clock_mhz", card.sourced(card.clock_mhz));
  facts.figure("memory_gib", card.sourced(card.memory_gib));
  facts.figure("bandwidth_gbs", card.sourced(card.bandwidth_gbs));
  facts.figure("l2_mib", card.sourced(card.l2_mib));
  facts.figure("nvlink_gbs", card.sourced(card.nvlink_gbs));
  facts.figure("pcie_generation", card.sourced(card.pcie_generation));
  facts.figure("f64_tensor", card.sourced(card.f64_tensor_peak));
  for (size_t i = 0; i < kTypes.size(); ++i) {
    const std::string name(kTypes[i].name);
    facts.figure(name + "_dense", card.dense_peak(static_cast<Type>(i)));
    facts.figure(name + "_sparse", card.sparse_peak(static_cast<Type>(i)));
  }
  if (card.capability != kCdna3) facts("mig", card.mig.value != 0, card.mig.source);
  return facts.dict;
}

auto list_architectures() {
  List<Tuple<int, nb::str, nb::str, Dict>> rows;
  const auto add = [&](const Architecture& arch) {
    rows.append(nb::make_tuple(arch.capability, arch.generation, arch.chip, facts_of(arch)));
  };
  for (const Architecture& arch : architectures()) add(arch);
  add(architecture(kCdna3));
  return rows;
}

auto list_cards() {
  List<Tuple<nb::str, int, Dict>> rows;
  for (const Card& card : cards()) {
    rows.append(nb::make_tuple(card.name, card.capability, facts_of(card)));
  }
  return rows;
}

// ---- Occupancy

using LaunchFields = std::array<int64_t, 5>;

Launch launch_of(const LaunchFields& fields) {
  const auto [threads, registers, shared, barriers, carveout] = fields;
  return {threads, registers, shared, barriers, carveout};
}

Dict report_occupancy(int capability, const LaunchFields& fields) {
  const Architecture& arch = architecture(capability);
  const Launch launch = launch_of(fields);
  const Occupancy found = occupancy(arch, launch);
  std::optional<LaunchFields> smaller;
  if (const auto cut = with_one_more_block(arch, launch)) {
    smaller = {cut->threads, cut->registers, cut->shared, cut->barriers, cut->carveout};
  }
  Record report;
  report("blocks", found.blocks)("warps", found.warps)("blocks_allowed", found.blocks_allowed);
  report("registers_per_block", found.registers_per_block);
  report("shared_per_block", found.shared_per_block);
  report("broken_limits", broken_limits(arch, launch))("one_more_block", smaller);
  return report.dict;
}

int resident_warps(int capability, const LaunchFields& fields) {
  return occupancy(architecture(capability), launch_of(fields)).warps;
}

int find_best_block_size(int capability, const LaunchFields& fields) {
  return best_block_size(architecture(capability), launch_of(fields));
}

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;  // or a C kernel named "f" would become "float"
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  return name ? name.get() : symbol;
}

// ---- Latency

Dict report_arithmetic(int capability, double latency, int64_t ilp, int64_t warps) {
  const ArithmeticHiding need = hide_arithmetic(architecture(capability), {latency, ilp, warps});
  Record report;
  report("in_flight", need.in_flight)("fp32_in_flight", need.fp32_in_flight);
  report("least_ilp", need.least_ilp);
  report("warps_needed", need.warps_needed)("ilp_needed", need.ilp_needed);
  return report.dict;
}

Dict report_memory(double bandwidth, double clock, double latency, int64_t sms, int64_t warp_size,
                   const std::array<int64_t, 5>& work) {
  const auto [load_bytes, loads, warps, stage_bytes, blocks] = work;
  const MemoryHiding need = hide_memory({bandwidth, clock, latency, sms, warp_size},
                                        {load_bytes, loads, warps, stage_bytes, blocks});
  Record report;
  report("bytes_per_cycle", need.bytes_per_cycle)("bytes_in_flight", need.bytes_in_flight);
  report("warps_needed", need.warps_needed)("loads_needed", need.loads_needed);
  report("stages_needed", need.stages_needed);
  return report.dict;
}

// ---- MIG

const MigLayout& layout_of(std::string_view card) {
  const MigLayout* layout = mig_layout(card);
  if (layout == nullptr) throw std::invalid_argument("no MIG profiles for " + std::string(card));
  return *layout;
}

const MigProfile& profile_of(std::string_view card, std::string_view name) {
  for (const MigProfile& profile : layout_of(card).profiles) {
    if (profile.name == name) return profile;
  }
  throw std::invalid_argument("no MIG profile " + std::string(name));
}

List<Dict> list_profiles(std::string_view card) {
  List<Dict> rows;
  const MigLayout* layout = mig_layout(card);
  if (layout == nullptr) return rows;
  for (const MigProfile& profile : layout->profiles) {
    const MigShape& shape = profile.shape;
    nb::list starts;
    for (int start = 0; start < kMemorySlices; ++start) {
      if (shape.may_start_at(start)) starts.append(start);
    }
    Record row;
    row("name", profile.name)("id", shape.id)("sms", profile.sms);
    row("compute_slices", shape.compute_slices)("memory_slices", shape.memory_slices);
    row("memory", profile.memory_bytes())("most", shape.most);
    row("starts", nb::tuple(starts))("starts_confirmed", layout->starts_source != kUnconfirmed);
    rows.append(row.dict);
  }
  return rows;
}

std::optional<std::string_view> find_smallest_profile(std::string_view card, int64_t bytes) {
  const MigProfile* profile = smallest_profile(layout_of(card), bytes);
  return profile != nullptr ? std::optional(profile->name) : std::nullopt;
}

auto find_placement(std::string_view card,
                    const std::vector<std::tuple<std::string, std::optional<int>>>& wanted) {
  std::vector<MigRequest> requests;
  requests.reserve(wanted.size());
  for (const auto& [name, start] : wanted) requests.push_back({&profile_of(card, name), start});
  const MigPlacement placement = place(requests);
  return std::tuple(placement.starts, placement.obstacle);
}

// ---- Roofline

using RoofFields = std::tuple<double, double, PerType<double>, PerType<double>>;
using LayerFields = std::tuple<int64_t, int64_t, Type, Role, int64_t, bool>;

Roofs roofs_of(const RoofFields& fields) {
  const auto& [bandwidth, link_bandwidth, dense, sparse] = fields;
  return {bandwidth, link_bandwidth, dense, sparse};
}

RoofFields slice_roofs(const RoofFields& whole, int sms, std::string_view card,
                       std::string_view profile) {
  const Roofs part = slice_of(roofs_of(whole), sms, profile_of(card, profile));
  return {part.bandwidth, part.link_bandwidth, part.dense, part.sparse};
}

nb::tuple tuple_of(const Cost& cost) {
  return nb::make_tuple(cost.weight_bytes, cost.intensity, cost.seconds, cost.memory_bound);
}

Dict report_bound(const RoofFields& roofs, const std::vector<LayerFields>& fields, int64_t batch,
                  int64_t tensor_parallel) {
  std::vector<Layer> layers;
  layers.reserve(fields.size());
  for (const auto& [rows, cols, type, role, count, split_cols] : fields) {
    layers.push_back({rows, cols, type, role, count, split_cols});
  }
  const Bound found = bound(roofs_of(roofs), layers, batch, tensor_parallel);
  nb::list rows;
  for (const LayerBound& one : found.layers) {
    rows.append(nb::make_tuple(tuple_of(one.dense), tuple_of(one.sparse), one.all_reduce_seconds,
                               one.speedup));
  }
  Record report;
  report("layers", rows)("speedup", found.speedup);
  report("dense_bytes", found.dense.bytes)("dense_seconds", found.dense.seconds);
  report("sparse_bytes", found.sparse.bytes)("sparse_seconds", found.sparse.seconds);
  return report.dict;
}

}  // namespace

NB_MODULE(_gpu, m) {
  nb::enum_<Type> types(m, "Type");
  for (size_t i = 0; i < kTypes.size(); ++i) {
    types.value(std::string(kTypes[i].name).c_str(), static_cast<Type>(i));
  }
  nb::enum_<Role>(m, "Role")
      .value("sparse", Role::kSparse)
      .value("dense", Role::kDense)
      .value("lookup", Role::kLookup);

  m.attr("UNCONFIRMED") = kUnconfirmed;
  m.attr("CDNA3") = kCdna3;
  m.attr("UNLIMITED") = kUnlimited;
  m.def("architectures", list_architectures);
  m.def("cards", list_cards);
  m.def("occupancy", report_occupancy);
  m.def("resident_warps", resident_warps);
  m.def("best_block_size", find_best_block_size);
  m.def("demangle", demangle);
  m.def("hide_arithmetic", report_arithmetic);
  m.def("hide_memory", report_memory);
  m.def("mig_profiles", list_profiles);
  m.def("smallest_profile", find_smallest_profile);
  m.def("place", find_placement);
  m.def("slice_roofs", slice_roofs);
  m.def("weight_bytes", [](int64_t rows, int64_t cols, Type type, Role role) {
    return role == Role::kSparse ? sparse_bytes(rows, cols, type) : dense_bytes(rows, cols, type);
  });
  m.def("bound", report_bound);
}

}  // namespace twofour::arch
