// 2:4 weights in the block formats of GGUF files, with the file's own codes and scales.
//
//   if (const auto w = BlockMatrix::compress(BlockFormat::q8_0, bytes, rows, cols))
//     matmul(x, transposed(*w), y, {}, {.quantize_inputs = true});
//
// Each 32 inputs along K are then rounded to int8 with a scale of their own. An infinite or NaN
// input makes its vector's results NaN.
#pragma once

#include <cstdint>
#include <optional>

#include "twofour/export.h"
#include "twofour/sparse.hpp"

namespace twofour {

// In these, zero is a code. The formats that add an offset lose the pattern.
enum class BlockFormat {
  q8_0 = 0,  // blocks of 32 weights with an f16 scale
  q4_0 = 1,
  q6_k = 2,  // blocks of 256 with an f16 scale, and an integer multiplier for each 16
  q3_k = 3,
};

// Immutable, and held once. Copies share it.
class TWOFOUR_API BlockMatrix {
 public:
  // `blocks` is row after row of whole blocks, at any address. Gives nothing if the weights are not
  // 2:4, and throws on a scale that is not finite.
  static std::optional<BlockMatrix> compress(BlockFormat format, const void* blocks,
                                             std::int64_t rows, std::int64_t cols);
  // Writes blocks of the same values. Codes under a scale or multiplier of zero come back as zero.
  void decompress(void* blocks) const;

  BlockFormat format() const noexcept { return format_; }
  std::int64_t rows() const noexcept { return codes_.rows(); }
  std::int64_t cols() const noexcept { return codes_.cols(); }
  std::int64_t nbytes() const noexcept;

 private:
  friend struct Operand;
  BlockMatrix(BlockFormat format, const SparseMatrix& codes) : format_(format), codes_(codes) {}

  BlockFormat format_;
  SparseMatrix codes_;
};

}  // namespace twofour
