// The metadata of a sparse A.
//
// A row of A is a sequence of chunks, each of four units of which two are stored. A unit is an
// element, a pair of 4-bit elements or half of a tf32. One nibble of metadata holds the two
// positions, the first in its low bits.
#pragma once

#include <cstdint>
#include <vector>

#include "isa/matrix.hpp"

namespace twofour::emulator {

// For each stored element, row by row, its column in the dense matrix.
class DenseColumns : public std::vector<std::uint8_t> {
 public:
  DenseColumns(unsigned element_bits, bool ordered) : bits_(element_bits), ordered_(ordered) {}

  // Faults, in the name of `lane`, on an illegal nibble.
  void add_chunks(const Warp& warp, unsigned lane, unsigned row, unsigned first_chunk,
                  unsigned chunks, Word nibbles);

 private:
  bool is_legal(unsigned nibble) const;

  unsigned bits_;
  bool ordered_;
};

// The metadata of 16 rows, in a register of a warp. Rows g and g + 8 share the four lanes 4g to
// 4g + 3. The nibbles for 16 stored bytes of the two rows make a part, and the smaller K has one
// part where the larger has two:
//
//   16 and 32 bits   a part is one lane     | row g + 8, 4 nibbles | row g, 4 nibbles |
//   8 and 4 bits     a part is two lanes    row g in the first, row g + 8 in the second
//
// The selector says which of the parts that the four lanes hold are meant.
class Sparsity {
 public:
  // Takes the metadata at `position`, and the selector after it.
  Sparsity(Decoder& decoder, std::size_t position, const Fragment& a, bool ordered);

  const Source& metadata() const { return metadata_; }
  DenseColumns dense_columns(const Warp& warp) const;

 private:
  Source metadata_;
  Source selector_;
  unsigned bits_;
  unsigned parts_;
  unsigned part_lanes_;
  bool ordered_;
};

}  // namespace twofour::emulator
