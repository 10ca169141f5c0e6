#include "isa/shared_matrix.hpp"

#include "base/text.hpp"
#include "machine/request.hpp"
#include "machine/tensor_map.hpp"

namespace twofour::emulator {
namespace {

constexpr Word kChunkBytes = 16;

}  // namespace

SharedMatrix::SharedMatrix(Word descriptor, Word swizzle_bytes, bool is_transposed)
    : start_(field(descriptor, 0, 14) * kChunkBytes),
      leading_(field(descriptor, 16, 14) * kChunkBytes),
      stride_(field(descriptor, 32, 14) * kChunkBytes),
      swizzle_bytes_(swizzle_bytes),
      is_transposed_(is_transposed) {}

Word SharedMatrix::offset_of(Word line, Word byte) const {
  const Word width = std::max(swizzle_bytes_, kChunkBytes);
  const bool swaps = is_transposed_ && swizzle_bytes_ == 0;
  return swizzle(start_ + line / 8 * (swaps ? leading_ : stride_) + line % 8 * width +
                     byte / width * (swaps ? stride_ : leading_) + byte % width,
                 swizzle_bytes_);
}

Matrix SharedMatrix::read(Warp& warp, unsigned lane, const Part& part, const Agent& agent) const {
  const unsigned size = part.element.bytes();
  const unsigned lines = is_transposed_ ? part.depth : part.rows;
  const unsigned line_length = is_transposed_ ? part.rows : part.depth;
  const unsigned first_line = is_transposed_ ? 0 : part.first_row;
  const unsigned first_byte = is_transposed_ ? part.first_row * size : 0;
  const bool lines_are_rows = is_transposed_ == part.is_b;
  Matrix matrix(part.element, lines_are_rows ? lines : line_length,
                lines_are_rows ? line_length : lines);
  SharedMemory& shared = warp.block().shared();
  const TrackedBytes& bytes = shared.bytes();

  for (unsigned line = 0; line < lines; ++line) {
    for (unsigned i = 0; i < line_length;) {
      Word offset = offset_of(first_line + line, first_byte + i * size);
      if (offset + kChunkBytes > bytes.data.size()) {
        warp.fail(
            FaultKind::kOutOfBounds, lane,
            text("reads offset ", offset, " of shared memory (", bytes.data.size(), " bytes)"));
      }
      shared.accesses().check(warp, lane, offset, kChunkBytes, {.pc = warp.pc()}, &agent);
      for (const Word end = offset + kChunkBytes; offset < end; offset += size, ++i) {
        const unsigned index = lines_are_rows ? line * line_length + i : i * lines + line;
        matrix.set(index, load_word(&bytes.data[offset], size));
        if (load_word(&bytes.undefined[offset], size) != 0) matrix.spoil(index, warp.pc());
      }
    }
  }
  return matrix;
}

}  // namespace twofour::emulator
