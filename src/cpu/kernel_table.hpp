// What an instruction set gives the driver: a table of kernels, and a few routines on runs of
// floats. Nothing here allocates, schedules or checks.
#pragma once

#include <span>
#include <string_view>

#include "core/panels.hpp"
#include "twofour/matmul.hpp"

namespace twofour::cpu {

// What a vector's lanes hold, which fixes the order of a kernel's inputs and sums.
//
//            lanes are      inputs                                  sums
//   narrow   weight rows    [k / 16][column][k % 16]                [column][row]
//   wide     input columns  [k][column] of f32, or for 16 bits      [row][column]
//                           [group][its six pairs][column][2]
//   trio     input columns  as wide, of f32                         as wide
//   dot      steps along k  as narrow                               as narrow
//   axpy     weight rows    as narrow                               as narrow
//
// The first three read panels. The others read the caller's weights in place, row-major and
// column-major.
enum class Shape { narrow, wide, trio, dot, axpy };

constexpr bool has_column_lanes(Shape shape) {
  return shape == Shape::wide || shape == Shape::trio;
}
constexpr bool reads_in_place(Shape shape) { return shape >= Shape::dot; }

// What the packed inputs are, and so what is multiplied.
enum class Operands { f32, bf16, i16, i8, u8 };

inline constexpr Index kSpan = 16;
inline constexpr Index kPairsInGroup = 6;

constexpr std::string_view name_of(Shape shape) {
  constexpr std::string_view kNames[] = {"narrow", "wide", "trio", "dot", "axpy"};
  return kNames[static_cast<int>(shape)];
}

constexpr std::string_view name_of(Operands operands) {
  constexpr std::string_view kNames[] = {"f32", "bf16", "int16", "int8", "int8"};
  return kNames[static_cast<int>(operands)];
}

constexpr bool is_integer(Operands operands) { return operands >= Operands::i16; }

constexpr Index operand_size(Operands operands) {
  return operands == Operands::f32 ? 4 : operands <= Operands::i16 ? 2 : 1;
}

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
  WeightsInPlace in_place;  // for the shapes that read them so; the others take whole blocks:
  core::Panels weights;     // starts at the first block to use
  Index bytes_to_end;       // from there to the end of the panel
  Index panels;
  Index blocks;
  bool has_many_streams;  // read kManyStreams panels side by side, if the registers allow
  const std::byte* inputs;
  Index columns;     // one of the kernel's widths
  int input_offset;  // what packing took from each 8-bit input to give it the kernel's signedness
  float* sums;
  Index sums_stride;
  const float* scales;  // 4-bit weights only: one for each row of the first panel
  Index scales_stride;  // to those of the next panel
};

struct Kernel {
  Shape shape;
  Operands operands;
  core::Encoding weights;
  void (*run)(const KernelCall&);
  std::span<const int> widths;     // ascending
  int from_columns;                // where it overtakes the row before it for the same types
  float unit;                      // a power of two that the sums are still to be multiplied by
  Index most_columns = INT64_MAX;  // past these, rearranging a view beats reading it in place
};

// The size of `depth` x `width` inputs, packed.
constexpr Index packed_bytes(const Kernel& kernel, Index depth, Index width) {
  const bool has_pairs = kernel.shape == Shape::wide && kernel.operands != Operands::f32;
  return depth * width * (has_pairs ? kPairsInGroup : operand_size(kernel.operands));
}

// No wide kernel's inputs for one call may be larger; they have to stay in L1.
inline constexpr Index kMaxWideInputBytes = 32 * kKiB;
// The trio kernel has a bit for each line of a call in one register.
inline constexpr Index kTrioDepth = 64;
// The axpy kernel keeps positions for this many rows on the stack.
inline constexpr Index kMaxAxpyRows = 1024;
inline constexpr Index kMaxLanes = 16;
inline constexpr Index kMaxWidth = 128;

// Conversion between a contiguous run of some element type, at any address, and floats.
struct Converter {
  void (*widen)(const void* from, float* to, Index count);
  void (*narrow)(const float* from, void* to, Index count);
};

struct Routines {
  Index lanes;
  std::span<const Converter> converters;  // by DType
  // The rest work on whole vectors, so their arrays must have room up to a multiple of the lanes.
  // to[col][row] = from[row][col]
  void (*transpose)(const float* from, Index from_stride, Index rows, Index cols, float* to,
                    Index to_stride);
  // values *= factors. Here and below, a step of 0 repeats the first element and 1 walks the run.
  void (*scale)(float* values, const float* factors, Index step, Index count);
  // values += factors * terms, where the factor is not 0
  void (*add_scaled)(float* values, const float* factors, Index factor_step, const float* terms,
                     Index term_step, Index count);
  void (*activate)(float* values, const Activation& activation, Index count);
  // As the bits of a float, so that NaN is the largest of all.
  std::uint32_t (*largest_magnitude)(const float* values, Index count);
  // Floats to the inputs of a narrow kernel: each span of 16 goes `stride` bytes after the last.
  void (*pack_spans)(const float* from, Index count, Operands operands, int offset, std::byte* to,
                     Index stride);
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
extern const InstructionSet kAvx512;
extern const InstructionSet kAvx512Vnni;
extern const InstructionSet kAvx512Bf16;
extern const InstructionSet kNeon;

// Intel's prefetcher runs only a few lines ahead in each page, so a core reads faster from eight
// places at once than from four.
inline constexpr int kManyStreams = 8;
bool prefers_many_streams();
// Ice Lake sustains little more than one 64-byte load a cycle, for two multiply-adds.
bool prefers_trio();

// Those that this CPU runs, best first.
std::span<const InstructionSet* const> instruction_sets();

}  // namespace twofour::cpu
