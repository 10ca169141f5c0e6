#include "cpu/quantize_inputs.hpp"

#include <bit>
#include <climits>
#include <cmath>
#include <utility>

#include "core/checks.hpp"
#include "core/threads.hpp"
#include "cpu/input_vector.hpp"

namespace twofour::cpu {
namespace {

using core::kBlockCols;
using core::kPanelRows;

class ScaleSearch {
 public:
  ScaleSearch(const core::Problem& problem, const Routines& routines, Index vector)
      : routines_(routines),
        inputs_(problem, routines, vector / problem.n, vector % problem.n),
        depth_(problem.k) {}

  float find_scale(Outliers& outliers) const {
    std::uint32_t bits = 0;
    for_each_run([&](Index, std::span<const float> run) {
      bits = std::max(bits, routines_.largest_magnitude(run.data(), std::ssize(run)));
      return true;
    });
    const auto largest = std::bit_cast<float>(bits);
    if (!std::isfinite(largest)) return largest;
    const float limit = core::input_limit(
        largest, depth_, [&](float threshold, Index most) { return census(threshold, most); });
    const float scale = core::input_scale(limit);
    if (limit == largest) return scale;
    for_each_run([&](Index k, std::span<const float> run) {
      for (const float value : run) {
        if (std::abs(value) > limit)
          outliers.at[outliers.count++] = {static_cast<int>(k), value / scale};
        ++k;
      }
      return true;
    });
    return scale;
  }

 private:
  // Until `visit(k, run)` gives false.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    alignas(core::kCacheLine) float spare[kMaxRun];
    for (Index k = 0; k < depth_; k += kMaxRun) {
      const Index count = std::min(kMaxRun, depth_ - k);
      const float* run = inputs_.read(k, count, round_up(count, kMaxLanes), spare);
      if (!visit(k, std::span(run, count))) return;
    }
  }

  // Nearly every vector has too many inputs above the threshold within its first run.
  core::Census census(float threshold, Index most) const {
    core::Census total{};
    for_each_run([&](Index, std::span<const float> run) {
      const auto [above, other] = routines_.take_census(run.data(), std::ssize(run), threshold);
      total = {total.above + above, std::max(total.largest_other, other)};
      return total.above <= most;
    });
    return total;
  }

  const Routines& routines_;
  const InputVector inputs_;
  Index depth_;
};

// Calls `visit(k, add)` for each dense column in which any vector has an outlier, in order. `add`
// calls its argument with (vector, steps) for each that has.
template <class Visit>
void for_each_outlying_column(std::span<const Outliers> vectors, const Visit& visit) {
  const auto first_of = [](const Outliers& all, int done) {
    return done < all.count ? all.at[done].k : INT_MAX;
  };
  int done[kMaxWidth] = {};
  for (;;) {
    int k = INT_MAX;
    for (std::size_t i = 0; i < vectors.size(); ++i) k = std::min(k, first_of(vectors[i], done[i]));
    if (k == INT_MAX) return;
    visit(k, [&](const auto& add) {
      for (std::size_t i = 0; i < vectors.size(); ++i) {
        if (first_of(vectors[i], done[i]) == k)
          add(static_cast<Index>(i), vectors[i].at[done[i]++].steps);
      }
    });
  }
}

}  // namespace

InputCoding find_input_coding(const core::Problem& problem, const Schedule& schedule) {
  if (!problem.quantizes_vectors()) return {};
  const Index count = problem.batches * problem.n;
  InputCoding coding{std::vector<float>(count), std::vector<Outliers>(count)};
  core::parallel_for(ceil_div(count, kMaxLanes), schedule.threads, [&](Index task, int) {
    for (Index i = task * kMaxLanes; i < std::min(count, (task + 1) * kMaxLanes); ++i)
      coding.scales[i] = ScaleSearch(problem, *schedule.routines, i).find_scale(coding.outliers[i]);
  });

  const auto bad =
      std::ranges::find_if_not(coding.scales, [](float scale) { return std::isfinite(scale); });
  if (bad != coding.scales.end()) {
    core::fail(ErrorCode::invalid_data, "matmul: input vector ", bad - coding.scales.begin(),
               " has an infinite or NaN value, which cannot be quantized");
  }
  return coding;
}

void add_outliers(const core::Problem& problem, const Schedule& schedule, const OutputTile& tile,
                  const WeightTerms& weights, const Outliers* outliers, Sums& sums) {
  if (std::none_of(outliers, outliers + tile.cols, std::mem_fn(&Outliers::count))) return;
  const Kernel& kernel = *schedule.kernel;
  const Index rows = round_up(tile.rows, kPanelRows);
  if (std::exchange(sums.are_integers, false)) {
    schedule.routines->converters[static_cast<std::size_t>(DType::i32)].widen(
        sums.values, sums.values, sums.stride * (kernel.has_column_lanes ? rows : tile.cols));
  }

  // A model's outliers keep to a few columns, so each column's weights are read once for all.
  constexpr Index kRowsAtOnce = 4 * kMaxRun;
  const Routines& routines = *schedule.routines;
  const Quantization quantization = problem.weights.quantization.value_or(Quantization{});
  const Index groups = quantization.groups(problem.k);
  alignas(core::kCacheLine) float codes[kRowsAtOnce];
  for (Index first = 0; first < rows; first += kRowsAtOnce) {
    const Index count = std::min(kRowsAtOnce, rows - first);
    for (const core::Panels& term : std::span(weights.terms).first(weights.count)) {
      for_each_outlying_column(
          std::span(outliers, tile.cols), [&](Index k, const auto& for_each_vector) {
            const std::byte* block = term.data + first / kPanelRows * term.stride +
                                     kernel.weights.panel_bytes(k / kBlockCols * kBlockCols);
            routines.read_column({block, term.stride}, kernel.weights.is_nibbles, k % kBlockCols,
                                 count, codes);
            for (Index row = 0; quantization.group_size != 0 && row < count; row += kPanelRows) {
              const float* scales = weights.scales + (first + row) * groups +
                                    k / quantization.group_size * kPanelRows;
              for (Index i = 0; i < kPanelRows; ++i) codes[row + i] *= scales[i];
            }
            for_each_vector([&](Index col, float steps) {
              const float factor = steps / kernel.unit;
              if (!kernel.has_column_lanes)
                return routines.add_multiple(codes, factor, sums.values + col * sums.stride + first,
                                             count);
              for (Index i = 0; i < count; ++i)
                sums.values[(first + i) * sums.stride + col] += codes[i] * factor;
            });
          });
    }
  }
}

}  // namespace twofour::cpu
