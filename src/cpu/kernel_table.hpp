// What an instruction set gives the driver: a table of kernels, and a few routines on runs of
// floats. Nothing here allocates, schedules or checks.
#pragma once

#include <span>
#include <string_view>

#include "core/outliers.hpp"
#include "core/panels.hpp"
#include "cpu/tuning.hpp"
#include "twofour/matmul.hpp"

namespace twofour::cpu {

// What the packed inputs are, and so what is multiplied. `bytes` keep the caller's signedness.
// `scaled` are ScaledInputs, whose sums are floats.
enum class Operands { f32, bf16, scaled, i16, i8, u8, bytes };

inline constexpr Index kMaxRun = 256;  // of the elements that a routine takes at a time
inline constexpr Index kPackedDepth = 4 * kMaxRun;  // long enough for the hardware to prefetch
inline constexpr Index kSpan = 16;
inline constexpr Index kPairsInGroup = 6;

constexpr std::string_view name_of(Operands operands) {
  constexpr std::string_view kNames[] = {"f32", "bf16", "int8", "int16", "int8", "int8", "int8"};
  return kNames[static_cast<int>(operands)];
}

constexpr bool is_integer(Operands operands) { return operands >= Operands::i16; }

constexpr Index operand_size(Operands operands) {
  return operands == Operands::f32 ? 4 : operands <= Operands::i16 ? 2 : 1;
}

// One block of one column. A table is eight codes negated, and then the same as they are.
struct ScaledInputs {
  std::int8_t tables[4][16];
  float scale;
};

// Whole rows of the caller's weights, with no padding and at any address. Strides are in bytes.
struct WeightsInPlace {
  const std::byte* values;
  Index values_stride;        // along the axis on which they are not contiguous
  const std::byte* metadata;  // null for dense weights
  Index metadata_stride;
  Index rows;
  Index stored;  // values in each row
};

// sums += weights x inputs. Sums are int32 for integer operands, unless there are scales: then the
// call's own sums are scaled and added as floats.
struct KernelCall {
  WeightsInPlace in_place;  // for the kernels that read them so; the others take whole blocks:
  core::Panels weights;     // starts at the first block to use
  Index bytes_to_end;       // from there to the end of the panel
  Index panels;
  Index blocks;
  bool has_many_streams;      // read more panels side by side, if the registers allow
  bool is_in_halves = false;  // see narrow.hpp
  const std::byte* inputs;
  Index columns;     // one of the kernel's widths
  int input_offset;  // what packing took from each 8-bit input to give it the kernel's signedness
  bool has_unsigned_inputs;
  float* sums;  // with room for whole row steps
  Index sums_stride;
  // 4-bit weights only:
  const float* scales;  // one for each row of the first panel, in the first block's group
  Index scales_stride;  // to those of the next panel
  Index group_blocks;   // for other weights, at least the call's
  Index group_begun;    // the blocks of the first group that earlier calls took

  // Inlined, like all that is built with one set's flags.
  [[gnu::always_inline]] Index end_of_group(Index block) const {
    const Index end = block + group_blocks - (group_begun + block) % group_blocks;
    return end < blocks ? end : blocks;
  }
  [[gnu::always_inline]] const float* scales_of(Index panel, Index block) const {
    return scales + panel * scales_stride + (group_begun + block) / group_blocks * core::kPanelRows;
  }
};

struct Schedule;
struct InputTile;

// A packer puts up to kPackedDepth rows of a tile of inputs, from `k` on, into a kernel's order and
// type.
using Packer = void(const Schedule& schedule, const InputTile& tile, Index k);
Packer pack_as_spans;   // [run of k][group of columns][span][column][k in the span]
Packer pack_as_lines;   // [k][column] of f32
Packer pack_as_scaled;  // [block][column] of ScaledInputs
Packer pack_as_pairs;   // [group][its six pairs][column][2] of 16 bits

// Panels, into which any weights can be packed; or the caller's view, where it lies.
enum class Reads { panels, row_major, column_major };

enum class Cache { any, l1, l2 };
inline constexpr Index kMostInputBytesInL1 = 48 * kKiB;

// How much of a product suits one task, and one call.
struct Tiling {
  Index row_step = core::kPanelRows;
  Index most_rows = 256;
  Index most_depth = INT64_MAX;
  Cache inputs_stay_in = Cache::any;  // those of one call
  // Its time goes into reading weights, so it takes fewer rows where they have to stay in L2.
  bool is_bound_by_weights = false;
  bool walks_groups = false;  // one call may cover several groups of scales
};

// All that the planner and the driver know of a kernel.
struct Kernel {
  std::string_view name;
  void (*run)(const KernelCall&) = nullptr;

  core::Encoding weights;
  Reads reads = Reads::panels;
  Operands operands = Operands::f32;
  Packer* pack_inputs = pack_as_spans;
  Index span = kSpan;
  Index span_columns = 0;                      // in a group; or 0 for all of the tile's
  Index input_bytes = operand_size(operands);  // that each input takes, packed
  bool has_column_lanes = false;               // the sums are [row][column], not [column][row]
  float unit = 1;  // a power of two that the sums are still to be multiplied by

  std::span<const int> widths;  // ascending
  Tiling tiling = {};

  // When it is chosen unasked. Of the rows that a product reaches, the one that starts last wins,
  // and then the one that is made for the tuning.
  int from_columns = 0;
  Index most_columns = INT64_MAX;
  bool Tuning::* needs = nullptr;
  bool is_worth_packing_for = false;  // even a view that another kernel reads in place
};

// What a caller may ask for, on any CPU.
inline constexpr std::string_view kKernelNames[] = {"narrow", "wide", "trio", "dense", "tiles"};

// Where a call may start, and how packed inputs are padded. Groups of columns and scaled weights
// take whole runs.
constexpr Index depth_step(const Kernel& kernel) {
  return kernel.span_columns != 0 || kernel.weights.is_scaled() ? kMaxRun : core::kBlockCols;
}

// The size of `depth` x `width` inputs, packed.
constexpr Index packed_bytes(const Kernel& kernel, Index depth, Index width) {
  if (kernel.operands == Operands::scaled)
    return depth / core::kBlockCols * width * Index{sizeof(ScaledInputs)};
  return depth * width * kernel.input_bytes;
}

inline constexpr Index kMaxLanes = 16;
inline constexpr Index kMaxWidth = 256;
inline constexpr Index kMaxPairsWidth = 128;

// Conversion between a contiguous run of some element type, at any address, and floats.
struct Converter {
  void (*widen)(const void* from, float* to, Index count);
  void (*narrow)(const float* from, void* to, Index count);
};

// A step of 0 repeats the first value, and 1 walks the run. Without values it is left out.
struct RunOrValue {
  const float* values = nullptr;
  Index step = 0;
};

// value * unit * each factor + beta * c + bias, with a rounding at each step. Where beta is 0, c
// does not count.
struct Formula {
  bool has_integers = false;
  float unit = 1;
  RunOrValue factors[3] = {};
  RunOrValue beta = {};
  RunOrValue c = {};
  RunOrValue bias = {};
};

struct Routines {
  Index lanes;
  std::span<const Converter> converters;  // by DType
  // The rest work on whole vectors, so their arrays must have room up to a multiple of the lanes.
  // to[col][row] = from[row][col]
  void (*transpose)(const float* from, Index from_stride, Index rows, Index cols, float* to,
                    Index to_stride);
  // to[i][lane] = runs[lane][i]
  void (*interleave)(const float* const* runs, Index count, float* to, Index to_stride);
  // `to` may be `from`.
  void (*combine)(const float* from, const Formula& formula, void* to, Index count);
  void (*activate)(float* values, const Activation& activation, Index count);
  // As the bits of a float, so that NaN is the largest of all.
  std::uint32_t (*largest_magnitude)(const float* values, Index count);
  core::Census (*take_census)(const float* values, Index count, float threshold);
  // The integer weights that `rows` rows have in the dense column `k`, which is below 32.
  void (*read_column)(const core::Panels& from, bool is_nibbles, Index k, Index rows, float* to);
  // to += factor * from
  void (*add_multiple)(const float* from, float factor, float* to, Index count);
  // Floats to operands: each `span` of them goes `stride` bytes after the last. Integers are
  // value * factor - offset.
  void (*pack_spans)(const float* from, Index count, Operands operands, float factor, int offset,
                     std::byte* to, Index span, Index stride);
  // Each block of floats to the ScaledInputs that lie `stride` bytes after the last.
  void (*pack_scaled)(const float* from, Index count, std::byte* to, Index stride);
  // Lines of floats, [depth][width], to the pairs of a wide kernel.
  void (*pack_pairs)(const float* from, Index depth, Index width, Operands operands, std::byte* to);
  // A panel's values, from `row_bytes` of each of 16 rows that lie `stride` bytes apart. A row has
  // `size` bytes in each value and `lane_bytes` in each lane. Fetches the next 16 rows as it goes.
  void (*pack_weights)(const std::byte* from, Index stride, Index row_bytes, Index size,
                       Index lane_bytes, std::byte* to);
};

// An extension lists only what it adds to its base.
struct InstructionSet {
  std::string_view name;
  const InstructionSet* base;
  const Routines* routines;
  std::span<const Kernel> kernels;
};

extern const InstructionSet kPortable;
extern const InstructionSet kAvx2;
extern const InstructionSet kAvxVnni;
extern const InstructionSet kAvx512;
extern const InstructionSet kAvx512Vnni;
extern const InstructionSet kAvx512Bf16;
extern const InstructionSet kAmx;
extern const InstructionSet kNeon;
extern const InstructionSet kNeonMmla;

// Those that this CPU runs, best first.
std::span<const InstructionSet* const> instruction_sets();

}  // namespace twofour::cpu
