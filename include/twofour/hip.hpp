// The same operations on an AMD GPU of the gfx942 architecture (CDNA3). Link twofour::hip.
//
//   const hip::DeviceMatrix w(compress(host_weights));
//   hip::matmul(x, transposed(w), y, {.bias = b}, {.stream = stream});
//
// Each name means what it does in <twofour/cuda.hpp>, which has the contracts. The comments here
// give only the differences.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "twofour/matmul.hpp"

struct ihipStream_t;  // NOLINT(readability-identifier-naming): what hipStream_t points to

namespace twofour::hip {

using Stream = ihipStream_t*;

// Whether there is a HIP runtime, from ROCm 6, and the current device is a gfx942.
TWOFOUR_API bool is_available() noexcept;

// ---- Weights ----

class TWOFOUR_API DeviceMatrix {
 public:
  explicit DeviceMatrix(const SparseMatrix& host);
  DeviceMatrix(const DeviceMatrix&) = default;
  DeviceMatrix& operator=(const DeviceMatrix&) = default;

  operator Operand() const noexcept { return operand_; }

 private:
  std::shared_ptr<void> memory_;
  Operand operand_;
};

struct ConvertOptions {
  Stream stream = nullptr;
  bool check = true;
};

TWOFOUR_API void prune(const MatrixView& in, const MutableMatrixView& out,
                       PruneMethod method = PruneMethod::strip, const ConvertOptions& options = {});
TWOFOUR_API void compress(const MatrixView& dense, const MutableSparseView& out,
                          const ConvertOptions& options = {});
TWOFOUR_API void decompress(const SparseView& sparse, const MutableMatrixView& out,
                            const ConvertOptions& options = {});
TWOFOUR_API void validate(const SparseView& parts, Stream stream = nullptr);
TWOFOUR_API std::optional<Position> find_dense_group(const MatrixView& dense,
                                                     Stream stream = nullptr);
inline bool is_sparse(const MatrixView& dense, Stream stream = nullptr) {
  return !hip::find_dense_group(dense, stream);
}
TWOFOUR_API void flag_dense_group(const MatrixView& dense, int* flag, Stream stream = nullptr);

// Only here: copies a matrix, of a type that prune takes, with zero for each NaN. `out` may be
// `in`. It does not wait.
TWOFOUR_API void zero_nan(const MatrixView& in, const MutableMatrixView& out,
                          Stream stream = nullptr);

// ---- The product ----

inline constexpr std::int64_t kMaxProductSize = 1 << 28;
inline constexpr int kMaxSplits = 64;

struct MatmulOptions {
  std::int64_t batches = 1;
  Stream stream = nullptr;
  std::span<std::byte> workspace = {};
  std::string_view kernel = {};
  int splits = 0;
  bool quantize_inputs = false;
  bool pin_weights = false;  // is refused: CDNA3 sets no L2 aside
  int stages = 0;            // changes nothing: every kernel has two
};

struct Plan {
  std::string kernel;  // "plain" is the one without Matrix Cores
  std::string arithmetic;
  int capability = 0;       // 942 for gfx942
  int multiprocessors = 0;  // compute units
  int tile_rows = 0;
  int tile_cols = 0;
  int tile_depth = 0;
  int stages = 0;
  int splits = 1;
  std::int64_t blocks = 0;
  int blocks_per_sm = 0;  // on one compute unit
  std::int64_t bytes_in_flight = 0;
  std::int64_t bytes_needed = 0;
  bool copies_weights = false;
  bool copies_inputs = false;
  std::int64_t workspace_bytes = 0;
};

TWOFOUR_API std::string to_string(const Plan& plan);
TWOFOUR_API Plan plan_matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                             const Epilogue& epilogue = {}, const MatmulOptions& options = {});
TWOFOUR_API void matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                        const Epilogue& epilogue = {}, const MatmulOptions& options = {});

// Returns 0.
TWOFOUR_API std::int64_t set_aside_l2(std::int64_t bytes);

// ---- The timed search ----

TWOFOUR_API Plan search(const Operand& a, const Operand& b, const MutableMatrixView& d,
                        const Epilogue& epilogue = {}, const MatmulOptions& options = {});
TWOFOUR_API std::string save_searches();
TWOFOUR_API void load_searches(std::string_view text);
TWOFOUR_API void forget_searches();

}  // namespace twofour::hip
