#include "cpu/plan.hpp"

#include <algorithm>

#include "core/checks.hpp"
#include "core/environment.hpp"
#include "core/threads.hpp"
#include "twofour/runtime.hpp"

namespace twofour::cpu {
namespace {

using core::from_environment;
using core::kBlockCols;
using core::kPanelRows;

// Waking a thread costs about as much as this many dense multiply-adds.
constexpr double kWorkPerThread = 0x1p18;
// Enough tasks that a thread which starts late leaves little undone.
constexpr Index kTasksPerThread = 4;
// With more rows than these, packing the inputs is too small a part of the time to matter.
constexpr Index kMostRowsForOwnInputs = 1024;
constexpr Index kCachedTileStep = 4 * kPanelRows;

const InstructionSet& choose_isa(std::string_view asked) {
  static const std::string forced = from_environment("TWOFOUR_ISA");
  const std::string_view name = asked.empty() ? forced : asked;
  for (const InstructionSet* set : instruction_sets()) {
    if (name.empty() || set->name == name) return *set;
  }
  std::string known;
  for (const InstructionSet* set : instruction_sets()) known += core::join(" ", set->name);
  core::fail(ErrorCode::unsupported, asked.empty() ? "TWOFOUR_ISA" : "matmul: isa", " is '", name,
             "'; this CPU runs:", known);
}

std::string_view forced_kernel(std::string_view asked) {
  static const std::string forced = from_environment("TWOFOUR_KERNEL");
  const std::string_view name = asked.empty() ? forced : asked;
  if (name.empty() || std::ranges::count(kKernelNames, name) != 0) return name;
  std::string known(kKernelNames[0]);
  for (std::size_t i = 1; i < std::size(kKernelNames); ++i)
    known += core::join(i + 1 < std::size(kKernelNames) ? ", " : " or ", kKernelNames[i]);
  core::fail(ErrorCode::invalid_argument, asked.empty() ? "TWOFOUR_KERNEL" : "matmul: kernel",
             " is '", name, "', expected ", known);
}

bool can_run(const Kernel& kernel, const core::Problem& problem) {
  return kernel.weights == problem.weights.encoding &&
         is_integer(kernel.operands) == problem.is_integer() &&
         (kernel.operands != Operands::bf16 || problem.inputs.dtype == DType::bf16);
}

bool is_made_for(const Kernel& kernel, const Tuning& tuning) {
  return kernel.needs != nullptr && tuning.*kernel.needs;
}

// From the first set, on the way down from `isa`, that has such a row for the problem.
template <class IsWanted>
const Kernel* find_kernel(const InstructionSet& isa, const Tuning& tuning,
                          const core::Problem& problem, const IsWanted& is_wanted) {
  const auto rank = [&](const Kernel& kernel) {
    return std::pair(kernel.from_columns, is_made_for(kernel, tuning));
  };
  const Kernel* best = nullptr;
  for (const InstructionSet* set = &isa; set != nullptr && best == nullptr; set = set->base) {
    for (const Kernel& kernel : set->kernels) {
      if (!can_run(kernel, problem) || !is_wanted(kernel)) continue;
      if (best == nullptr || rank(kernel) > rank(*best)) best = &kernel;
    }
  }
  return best;
}

// How the weights can be read without a copy, if not as panels.
Reads order_of(const core::Problem& problem) {
  const core::SparseOperand& weights = problem.weights;
  if (!weights.matrices.empty() || weights.is_transposed || problem.k == 0) return Reads::panels;
  const auto& [values, metadata, cols] = weights.view;
  if (metadata.cols > 1 && metadata.col_stride != 1) return Reads::panels;
  if (values.col_stride == 1) return Reads::row_major;
  return values.row_stride == 1 ? Reads::column_major : Reads::panels;
}

const Routines& routines_of(const InstructionSet& isa) {
  return isa.routines != nullptr ? *isa.routines : routines_of(*isa.base);
}

// The inputs of a call share their cache with the weights and the sums that pass through it.
Index room_for_inputs(Cache cache, const Tuning& tuning) {
  if (cache == Cache::l1) return std::min(tuning.l1_bytes * 2 / 3, kMostInputBytesInL1);
  return cache == Cache::l2 ? tuning.l2_bytes / 4 : INT64_MAX;
}

// A kernel that wants a fixed depth gives up width to fit its cache.
Index most_cols(const Kernel& kernel, const Tuning& tuning) {
  const Tiling& tiling = kernel.tiling;
  const Index depth = tiling.most_depth != INT64_MAX ? tiling.most_depth : depth_step(kernel);
  const Index fitting =
      room_for_inputs(tiling.inputs_stay_in, tuning) / packed_bytes(kernel, depth, 1);
  return *(std::ranges::upper_bound(kernel.widths.subspan(1), fitting) - 1);
}

Index choose_depth(const Kernel& kernel, const Tuning& tuning, const core::SparseOperand& weights,
                   Index depth, Index width) {
  const Tiling& tiling = kernel.tiling;
  const Index step = depth_step(kernel);
  const Index steps =
      room_for_inputs(tiling.inputs_stay_in, tuning) / packed_bytes(kernel, step, width);
  depth = std::min({depth, std::max<Index>(steps, 1) * step, tiling.most_depth});
  const Index group = weights.quantization.value_or(Quantization{}).group_size;
  if (group != 0 && !tiling.walks_groups) {
    depth = std::min(depth, group);
    while (group % depth != 0) depth -= kBlockCols;
  }
  return depth;
}

Index most_rows(const Schedule& schedule, const Tuning& tuning, Index depth, bool is_read_once) {
  const Kernel& kernel = *schedule.kernel;
  const Tiling& tiling = kernel.tiling;
  if (!tiling.is_bound_by_weights) return tiling.most_rows;
  if (is_read_once && (kernel.reads != Reads::panels || schedule.has_many_streams))
    return tiling.most_rows;
  // A tile of weights that is read again, or was rearranged for this call, has to stay in L2.
  const Index steps =
      tuning.l2_bytes / 2 / (kCachedTileStep / kPanelRows * kernel.weights.panel_bytes(depth));
  return std::clamp(steps * kCachedTileStep, kCachedTileStep, tiling.most_rows);
}

}  // namespace

const Kernel& choose_kernel(const InstructionSet& isa, const Tuning& tuning,
                            const core::Problem& problem, std::string_view name) {
  const auto fastest_on = [&](Reads reads) {
    return find_kernel(isa, tuning, problem, [&](const Kernel& kernel) {
      return kernel.reads == reads && kernel.from_columns <= problem.n &&
             problem.n <= kernel.most_columns &&
             (kernel.needs == nullptr || is_made_for(kernel, tuning));
    });
  };
  const Kernel* on_panels = fastest_on(Reads::panels);
  const Kernel* found = nullptr;
  if (problem.weights.encoding.is_dense) {
    found = fastest_on(Reads::row_major);
  } else if (!name.empty()) {
    found = find_kernel(isa, tuning, problem,
                        [&](const Kernel& kernel) { return kernel.name == name; });
  } else if (const Reads order = order_of(problem); order != Reads::panels) {
    if (on_panels == nullptr || !on_panels->is_worth_packing_for) found = fastest_on(order);
  }
  if (found == nullptr) found = on_panels;
  if (found == nullptr) {
    core::fail(ErrorCode::unsupported, "matmul: ", isa.name, " has no kernel for ",
               name_of(problem.weights.encoding.dtype), " weights under ",
               name_of(problem.inputs.dtype), " inputs");
  }
  return *found;
}

Index width_for(const Kernel& kernel, Index cols) {
  return *std::ranges::lower_bound(kernel.widths, cols);
}

Schedule choose_schedule(const core::Problem& problem, const MatmulOptions& options) {
  const InstructionSet& isa = choose_isa(options.isa);
  const Tuning& tuning = current_tuning();
  const Kernel& kernel = choose_kernel(isa, tuning, problem, forced_kernel(options.kernel));
  const Index depth = std::max(kBlockCols, round_up(problem.k, kBlockCols));

  Schedule schedule{isa.name, &routines_of(isa), &kernel, 0, 0, 0, 1, false};
  schedule.is_in_halves = tuning.gains_from_shared_spans;
  const bool is_in_panels = !problem.weights.matrices.empty() && !problem.weights.is_transposed;
  schedule.has_many_streams = tuning.gains_from_many_streams && problem.n == 1 && is_in_panels;
  const Index pieces = std::max<Index>(ceil_div(problem.n, most_cols(kernel, tuning)), 1);
  schedule.tile_cols = width_for(kernel, ceil_div(problem.n, pieces));
  schedule.tile_depth = choose_depth(kernel, tuning, problem.weights, depth, schedule.tile_cols);
  schedule.tile_rows = most_rows(schedule, tuning, depth, pieces == 1);

  // Below four columns the time goes into reading weights, not into arithmetic.
  const double work = static_cast<double>(problem.batches * problem.m) *
                      static_cast<double>(depth) *
                      static_cast<double>(std::max<Index>(problem.n, 4));
  schedule.threads = core::threads_for(work, kWorkPerThread,
                                       options.threads != 0 ? options.threads : get_num_threads());

  const Index column_tiles = problem.batches * ceil_div(problem.n, schedule.tile_cols);
  Index row_tiles = ceil_div(problem.m, schedule.tile_rows);
  if (schedule.threads > 1 && column_tiles > 0) {
    row_tiles = std::max(row_tiles, ceil_div(kTasksPerThread * schedule.threads, column_tiles));
  }
  const Index step = kernel.tiling.row_step;
  schedule.tile_rows =
      std::max(step, round_up(ceil_div(problem.m, std::max<Index>(row_tiles, 1)), step));
  const Index tasks = ceil_div(problem.m, schedule.tile_rows) * column_tiles;
  schedule.threads = static_cast<int>(std::clamp<Index>(tasks, 1, schedule.threads));
  // Every column tile then reads all the weights again, so they must be ready and in a cache.
  schedule.has_own_inputs =
      is_in_panels && column_tiles >= kTasksPerThread * schedule.threads &&
      problem.m <= kMostRowsForOwnInputs &&
      ceil_div(problem.m, kPanelRows) * kernel.weights.panel_bytes(depth) <= kSharedCacheBytes &&
      packed_bytes(kernel, depth, schedule.tile_cols) <= tuning.l2_bytes;
  return schedule;
}

Plan describe(const Schedule& schedule) {
  return {.backend = "cpu",
          .isa = std::string(schedule.isa),
          .kernel = std::string(schedule.kernel->name),
          .arithmetic = std::string(name_of(schedule.kernel->operands)),
          .tile_rows = schedule.tile_rows,
          .tile_cols = schedule.tile_cols,
          .tile_depth = schedule.tile_depth,
          .threads = schedule.threads};
}

}  // namespace twofour::cpu
