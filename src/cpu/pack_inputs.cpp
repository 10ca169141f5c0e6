// Every input passes through floats, which hold all the narrower types exactly. So each type
// needs one conversion in, and each kind of kernel one conversion out.
#include "cpu/pack_inputs.hpp"

#include "cpu/input_vector.hpp"
#include "cpu/quantize_inputs.hpp"

namespace twofour::cpu {
namespace {

using core::kBlockCols;

alignas(core::kCacheLine) constexpr float kZeros[kMaxRun] = {};

class TilePacker {
 public:
  TilePacker(const Schedule& schedule, const InputTile& tile)
      : routines_(*schedule.routines),
        kernel_(*schedule.kernel),
        problem_(tile.problem),
        tile_(tile) {
    for (Index col = 0; tile.scales != nullptr && col < tile.width; ++col) {
      factors_[col] = col < tile.cols ? 1 / tile.scales[col] : 0;
    }
  }

  void spans(Index first) const {
    const Index span_bytes = packed_bytes(kernel_, kernel_.span, 1);
    const Index group = kernel_.span_columns != 0 ? kernel_.span_columns : tile_.width;
    alignas(core::kCacheLine) float spare[kMaxRun];
    for (Index col = 0; col < tile_.width; ++col) {
      const Index in_group = col % group;
      const Index start = packed_bytes(kernel_, kMaxRun, col - in_group) + in_group * span_bytes;
      const float factor = tile_.scales != nullptr ? factors_[col] : 1;
      for (Index k = first; k < end_from(first); k += kMaxRun) {
        const Index depth = round_up(depth_from(k), kernel_.span);
        routines_.pack_spans(read_column(col, k, depth, spare), depth, kernel_.operands, factor,
                             tile_.offset, target(k) + start, kernel_.span, group * span_bytes);
      }
    }
  }

  void scaled(Index first) const {
    const Index column_bytes = packed_bytes(kernel_, kBlockCols, 1);
    alignas(core::kCacheLine) float spare[kMaxRun];
    for (Index col = 0; col < tile_.width; ++col) {
      for (Index k = first; k < end_from(first); k += kMaxRun) {
        const Index depth = depth_from(k);
        routines_.pack_scaled(read_column(col, k, depth, spare), depth,
                              target(k) + col * column_bytes, tile_.width * column_bytes);
      }
    }
  }

  void lines(Index k) const {
    load_lines(k, round_up(end_from(k) - k, kBlockCols), reinterpret_cast<float*>(target(k)));
  }

  void pairs(Index first) const {
    constexpr Index kSlice = 2 * kBlockCols;
    alignas(core::kCacheLine) float slice[kSlice * kMaxPairsWidth];
    for (Index k = first; k < end_from(first); k += kSlice) {
      const Index depth = std::min(kSlice, depth_from(k));
      load_lines(k, depth, slice);
      routines_.pack_pairs(slice, depth, tile_.width, kernel_.operands, target(k));
    }
  }

 private:
  Index end_from(Index k) const { return std::min(k + kPackedDepth, problem_.k); }
  Index depth_from(Index k) const {
    return round_up(std::min(kMaxRun, problem_.k - k), kBlockCols);
  }

  std::byte* target(Index k) const { return tile_.packed + packed_bytes(kernel_, k, tile_.width); }

  // Without its outliers, and not yet scaled.
  const float* read_column(Index col, Index k, Index depth, float* spare) const {
    if (col >= tile_.cols) return kZeros;
    const InputVector vector(problem_, routines_, tile_.batch, tile_.col + col);
    const Index count = std::min(depth, problem_.k - k);
    if (tile_.scales == nullptr || tile_.outliers[col].count == 0)
      return vector.read(k, count, depth, spare);
    vector.load(k, count, depth, spare);
    clear_outliers(col, k, depth, spare, 1);
    return spare;
  }

  void clear_outliers(Index col, Index k, Index depth, float* column, Index stride) const {
    for (const core::Outlier& outlier : tile_.outliers[col].all()) {
      if (outlier.k >= k && outlier.k < k + depth) column[(outlier.k - k) * stride] = 0;
    }
  }

  // [depth][width]
  void load_lines(Index k, Index depth, float* lines) const {
    if (problem_.patches == nullptr && core::is_column_major(transposed(problem_.inputs))) {
      copy_lines(k, depth, lines);
    } else {
      turn_columns(k, depth, lines);
    }
    if (tile_.scales == nullptr) return;
    const Formula scale{.factors = {{factors_, 1}}};
    for (float* line = lines; line < lines + depth * tile_.width; line += tile_.width)
      routines_.combine(line, scale, line, tile_.width);
  }

  void copy_lines(Index k, Index depth, float* lines) const {
    const MatrixView& inputs = problem_.inputs;
    const RunConverter converter(routines_, inputs.dtype);
    for (Index row = k; row < k + depth; ++row) {
      float* line = lines + (row - k) * tile_.width;
      const Index count = row < problem_.k ? tile_.cols : 0;
      if (count != 0) {
        converter.load(core::address(inputs, row, tile_.col, tile_.batch), inputs.col_stride, line,
                       count);
      }
      std::fill(line + count, line + tile_.width, 0.0F);
    }
    for (Index col = 0; tile_.scales != nullptr && col < tile_.cols; ++col)
      clear_outliers(col, k, depth, lines + col, tile_.width);
  }

  void turn_columns(Index first, Index depth, float* lines) const {
    alignas(core::kCacheLine) float spare[kMaxLanes][kMaxRun];
    for (Index col = 0; col < tile_.width; col += routines_.lanes) {
      for (Index done = 0; done < depth; done += kMaxRun) {
        const Index count = std::min(kMaxRun, depth - done);
        const float* runs[kMaxLanes];
        for (Index lane = 0; lane < routines_.lanes; ++lane)
          runs[lane] = read_column(col + lane, first + done, count, spare[lane]);
        routines_.interleave(runs, count, lines + done * tile_.width + col, tile_.width);
      }
    }
  }

  const Routines& routines_;
  const Kernel& kernel_;
  const core::Problem& problem_;
  const InputTile& tile_;
  float factors_[kMaxWidth];
};

}  // namespace

int input_offset(const core::Problem& problem, const Kernel& kernel) {
  const bool is_unsigned = problem.inputs.dtype == DType::u8;
  if (kernel.operands == Operands::u8 && !is_unsigned) return -128;
  return kernel.operands == Operands::i8 && is_unsigned ? 128 : 0;
}

void pack_as_spans(const Schedule& schedule, const InputTile& tile, Index k) {
  TilePacker(schedule, tile).spans(k);
}

void pack_as_scaled(const Schedule& schedule, const InputTile& tile, Index k) {
  TilePacker(schedule, tile).scaled(k);
}

void pack_as_lines(const Schedule& schedule, const InputTile& tile, Index k) {
  TilePacker(schedule, tile).lines(k);
}

void pack_as_pairs(const Schedule& schedule, const InputTile& tile, Index k) {
  TilePacker(schedule, tile).pairs(k);
}

}  // namespace twofour::cpu
