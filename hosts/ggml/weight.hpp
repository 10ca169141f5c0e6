// A ggml tensor's 2:4 matrices: one, or one for each expert.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ggml.h"
#include "twofour/twofour.hpp"

namespace twofour::ggml {

class Weight {
 public:
  static bool has_kernels(ggml_type type);
  // Of a tensor whose type has kernels. Nothing unless every matrix is 2:4; throws if one is
  // damaged.
  static std::optional<Weight> compress(const ggml_tensor& tensor, const void* data);
  void decompress(void* data) const;

  // out = inputs x the transposed matrix.
  void multiply(std::int64_t expert, const MatrixView& inputs, const MutableMatrixView& out) const;
  std::size_t nbytes() const;

 private:
  explicit Weight(std::size_t dense_bytes) : dense_bytes_(dense_bytes) {}

  std::size_t dense_bytes_;  // of each matrix
  std::vector<std::variant<SparseMatrix, BlockMatrix>> matrices_;
};

}  // namespace twofour::ggml
