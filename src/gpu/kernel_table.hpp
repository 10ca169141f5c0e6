// Every kernel, as the host sees it. A maker's kernel files fill these in.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/arguments.hpp"

namespace twofour::gpu {

inline constexpr int kMostNarrowCols = 32;

// What a kernel multiplies. Quantized weights are i8 or i4x2 under 16-bit inputs.
struct Types {
  DType weights;
  DType inputs;
  friend bool operator==(const Types&, const Types&) = default;
};

// What a copy engine moves at once. In shared memory, rows of 64 or 128 bytes are swizzled.
struct Box {
  int row_bytes;
  int rows;
};

// Of one block, while every processor has some.
struct Timing {
  int stages;
  int round_nanoseconds;  // for `depth` of K
  int tile_nanoseconds;   // for the rest
  bool streams_faster;    // than the narrow kernel of its width that has no mapping
};

// Of a kernel whose operands come by a copy engine.
struct Mapping {
  Box values;
  Box metadata;
  Box inputs;
  int out_column_bytes;  // down a box of outputs, whose rows have 128; 0 if it stores none
  int cluster_tiles;     // one above the other, which load their inputs together
  bool persists;         // a block takes tile after tile. If not, a cluster can share one's K
  int stage_bytes;
  int least_stages;
  Timing timing;
};

// One that takes ProductArguments or, with a mapping, MappedArguments.
struct Kernel {
  const void* function;
  std::string_view name;
  Types types;
  bool sums_integers;
  int rows;
  int cols;
  int depth;
  int stages;
  int weight_bytes;  // in one stage
  int shared_bytes;
  int threads = kThreads;
  std::optional<Mapping> mapping = {};

  bool is_narrow() const { return cols <= kMostNarrowCols && !is_plain(); }
  bool is_plain() const { return name == "plain"; }
};

struct PlainTile {
  static constexpr int kRows = 64;
  static constexpr int kCols = 32;
  static constexpr int kDepth = 32;
};

inline Kernel plain_row(const void* function, bool sums_integers, int shared_bytes) {
  return {.function = function,
          .name = "plain",
          .types = {},
          .sums_integers = sums_integers,
          .rows = PlainTile::kRows,
          .cols = PlainTile::kCols,
          .depth = PlainTile::kDepth,
          .stages = 1,
          .weight_bytes = 0,
          .shared_bytes = shared_bytes};
}

struct ConvertKernels {
  const void* prune;
  const void* scan_dense;
  const void* compress;
  const void* scan_parts;
  const void* decompress;
};

// Those that one device runs.
struct KernelTable {
  // On matrix units. The rows for one pair of types go from the fewest input vectors to the most.
  std::vector<std::span<const Kernel>> products;
  // Takes all types and layouts, without matrix units.
  const Kernel& (*plain)(bool sums_integers);
  const void* (*reduce)(bool sums_integers);
  const void* (*reduce_with_outliers)(bool sums_integers);
  const void* copy;
  const void* quantize;
  // Throws, naming the operation, on a type that has none.
  ConvertKernels (*convert)(std::string_view operation, DType dtype);
};

}  // namespace twofour::gpu
