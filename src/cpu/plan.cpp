#include "cpu/plan.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/checks.hpp"
#include "core/threads.hpp"
#include "twofour/runtime.hpp"

namespace twofour::cpu {
namespace {

using core::kBlockCols;
using core::kPanelRows;

// Waking a thread costs about as much as this many dense multiply-adds.
constexpr double kWorkPerThread = 0x1p18;
// Enough tasks that a thread which starts late leaves little undone.
constexpr Index kTasksPerThread = 4;
constexpr Index kTileRows = 256;
// The narrow kernels read up to four panels side by side.
constexpr Index kNarrowTileRows = 4 * kPanelRows;
// A tile of weights that is read again, or was rearranged for this call, has to stay in L2.
constexpr Index kCachedTileBytes = 512 * kKiB;

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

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

std::optional<Shape> forced_shape(std::string_view asked) {
  static const std::string forced = from_environment("TWOFOUR_KERNEL");
  const std::string_view name = asked.empty() ? forced : asked;
  if (name.empty()) return {};
  for (const Shape shape : {Shape::narrow, Shape::wide, Shape::trio}) {
    if (name_of(shape) == name) return shape;
  }
  core::fail(ErrorCode::invalid_argument, asked.empty() ? "TWOFOUR_KERNEL" : "matmul: kernel",
             " is '", name, "', expected narrow, wide or trio");
}

bool can_run(const Kernel& kernel, const core::Problem& problem) {
  return kernel.weights == problem.weights.encoding &&
         is_integer(kernel.operands) == problem.is_integer() &&
         (kernel.operands != Operands::bf16 || problem.inputs.dtype == DType::bf16);
}

bool is_chosen_by_width(Shape shape) {
  return shape == Shape::trio ? prefers_trio() : !reads_in_place(shape);
}

// From the first set, on the way down from `isa`, that can run the problem: the row for the most
// columns that the problem has.
const Kernel* find_kernel(const InstructionSet& isa, const core::Problem& problem,
                          std::optional<Shape> shape) {
  const Kernel* best = nullptr;
  for (const Kernel& kernel : isa.kernels) {
    const bool is_wanted = shape ? kernel.shape == *shape : is_chosen_by_width(kernel.shape);
    if (!is_wanted || !can_run(kernel, problem) || problem.n > kernel.most_columns) continue;
    if (best == nullptr || kernel.from_columns <= problem.n) best = &kernel;
  }
  return best != nullptr || isa.base == nullptr ? best : find_kernel(*isa.base, problem, shape);
}

// The shape that can read the weights where they are.
std::optional<Shape> in_place_shape(const core::Problem& problem) {
  const core::SparseOperand& weights = problem.weights;
  if (!weights.matrices.empty() || weights.is_transposed || problem.k == 0) return {};
  const auto& [values, metadata, cols] = weights.view;
  if (metadata.cols > 1 && metadata.col_stride != 1) return {};
  if (values.col_stride == 1) return Shape::dot;
  if (values.row_stride == 1) return Shape::axpy;
  return {};
}

const Kernel& choose_kernel(const InstructionSet& isa, const core::Problem& problem,
                            std::optional<Shape> shape) {
  if (!shape) shape = in_place_shape(problem);
  if (problem.weights.encoding.is_dense) shape = Shape::dot;
  const Kernel* found = find_kernel(isa, problem, shape);
  // The portable set has every type in at least one shape.
  return found != nullptr ? *found : *find_kernel(isa, problem, {});
}

const Routines& routines_of(const InstructionSet& isa) {
  return isa.routines != nullptr ? *isa.routines : routines_of(*isa.base);
}

// A call covers what stays in L1 for the wide kernel, and never two groups of scales.
Index choose_depth(const Kernel& kernel, const core::SparseOperand& weights, Index depth,
                   Index width) {
  if (kernel.shape == Shape::wide) {
    depth =
        std::min(depth, kMaxWideInputBytes / packed_bytes(kernel, kBlockCols, width) * kBlockCols);
  }
  if (kernel.shape == Shape::trio) depth = std::min(depth, kTrioDepth);
  if (const Index group = weights.quantization.value_or(Quantization{}).group_size; group != 0) {
    depth = std::min(depth, group);
    while (group % depth != 0) depth -= kBlockCols;
  }
  return depth;
}

Index most_rows(const Schedule& schedule, Index depth, bool is_read_once) {
  const Kernel& kernel = *schedule.kernel;
  // The axpy kernel wants long runs of each column.
  if (kernel.shape == Shape::axpy) return kMaxAxpyRows;
  // These read all their inputs again for each tile, which outweighs the weights.
  if (has_column_lanes(kernel.shape)) return kTileRows;
  // Each call reads a little of every panel, and few streams at once are easier to prefetch.
  if (is_read_once && schedule.tile_depth < depth) return kNarrowTileRows;
  if (is_read_once && (kernel.shape == Shape::dot || schedule.has_many_streams)) return kTileRows;
  const Index tiles =
      kCachedTileBytes / (kNarrowTileRows / kPanelRows * kernel.weights.panel_bytes(depth));
  return std::clamp(tiles * kNarrowTileRows, kNarrowTileRows, kTileRows);
}

}  // namespace

Index width_for(const Kernel& kernel, Index cols) {
  return *std::ranges::lower_bound(kernel.widths, cols);
}

Schedule choose_schedule(const core::Problem& problem, const MatmulOptions& options) {
  const InstructionSet& isa = choose_isa(options.isa);
  const Kernel& kernel = choose_kernel(isa, problem, forced_shape(options.kernel));
  const Shape shape = kernel.shape;
  const Index depth = std::max(kBlockCols, round_up(problem.k, kBlockCols));

  Schedule schedule{isa.name, &routines_of(isa), &kernel, 0, 0, 0, 1, false};
  schedule.has_many_streams = prefers_many_streams() && problem.n == 1 &&
                              !problem.weights.matrices.empty() && !problem.weights.is_transposed;
  const Index pieces = std::max<Index>(ceil_div(problem.n, kernel.widths.back()), 1);
  schedule.tile_cols = width_for(kernel, ceil_div(problem.n, pieces));
  schedule.tile_depth = choose_depth(kernel, problem.weights, depth, schedule.tile_cols);
  schedule.tile_rows = most_rows(schedule, depth, pieces == 1);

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
  const Index step = shape == Shape::narrow ? kNarrowTileRows : kPanelRows;
  schedule.tile_rows =
      std::max(step, round_up(ceil_div(problem.m, std::max<Index>(row_tiles, 1)), step));
  const Index tasks = ceil_div(problem.m, schedule.tile_rows) * column_tiles;
  schedule.threads = static_cast<int>(std::clamp<Index>(tasks, 1, schedule.threads));
  return schedule;
}

Plan describe(const Schedule& schedule) {
  return {.backend = "cpu",
          .isa = std::string(schedule.isa),
          .kernel = std::string(name_of(schedule.kernel->shape)),
          .arithmetic = std::string(name_of(schedule.kernel->operands)),
          .tile_rows = schedule.tile_rows,
          .tile_cols = schedule.tile_cols,
          .tile_depth = schedule.tile_depth,
          .threads = schedule.threads};
}

}  // namespace twofour::cpu
