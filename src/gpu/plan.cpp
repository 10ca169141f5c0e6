#include "gpu/plan.hpp"

#include <algorithm>
#include <functional>

#include "core/checks.hpp"
#include "core/elements.hpp"

namespace twofour::gpu {
namespace {

using core::Problem;

using Kernels = std::vector<const Kernel*>;

constexpr int kMostClusterSplits = 8;

Index tiles_of(const Problem& problem, const Kernel& kernel) {
  const Index together = kernel.mapping ? kernel.mapping->cluster_tiles : 1;
  return round_up(ceil_div(problem.m, kernel.rows), together) * ceil_div(problem.n, kernel.cols) *
         problem.batches;
}

const Kernel& plain_kernel_for(const Problem& problem, const Device& device) {
  // Scales that vary along K come before the sum.
  return device.kernels.plain(core::is_nibble_pair(problem.inputs.dtype) ||
                              (problem.is_integer() && !problem.weights.encoding.is_nibbles));
}

// ---- How many blocks share each sum ----

class Planner {
 public:
  // `stages` is 0 for the kernel's best.
  Planner(const Problem& problem, const Kernel& kernel, const Device& device, int stages)
      : kernel_(kernel),
        device_(device),
        tiles_(tiles_of(problem, kernel)),
        steps_(std::max<Index>(ceil_div(problem.k, kernel.depth), 1)),
        stages_(kernel.stages),
        shared_bytes_(kernel.shared_bytes) {
    if (const auto& mapping = kernel.mapping) {
      stages_ = std::clamp(stages != 0 ? stages : mapping->timing.stages, mapping->least_stages,
                           kernel.stages);
      shared_bytes_ -= (kernel.stages - stages_) * mapping->stage_bytes;
    }
  }

  Schedule with_splits(Index most) const {
    const Index steps_each = ceil_div(steps_, most);
    const auto splits = static_cast<int>(ceil_div(steps_, steps_each));
    const auto& mapping = kernel_.mapping;
    const Index tiles = tiles_ * splits;
    const Index together = mapping ? mapping->cluster_tiles : 1;
    const Index blocks =
        mapping && mapping->persists
            ? std::min(tiles, std::max(device_.processors / together, Index{1}) * together)
            : tiles;
    const int resident = device_.resident_blocks(kernel_, shared_bytes_);
    return {.kernel = &kernel_,
            .splits = splits,
            .split_depth = steps_each * kernel_.depth,
            .blocks = blocks,
            .resident_blocks = resident,
            .bytes_in_flight = std::min(blocks, device_.processors * resident) *
                               std::min<Index>(steps_each, stages_ - 1) * kernel_.weight_bytes,
            .stages = stages_,
            .shared_bytes = shared_bytes_,
            .tiles = tiles,
            .cluster_splits = adds_in_cluster(splits) ? splits : 1};
  }

  // Splits cost a second launch, so take the fewest that give every processor a block and, by
  // Little's law, keep the memory busy. Each gets at least the two stages that make a pipeline,
  // unless the kernel has only one in flight and so counts on other blocks to hide its latency.
  Schedule to_stream_weights() const {
    const Index most = std::clamp<Index>(steps_ / (stages_ > 2 ? 2 : 1), 1, kMaxSplits);
    for (Index splits = 1;; ++splits) {
      const Schedule schedule = with_splits(splits);
      const bool is_enough =
          schedule.blocks >= device_.processors && schedule.bytes_in_flight >= device_.bytes_needed;
      if (is_enough || schedule.blocks >= device_.processors * schedule.resident_blocks ||
          splits == most)
        return schedule;
    }
  }

  // A wide tile has many sums to store and reload, so it is split only to use idle processors, and
  // only into long pieces.
  Schedule to_multiply() const {
    constexpr Index kLeastStages = 8;
    const Index splits =
        std::min(device_.processors / std::max<Index>(tiles_, 1), steps_ / kLeastStages);
    return with_splits(std::clamp<Index>(splits, 1, kMaxSplits));
  }

  struct Forecast {
    double nanoseconds;
    int splits;
  };

  // For a kernel with a timing. Splits are tried while they leave each processor two blocks at
  // most.
  Forecast quickest(const Timing& timing) const {
    Forecast best{nanoseconds(timing, 1), 1};
    for (int splits = 2; splits <= std::min<Index>(steps_ / 2, kMaxSplits) &&
                         tiles_ * splits <= 2 * device_.processors;
         splits *= 2) {
      if (const double time = nanoseconds(timing, splits); time < best.nanoseconds)
        best = {time, splits};
    }
    return best;
  }

 private:
  bool adds_in_cluster(int splits) const {
    return kernel_.mapping && !kernel_.mapping->persists &&
           splits <= std::min<Index>(kMostClusterSplits, device_.processors);
  }

  // The busiest processor's work, and what adding up the splits takes. The weights' way from memory
  // is left out, since it is the same for every kernel.
  double nanoseconds(const Timing& timing, int splits) const {
    constexpr double kInCluster = 300;  // for each block of it
    constexpr double kInSecondLaunch = 4000;
    const Index waves = ceil_div(tiles_ * splits, device_.processors);
    const auto work = static_cast<double>(
        waves * (timing.tile_nanoseconds + ceil_div(steps_, splits) * timing.round_nanoseconds));
    if (splits == 1) return work;
    if (adds_in_cluster(splits)) return work + kInCluster * splits;
    const Index sums = tiles_ * splits * kernel_.rows * kernel_.cols;
    return work + kInSecondLaunch + static_cast<double>(2 * sums * 4) / device_.bandwidth;
  }

  const Kernel& kernel_;
  const Device& device_;
  Index tiles_;
  Index steps_;  // of the kernel's depth
  int stages_;
  int shared_bytes_;
};

// ---- Which kernel ----

// A block's time goes with its multiplications and with the operands that it loads for them. The
// 32 weighs the two so that a 64x64 tile is a third less efficient than 128x128; it is an estimate.
Index cost_of_wide(const Problem& problem, const Kernel& kernel, const Device& device) {
  const Index waves = ceil_div(tiles_of(problem, kernel), device.processors);
  return waves * (kernel.rows * kernel.cols + 32 * (kernel.rows + kernel.cols));
}

// A copy engine asks more of the weights' rows. Copying them first pays only for many inputs.
bool suits_engine(const Problem& problem) {
  constexpr Index kEnoughToCopy = 256;
  const SparseView& weights = problem.weights.view;
  const auto stays = [&](const MatrixView& view) {
    return view.dtype != DType::tf32 &&
           is_mappable(strided(view, problem.batches), view.rows, view.cols);
  };
  return problem.n >= kEnoughToCopy || (stays(weights.values) && stays(weights.metadata));
}

const Kernel& choose_by_shape(const Problem& problem, const Device& device, Kernels kernels,
                              bool is_narrow) {
  const auto keep_if_any = [&](const auto& is_wanted) {
    if (std::ranges::any_of(kernels, is_wanted)) std::erase_if(kernels, std::not_fn(is_wanted));
  };
  keep_if_any([&](const Kernel* kernel) { return kernel->is_narrow() == is_narrow; });
  const bool may_map = suits_engine(problem);
  keep_if_any([&](const Kernel* kernel) {
    return !kernel->mapping || (may_map && (!is_narrow || kernel->mapping->timing.streams_faster));
  });

  if (is_narrow) {
    // The narrowest that takes all the inputs, so that the weights are read once.
    return *std::ranges::min(kernels, {}, [&](const Kernel* kernel) {
      return std::tuple(std::max<Index>(problem.n - kernel->cols, 0), kernel->cols,
                        !kernel->mapping);
    });
  }
  keep_if_any([](const Kernel* kernel) { return kernel->mapping.has_value(); });
  return *std::ranges::min(kernels, {}, [&](const Kernel* kernel) {
    return kernel->mapping
               ? Planner(problem, *kernel, device, 0).quickest(kernel->mapping->timing).nanoseconds
               : static_cast<double>(cost_of_wide(problem, *kernel, device));
  });
}

const Kernel& choose_kernel(const Problem& problem, const Device& device, std::string_view name) {
  if (name == "plain") return plain_kernel_for(problem, device);
  Kernels kernels = kernels_for(problem, device);
  const auto named = std::ranges::find(kernels, name, &Kernel::name);
  if (named == kernels.end() && !name.empty() && name != "narrow" && name != "wide") {
    std::string names;
    for (const Kernel* kernel : kernels) names += core::join(", ", kernel->name);
    core::fail(ErrorCode::invalid_argument, "matmul: there is no kernel '", name,
               "' for this product; choose from narrow, wide", names);
  }
  // An empty matrix has no map.
  if (named != kernels.end() && (problem.k != 0 || !(*named)->mapping)) return **named;
  if (problem.k == 0)
    std::erase_if(kernels, [](const Kernel* kernel) { return kernel->mapping.has_value(); });
  if (kernels.empty()) return plain_kernel_for(problem, device);
  const bool is_narrow = name == "narrow" || (name != "wide" && problem.n <= kMostNarrowCols);
  return choose_by_shape(problem, device, std::move(kernels), is_narrow);
}

}  // namespace

Types types_of(const Problem& problem) {
  return {problem.weights.view.values.dtype,
          problem.quantize_inputs ? DType::i8 : problem.inputs.dtype};
}

std::vector<const Kernel*> kernels_for(const Problem& problem, const Device& device) {
  std::vector<const Kernel*> kernels;
  const Types types = types_of(problem);
  for (const std::span<const Kernel> rows : device.kernels.products) {
    for (const Kernel& kernel : rows) {
      if (kernel.types == types && !problem.weights.is_transposed) kernels.push_back(&kernel);
    }
  }
  if (!device.is_proven) {
    const std::scoped_lock lock(device.verdicts.mutex);
    for (const auto& [kernel, is_right] : device.verdicts.of) {
      if (!is_right) std::erase(kernels, kernel);
    }
  }
  if (kernels.empty()) kernels.push_back(&plain_kernel_for(problem, device));
  return kernels;
}

Schedule choose_schedule(const Problem& problem, const Device& device, const Choice& choice) {
  const Kernel& kernel = choose_kernel(problem, device, choice.kernel);
  const Planner planner(problem, kernel, device, choice.stages);
  if (choice.splits != 0) return planner.with_splits(choice.splits);
  if (kernel.mapping) return planner.with_splits(planner.quickest(kernel.mapping->timing).splits);
  return kernel.is_narrow() ? planner.to_stream_weights() : planner.to_multiply();
}

}  // namespace twofour::gpu
