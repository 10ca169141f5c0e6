// Measures each kernel that a copy engine feeds, for the planner. It prints their rows of
// src/cuda/timings.inc, and on standard error every time that it took.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cuda/device.hpp"
#include "layer.hpp"

namespace twofour::bench {
namespace {

using gpu::Kernel;

double microseconds(const Layer& layer, const Compressed& weights,
                    const cuda::MatmulOptions& options) {
  Timed timed(weights.planned(options), layer);
  for (int round = 0; round < (is_emulated() ? 1 : 3); ++round) timed.take_turn();
  const Case& problem = layer.problem();
  std::fprintf(stderr, "%s %dx%d, N = %d: %s, %d stages: %.2f\n",
               std::string(name_of(problem.dtype)).c_str(), problem.m, problem.k, problem.n,
               timed.plan().c_str(), options.stages, timed.median());
  return timed.median();
}

// Layers that come from memory, each at its best splits. The geometric mean weighs them alike.
class Workload {
 public:
  explicit Workload(const Kernel& kernel, const gpu::Mapping& mapping) {
    const DType dtype = kernel.types.weights;
    const int n = mapping.persists && !is_emulated() ? 2048 : kernel.cols;
    most_splits_ = mapping.persists || is_emulated() ? 1 : 4;
    using Shapes = std::vector<std::array<int, 2>>;
    for (const auto [m, k] :
         is_emulated() ? Shapes{{64, 256}} : Shapes{{4096, 4096}, {28672, 4096}, {4096, 14336}}) {
      weights_.emplace_back(layers_.emplace_back(dtype, m, n, k).problem());
    }
  }

  double time(std::string_view kernel, int stages) const {
    double product = 1;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      double best = INFINITY;
      for (int splits = 1; splits <= most_splits_; splits *= 2) {
        best = std::min(best, microseconds(layers_[i], weights_[i],
                                           {.kernel = kernel, .splits = splits, .stages = stages}));
      }
      product *= best;
    }
    return product;
  }

 private:
  std::vector<Layer> layers_;
  std::vector<Compressed> weights_;
  int most_splits_;
};

// With weights that stay in L2, and the same number of tiles for every SM, at two depths.
void time_rounds(const Kernel& kernel, gpu::Timing& timing) {
  const int waves = is_emulated() ? 1 : 2;
  const int down = is_emulated() ? 2 : 12;
  const int across = is_emulated() ? 1 : waves * device().multiProcessorCount / down;
  const auto nanoseconds = [&](int rounds) {
    const Layer layer(kernel.types.weights, down * kernel.rows, across * kernel.cols,
                      rounds * kernel.depth, true);
    return 1e3 / waves *
           microseconds(layer, Compressed(layer.problem()),
                        {.kernel = kernel.name, .splits = 1, .stages = timing.stages});
  };
  const int few = is_emulated() ? 1 : 4;
  const int many = is_emulated() ? 2 : 16;
  const double shallow = nanoseconds(few);
  const double round = (nanoseconds(many) - shallow) / (many - few);
  timing.round_nanoseconds = static_cast<int>(std::max(round, 1.0));
  timing.tile_nanoseconds = static_cast<int>(std::max(shallow - few * round, 0.0));
}

void sweep(const Kernel& kernel, const gpu::Mapping& mapping) {
  const Workload workload(kernel, mapping);
  gpu::Timing timing{};
  double best = INFINITY;
  for (int stages = kernel.stages; stages >= mapping.least_stages;
       stages = is_emulated() ? 0 : stages * 3 / 4) {
    if (const double time = workload.time(kernel.name, stages); time < best) {
      best = time;
      timing.stages = stages;
    }
  }
  timing.streams_faster =
      kernel.is_narrow() && best < workload.time("narrow" + std::to_string(kernel.cols), 0);
  time_rounds(kernel, timing);
  std::printf("{\"%s\", %s, {%d, %d, %d, %s}},\n", std::string(kernel.name).c_str(),
              std::string(name_of(kernel.types.weights)).c_str(), timing.stages,
              timing.round_nanoseconds, timing.tile_nanoseconds,
              timing.streams_faster ? "true" : "false");
  std::fflush(stdout);
}

}  // namespace
}  // namespace twofour::bench

int main() {
  using namespace twofour;
  try {
    for (const std::span<const gpu::Kernel> rows : cuda::current_device().kernels.products) {
      for (const gpu::Kernel& kernel : rows) {
        const auto [weights, inputs] = kernel.types;
        if (kernel.mapping && weights == inputs && cuda::timed_as(weights) == weights)
          bench::sweep(kernel, *kernel.mapping);
      }
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_sweep: %s\n", error.what());
    return 1;
  }
}
