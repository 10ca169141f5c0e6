// The row of the kernel table for a kernel that the copy engine feeds.
#pragma once

#include "cuda/kernel_table.hpp"
#include "cuda/kernels/mapped/ring.cuh"

namespace twofour::cuda {

// `overlaid_bytes` is what the kernel lays over its ring once that is spent.
template <class Math, class Tile>
Kernel mapped_row(void (*function)(MappedArguments), int out_column_bytes, int overlaid_bytes) {
  using Ring = Ring<Math, Tile>;
  constexpr int kStageBytes = Ring::kStageBytes;
  constexpr int kRoundWeightBytes = Tile::kRows * (Ring::kRoundSlabs * 64 + kRoundPositionBytes);
  Kernel kernel{.function = reinterpret_cast<const void*>(function),
                .name = Tile::kName,
                .types = {Math::kWeights, Math::kInputs},
                .sums_integers = std::is_integral_v<typename Math::Sum>,
                .rows = Tile::kRows,
                .cols = Tile::kCols,
                .depth = Ring::kRoundDepth,
                .stages = Ring::kMostStages,
                .weight_bytes = kRoundWeightBytes / Ring::kRoundStages,
                .shared_bytes = Ring::kStagesAt + Ring::kMostStages * kStageBytes,
                .threads = Tile::kThreads};
  kernel.mapping = {.values = {Ring::kValueSpan, Tile::kRows},
                    .metadata = {kRoundPositionBytes, Tile::kRows},
                    .inputs = {kSlabInputBytes, Tile::kCols / Tile::kClusterTiles},
                    .out_column_bytes = out_column_bytes,
                    .cluster_tiles = Tile::kClusterTiles,
                    .persists = Tile::kPersists,
                    .stage_bytes = kStageBytes,
                    .least_stages = std::max(2, (overlaid_bytes + kStageBytes - 1) / kStageBytes),
                    .timing = {}};
  kernel.mapping->timing = timing_of(kernel, *kernel.mapping);
  return kernel;
}

}  // namespace twofour::cuda
