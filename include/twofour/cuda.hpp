// The same operations on an NVIDIA GPU of compute capability 8.0 or later. Link twofour::cuda.
//
//   const cuda::DeviceMatrix w(compress(host_weights));
//   cuda::matmul(x, transposed(w), y, {.bias = b}, {.stream = stream});
//
// Views point to managed memory or to that of the current device, and are aligned to their
// elements. Work goes to the given stream, and a call returns before it ends unless it says so.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "twofour/export.h"
#include "twofour/matmul.hpp"

struct CUstream_st;  // NOLINT(readability-identifier-naming): what cudaStream_t points to

namespace twofour::cuda {

using Stream = CUstream_st*;

// Whether there is a driver, and the current device has sparse tensor cores.
TWOFOUR_API bool is_available() noexcept;

// ---- Weights ----

// A copy of a SparseMatrix in the current device's memory, aligned so that no product has to
// move it. Copies share it. The constructor waits for the transfer.
class TWOFOUR_API DeviceMatrix {
 public:
  explicit DeviceMatrix(const SparseMatrix& host);

  // Copyable but not movable, so that no DeviceMatrix is ever left empty.
  DeviceMatrix(const DeviceMatrix&) = default;
  DeviceMatrix& operator=(const DeviceMatrix&) = default;

  operator Operand() const noexcept { return operand_; }

 private:
  std::shared_ptr<void> memory_;
  Operand operand_;
};

struct ConvertOptions {
  Stream stream = nullptr;
  // Refuses what the CPU's function would, before writing anything, and so waits for the stream.
  // Without it, prune keeps a NaN, compress keeps a group's first two non-zeros (of a pair, the
  // first), and the call can be captured in a graph.
  bool check = true;
};

// These give the same bytes as the CPU's functions.
TWOFOUR_API void prune(const MatrixView& in, const MutableMatrixView& out,
                       PruneMethod method = PruneMethod::strip, const ConvertOptions& options = {});
TWOFOUR_API void compress(const MatrixView& dense, const MutableSparseView& out,
                          const ConvertOptions& options = {});
TWOFOUR_API void decompress(const SparseView& sparse, const MutableMatrixView& out,
                            const ConvertOptions& options = {});

// These wait for the stream.
TWOFOUR_API void validate(const SparseView& parts, Stream stream = nullptr);
TWOFOUR_API std::optional<Position> find_dense_group(const MatrixView& dense,
                                                     Stream stream = nullptr);
inline bool is_sparse(const MatrixView& dense, Stream stream = nullptr) {
  return !cuda::find_dense_group(dense, stream);
}

// The same check without a wait: sets an int in device memory to 1 if `dense` is not 2:4, and
// otherwise leaves it alone.
TWOFOUR_API void flag_dense_group(const MatrixView& dense, int* flag, Stream stream = nullptr);

// ---- The product ----

inline constexpr std::int64_t kMaxProductSize = 1 << 28;  // of M, N and K
inline constexpr int kMaxSplits = 64;

struct MatmulOptions {
  std::int64_t batches = 1;
  Stream stream = nullptr;
  // Device memory of at least the plan's workspace_bytes, on a 16-byte boundary, which no other
  // stream uses meanwhile. If empty, a call that needs some takes it from a pool.
  std::span<std::byte> workspace = {};
  std::string_view kernel = {};  // a plan's kernel, or "narrow" or "wide"; empty: by shape
  int splits = 0;                // at most this many blocks share each sum; 0: as fills the device
  // As on the CPU, except that an input vector that is not finite gives NaN instead of an error.
  bool quantize_inputs = false;
  bool pin_weights = false;  // keeps the weights' values in the part of L2 that is set aside
  int stages = 0;  // of the ring, from sm_90: the nearest that the kernel has. 0: its best
};

// With one plan on one model of GPU, results repeat bit for bit.
struct Plan {
  std::string kernel;  // "plain" is the one without tensor cores
  std::string arithmetic;
  int capability = 0;  // 80 for sm_80
  int multiprocessors = 0;
  int tile_rows = 0;
  int tile_cols = 0;
  int tile_depth = 0;  // dense columns that a block takes at a time
  int stages = 0;
  int splits = 1;
  std::int64_t blocks = 0;
  int blocks_per_sm = 0;
  std::int64_t bytes_in_flight = 0;  // of weights, over the whole device
  std::int64_t bytes_needed = 0;     // in flight, to keep its memory busy
  bool copies_weights = false;       // for want of alignment, at every call
  bool copies_inputs = false;
  std::int64_t workspace_bytes = 0;
};

TWOFOUR_API std::string to_string(const Plan& plan);

// Reads no memory: pointers count only for their alignment and overlap. It loads and checks the
// kernels, so that the same product, given its workspace, neither allocates nor waits.
TWOFOUR_API Plan plan_matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                             const Epilogue& epilogue = {}, const MatmulOptions& options = {});

// The sparse operand is a DeviceMatrix, a SparseView or a QuantizedView.
TWOFOUR_API void matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                        const Epilogue& epilogue = {}, const MatmulOptions& options = {});

// Sets aside up to `bytes` of the current device's L2 for pin_weights, and returns how many it got.
// What was pinned before becomes ordinary.
TWOFOUR_API std::int64_t set_aside_l2(std::int64_t bytes);

// ---- The timed search ----

// Times every kernel and several splits on this product, and waits. It leaves D alone. From then
// on, products of these types and sizes on this model of GPU take the fastest.
TWOFOUR_API Plan search(const Operand& a, const Operand& b, const MutableMatrixView& d,
                        const Epilogue& epilogue = {}, const MatmulOptions& options = {});

// What this process's searches found, as text to keep; and that text read back.
TWOFOUR_API std::string save_searches();
TWOFOUR_API void load_searches(std::string_view text);
TWOFOUR_API void forget_searches();

}  // namespace twofour::cuda
