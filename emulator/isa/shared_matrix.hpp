// A matrix in shared memory, as the descriptors of wgmma and tcgen05 give it.
//
//   | 45-32 stride offset / 16 | 29-16 leading offset / 16 | 13-0 address / 16 |
//
// It is made of cores of 8 lines. A line is as wide as the swizzle, or 16 bytes without one, and
// runs along K unless the matrix is transposed.
#pragma once

#include "isa/matrix.hpp"
#include "machine/ordering.hpp"

namespace twofour::emulator {

class SharedMatrix {
 public:
  SharedMatrix(Word descriptor, Word swizzle_bytes, bool is_transposed);

  // Rows are along M or N. They are read in the name of `agent`, as rows by `depth`; or the other
  // way round for B.
  struct Part {
    Type element;
    unsigned first_row;
    unsigned rows;
    unsigned depth;
    bool is_b = false;
  };
  Matrix read(Warp& warp, unsigned lane, const Part& part, const Agent& agent) const;

 private:
  Word offset_of(Word line, Word byte) const;

  Word start_;
  Word leading_;
  Word stride_;
  Word swizzle_bytes_;
  bool is_transposed_;
};

}  // namespace twofour::emulator
