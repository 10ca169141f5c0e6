#pragma once

#include "core/problem.hpp"
#include "cpu/kernel_table.hpp"

namespace twofour::cpu {

// What a product can count on of the last-level cache, which other cores and tenants share.
inline constexpr Index kSharedCacheBytes = 8 * kMiB;

// One task is tile_rows x tile_cols of the output, over all of k, in calls of tile_depth. Since k
// is never split between tasks, the tiling and the threads cannot change a bit of the result.
struct Schedule {
  std::string_view isa;
  const Routines* routines;
  const Kernel* kernel;
  Index tile_rows;
  Index tile_cols;
  Index tile_depth;
  int threads;
  bool has_many_streams;
  bool has_own_inputs = false;  // each worker: see driver.cpp
  bool is_in_halves = false;
};

// The kernel called `name`, if `isa` or a set below it has one for the problem; else the fastest.
const Kernel& choose_kernel(const InstructionSet& isa, const Tuning& tuning,
                            const core::Problem& problem, std::string_view name = {});

// The narrowest of a kernel's widths that holds `cols` columns.
Index width_for(const Kernel& kernel, Index cols);

Schedule choose_schedule(const core::Problem& problem, const MatmulOptions& options);
Plan describe(const Schedule& schedule);

}  // namespace twofour::cpu
