// What the host passes to each kernel. Every kernel takes one struct.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/anywhere.hpp"
#include "core/arithmetic.hpp"
#include "twofour/matmul.hpp"

namespace twofour::gpu {

inline constexpr int kThreads = 128;  // of a block, unless a product's row says otherwise

// A view with its strides in bytes, and 0 on any axis that has one element.
struct Strided {
  std::byte* data = nullptr;
  Index row_stride = 0;
  Index col_stride = 0;
  Index batch_stride = 0;
  DType dtype = DType::f32;
  int size = 0;  // of an element

  TWOFOUR_ANYWHERE std::byte* at(Index row, Index col, Index batch = 0) const {
    return data + row * row_stride + col * col_stride + batch * batch_stride;
  }
};

// ---- The epilogue ----

// A thread finishes this many neighbours of one row at a time.
inline constexpr int kRun = 4;

enum class Role { weight_scale, input_scale, alpha, beta, c, bias };

struct Term {
  Strided view;
  Role role = Role::bias;
};

// How sums become outputs. The host turns all its views so that the output's rows are contiguous.
struct Finish {
  Strided out;
  int rows = 0;
  int cols = 0;
  bool is_turned = false;  // its rows are the input vectors
  bool is_packed = false;  // a whole run is one aligned store
  bool is_exact = false;   // integer sums meet only integer terms, and all move as bits
  bool wrap = false;
  bool activates = false;
  bool has_formula = false;  // an output is more than its sum
  float alpha = 1;
  float beta = 0;
  Activation activation;
  int term_count = 0;
  int first_varying = 0;  // the terms before it are the same in every row
  std::array<Term, 6> terms;
};

// ---- The product ----

// Where the scale of a dense column is, without a division: (column / 32 * reciprocal) >> 40.
struct ScaleGroups {
  std::uint64_t reciprocal = 0;

  static ScaleGroups of(Index group_size) {
    return {group_size == 0 ? 0 : (std::uint64_t{1} << 40U) / (group_size / 32) + 1};
  }
  TWOFOUR_ANYWHERE Index group_of(unsigned column) const {
    return static_cast<Index>(column / 32 * reciprocal >> 40U);
  }
};

struct ProductArguments {
  Strided values;
  Strided metadata;
  Strided scales;  // null where there are none, or the epilogue applies them
  ScaleGroups groups;
  Strided inputs;  // [n, k]
  int m = 0;
  int n = 0;
  int k = 0;
  int batches = 0;
  int split_depth = 0;         // of each block's share of k; whole stages
  bool is_transposed = false;  // the weights are [k, m]. Only the plain kernel can.
  // With several splits this stores raw sums, and the batch is split * batches + batch.
  Finish finish;
};

// What a copy engine knows of a matrix and of the boxes that it is cut into. It is opaque.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> bytes;
};

// For a kernel whose operands come by that engine.
struct MappedArguments {
  ProductArguments product;
  unsigned tiles = 0;  // over all splits and batches, in whole clusters
  int stages = 0;
  int cluster_splits = 1;  // if more, a cluster's blocks are the splits, and add up their sums
  bool has_out_map = false;
  TensorMap values;
  TensorMap metadata;
  TensorMap inputs;
  TensorMap out;
};

// Adds the splits' sums in order, and finishes them.
inline constexpr int kReduceRows = 4;
inline constexpr int kReduceCols = kRun * kThreads / kReduceRows;

struct ReduceArguments {
  Strided sums;
  int splits = 0;
  int batches = 0;
  Finish finish;
};

// The same where the inputs were quantized: it also adds the products of their outliers.
struct OutlierArguments {
  ReduceArguments reduce;
  ProductArguments product;
  Strided outliers;
};

// ---- Staging ----

inline constexpr int kCopyTile = 32;

struct CopyArguments {
  Strided from;
  Strided to;  // row-major
  int rows = 0;
  int cols = 0;
};

// One block for each row.
struct QuantizeArguments {
  CopyArguments copy;
  Strided scales;
  Strided outliers;  // for each row, core::kMostOutliers by ascending k; unused ones have 0 steps
};

// ---- Prune, check, compress ----

// The first place of each kind of fault, as row * padded columns + column.
struct Faults {
  static constexpr unsigned long long kNone = ~0ULL;
  unsigned long long dense_group = kNone;
  unsigned long long nan = kNone;
  unsigned long long illegal_positions = kNone;
  unsigned long long nonzero_padding = kNone;
};

struct ConvertArguments {
  Strided dense;
  Strided pruned;
  Strided values;
  Strided metadata;
  Index rows = 0;
  Index cols = 0;
  bool as_tile = false;
  Faults* faults = nullptr;
  int* flag = nullptr;  // in place of `faults`: set at a dense group
};

}  // namespace twofour::gpu
