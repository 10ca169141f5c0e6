#include "cpu/quantize_inputs.hpp"

#include <bit>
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

// The codes of a panel's rows in the dense column `k`. In a block of either width, a row's
// positions are one word and the two codes of a group are in another: see panels.hpp.
void load_column(const std::byte* panel, core::Encoding encoding, Index k,
                 float (&codes)[kPanelRows]) {
  const auto kept = static_cast<unsigned>(k % kBlockCols / 4 * 2);
  const unsigned line = encoding.is_nibbles ? kept / 8 : kept / 4;
  const unsigned bits = encoding.is_nibbles ? 4 : 8;
  const unsigned position_at = kept % 4 * 8 + kept / 4 * 2;
  const unsigned code_at = kept % 4 * 8 + (encoding.is_nibbles ? kept % 8 / 4 * 4 : 0);
  const auto wanted = static_cast<unsigned>(k % 4);

  std::uint32_t positions[kPanelRows];
  std::uint32_t words[kPanelRows];
  const std::byte* block = panel + encoding.panel_bytes(k / kBlockCols * kBlockCols);
  std::memcpy(positions, block, sizeof positions);
  std::memcpy(words, block + sizeof positions + line * sizeof words, sizeof words);
  for (Index row = 0; row < kPanelRows; ++row) {
    const auto code = [&](unsigned next) {
      const auto on_top = static_cast<std::int32_t>(words[row] << (32 - bits - code_at - next));
      const bool is_there = (positions[row] >> (position_at + next) & 3U) == wanted;
      return on_top >> (32 - bits) & -static_cast<std::int32_t>(is_there);
    };
    codes[row] = static_cast<float>(code(0) | code(8));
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

  const Quantization quantization = problem.weights.quantization.value_or(Quantization{});
  const Index group = quantization.group_size;
  const Index row_stride = kernel.has_column_lanes ? sums.stride : 1;
  for (Index row = 0; row < rows; row += kPanelRows) {
    for (Index col = 0; col < tile.cols; ++col) {
      float* to =
          sums.values + row * row_stride + col * (kernel.has_column_lanes ? 1 : sums.stride);
      for (const auto [k, steps] : outliers[col].all()) {
        for (const core::Panels& term : std::span(weights.terms).first(weights.count)) {
          float codes[kPanelRows];
          load_column(term.data + row / kPanelRows * term.stride, kernel.weights, k, codes);
          if (group != 0) {
            const float* scales =
                weights.scales + row * quantization.groups(problem.k) + k / group * kPanelRows;
            for (Index i = 0; i < kPanelRows; ++i) codes[i] *= scales[i];
          }
          const float factor = steps / kernel.unit;
          for (Index i = 0; i < kPanelRows; ++i) to[i * row_stride] += codes[i] * factor;
        }
      }
    }
  }
}

}  // namespace twofour::cpu
