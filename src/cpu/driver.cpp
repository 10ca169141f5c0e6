// Blocking and threading, once for every type and instruction set.
//
// The inputs of all batches are cut into column tiles, and these are taken a stage at a time:
// as many as the last-level cache holds, and at least one.
//
//   for each stage
//     in parallel: pack the stage's inputs, which all workers then share
//     in parallel, for each tile of rows and each of the stage's column tiles:
//       for each slice of k: sums += kernel(weights, inputs)
//       output = epilogue(sums)
//
// Where the weights are few beside the inputs, each worker instead packs a column tile for itself
// and takes it through all the rows, so that it never leaves that core's cache.
#include "cpu/driver.hpp"

#include <vector>

#include "core/threads.hpp"
#include "cpu/epilogue.hpp"
#include "cpu/pack_inputs.hpp"
#include "cpu/quantize_inputs.hpp"
#include "cpu/weight_source.hpp"

namespace twofour::cpu {
namespace {

using core::kBlockCols;
using core::kPanelRows;

// A thread keeps scratch memory up to this size between calls, to spare the page faults.
constexpr Index kKeptScratchBytes = 32 * kMiB;
// Keeps the sums of a tile's columns out of the same few sets of L1.
constexpr Index kSkew = kMaxLanes;
constexpr double kPackedInputsPerThread = 0x1p14;

struct ColumnTile {
  Index batch;
  Index col;
  Index cols;
  Index width;               // cols, padded for the kernel
  const float* scales;       // of inputs that are quantized; or null
  const Outliers* outliers;  // likewise
};

class Driver {
 public:
  Driver(const core::Problem& problem, const Schedule& schedule, core::Buffer& scratch)
      : problem_(problem),
        schedule_(schedule),
        quantization_(problem.weights.quantization.value_or(Quantization{})),
        depth_(round_up(problem.k, kBlockCols)),
        tiles_in_batch_(ceil_div(problem.n, schedule.tile_cols)),
        tile_bytes_(
            round_up(packed_bytes(*schedule.kernel, round_up(depth_, depth_step(*schedule.kernel)),
                                  schedule.tile_cols),
                     core::kCacheLine)),
        held_tiles_(
            schedule.has_own_inputs
                ? schedule.threads
                : std::clamp<Index>(kSharedCacheBytes / (tile_bytes_ + 1), 1, column_tiles())),
        sums_floats_((schedule.tile_rows + kSkew) * round_up(schedule.tile_cols, kMaxLanes)),
        input_coding_(find_input_coding(problem, schedule)),
        input_offset_(input_offset(problem, *schedule.kernel)) {
    const Index input_bytes = held_tiles_ * tile_bytes_;
    const Index sums_bytes = 4 * sums_floats_ * schedule.threads;
    const Index weight_bytes = schedule.kernel->reads != Reads::panels
                                   ? 0
                                   : WeightSource::scratch_bytes(problem, schedule.tile_rows);
    scratch.reserve(input_bytes + sums_bytes + weight_bytes * schedule.threads);

    inputs_ = scratch.data();
    sums_ = scratch.data<float>() + input_bytes / 4;
    weights_.reserve(schedule.threads);
    for (int worker = 0; worker < schedule.threads; ++worker) {
      weights_.emplace_back(problem, *schedule.routines,
                            scratch.data() + input_bytes + sums_bytes + worker * weight_bytes);
    }
  }

  void run() { schedule_.has_own_inputs ? run_by_columns() : run_in_stages(); }

 private:
  void run_by_columns() {
    core::parallel_for(column_tiles(), schedule_.threads, [&](Index task, int worker) {
      const ColumnTile tile = column_tile(task);
      std::byte* packed = inputs_ + worker * tile_bytes_;
      for (Index k = 0; k < problem_.k; k += kPackedDepth) pack(tile, k, packed);
      for (Index row = 0; row < problem_.m; row += schedule_.tile_rows)
        multiply(row, tile, packed, worker);
    });
  }

  void run_in_stages() {
    const Index row_tiles = ceil_div(problem_.m, schedule_.tile_rows);
    const Index slices = ceil_div(problem_.k, kPackedDepth);
    for (Index first = 0; first < column_tiles(); first += held_tiles_) {
      const Index tiles = std::min(held_tiles_, column_tiles() - first);
      const int packers =
          core::threads_for(static_cast<double>(tiles * depth_ * schedule_.tile_cols),
                            kPackedInputsPerThread, schedule_.threads);
      core::parallel_for(tiles * slices, packers, [&](Index task, int) {
        const Index slot = task / slices;
        pack(column_tile(first + slot), task % slices * kPackedDepth, inputs_ + slot * tile_bytes_);
      });
      core::parallel_for(row_tiles * tiles, schedule_.threads, [&](Index task, int worker) {
        const Index slot = task % tiles;
        multiply(task / tiles * schedule_.tile_rows, column_tile(first + slot),
                 inputs_ + slot * tile_bytes_, worker);
      });
    }
  }

  Index column_tiles() const { return problem_.batches * tiles_in_batch_; }

  ColumnTile column_tile(Index index) const {
    const Index col = index % tiles_in_batch_ * schedule_.tile_cols;
    const Index cols = std::min(schedule_.tile_cols, problem_.n - col);
    const Index batch = index / tiles_in_batch_;
    const auto of_tile = [&](const auto& all) {
      return all.empty() ? nullptr : &all[batch * problem_.n + col];
    };
    return {batch,
            col,
            cols,
            width_for(*schedule_.kernel, cols),
            of_tile(input_coding_.scales),
            of_tile(input_coding_.outliers)};
  }

  void pack(const ColumnTile& tile, Index k, std::byte* packed) const {
    schedule_.kernel->pack_inputs(schedule_,
                                  {problem_, tile.batch, tile.col, tile.cols, tile.scales,
                                   tile.outliers, input_offset_, tile.width, packed},
                                  k);
  }

  void multiply(Index row, const ColumnTile& tile, const std::byte* inputs, int worker) {
    const Kernel& kernel = *schedule_.kernel;
    const OutputTile output{tile.batch, row, tile.col,
                            std::min(schedule_.tile_rows, problem_.m - row), tile.cols};
    const Index padded_rows = round_up(output.rows, kernel.tiling.row_step);
    KernelCall call{};
    call.inputs = inputs;
    call.columns = tile.width;
    call.input_offset = input_offset_;
    call.has_unsigned_inputs = problem_.inputs.dtype == DType::u8;
    call.sums = sums_ + worker * sums_floats_;
    call.sums_stride = kernel.has_column_lanes ? tile.width : padded_rows + kSkew;
    std::fill_n(call.sums, call.sums_stride * (kernel.has_column_lanes ? padded_rows : tile.width),
                0.0F);

    // The kernel applies the scales of groups, and the epilogue those of whole rows.
    Sums sums{.values = call.sums,
              .stride = call.sums_stride,
              .are_integers = is_integer(kernel.operands) && quantization_.group_size == 0,
              .row_scales = nullptr,
              .column_scales = tile.scales};
    if (kernel.reads != Reads::panels) {
      call.in_place = weights_in_place(problem_, tile.batch, row, output.rows);
      prefetch_output(problem_, output, 0, 1);
      kernel.run(call);
    } else {
      const WeightTerms weights = weights_[worker].fetch(tile.batch, row, output.rows);
      multiply_panels(weights, output, call);
      if (quantization_.group_size == 0) sums.row_scales = weights.scales;
      if (tile.outliers != nullptr)
        add_outliers(problem_, schedule_, output, weights, tile.outliers, sums);
    }
    finish_tile(problem_, schedule_, output, sums);
  }

  // Completes `call` for each slice of k, and makes it.
  void multiply_panels(const WeightTerms& weights, const OutputTile& output,
                       KernelCall call) const {
    const Kernel& kernel = *schedule_.kernel;
    const std::byte* inputs = call.inputs;
    const Index group = quantization_.group_size;
    call.panels = ceil_div(output.rows, kPanelRows);
    call.has_many_streams = schedule_.has_many_streams;
    call.is_in_halves = schedule_.is_in_halves;
    call.scales_stride = quantization_.groups(problem_.k) * kPanelRows;
    call.group_blocks = (group != 0 ? group : depth_) / kBlockCols;
    for (Index k = 0; k < depth_; k += schedule_.tile_depth) {
      const Index end = std::min(depth_, k + schedule_.tile_depth);
      prefetch_output(problem_, output, static_cast<double>(k) / static_cast<double>(depth_),
                      static_cast<double>(end) / static_cast<double>(depth_));
      call.blocks = (end - k) / kBlockCols;
      call.inputs = inputs + packed_bytes(kernel, k, call.columns);
      if (group != 0) {
        call.scales = weights.scales + k / group * kPanelRows;
        call.group_begun = k % group / kBlockCols;
      }
      const Index skipped = kernel.weights.panel_bytes(k);
      for (const core::Panels& term : std::span(weights.terms).first(weights.count)) {
        call.weights = {term.data + skipped, term.stride};
        call.bytes_to_end = term.stride - skipped;
        kernel.run(call);
      }
    }
  }

  const core::Problem& problem_;
  const Schedule& schedule_;
  const Quantization quantization_;
  const Index depth_;
  const Index tiles_in_batch_;
  const Index tile_bytes_;
  const Index held_tiles_;
  const Index sums_floats_;
  const InputCoding input_coding_;
  const int input_offset_;
  std::byte* inputs_;
  float* sums_;
  std::vector<WeightSource> weights_;
};

}  // namespace

void run(const core::Problem& problem, const Schedule& schedule) {
  if (problem.m == 0 || problem.n == 0 || problem.batches == 0) return;
  thread_local core::Buffer scratch;
  Driver(problem, schedule, scratch).run();
  if (scratch.size() > kKeptScratchBytes) scratch = {};
}

}  // namespace twofour::cpu
