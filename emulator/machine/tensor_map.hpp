// A tensor in global memory, and the box in which bulk copies move it. Programs see 128 opaque
// bytes, which here hold this struct.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/bits.hpp"

namespace twofour::emulator {

struct TensorMap {
  static constexpr unsigned kMostAxes = 5;
  static constexpr std::uint32_t kMagic = 0x70616D74;

  Word address = 0;
  Word unused = 0;  // CUTLASS changes a bit here, for some drivers
  std::array<Word, kMostAxes> sizes{};
  std::array<Word, kMostAxes> strides{};  // in bytes; the first is the size of an element
  std::array<std::uint16_t, kMostAxes> box{};
  std::uint8_t axes = 0;
  std::uint8_t swizzle_bytes = 0;
  std::uint8_t swizzle_chunk = 16;
  bool rounds_to_tf32 = false;
  std::uint32_t magic = kMagic;

  Word line_bytes() const { return box[0] * strides[0]; }
  Word lines() const;

  // Why the driver would refuse it; empty if it would not.
  std::string flaw() const;
};

static_assert(sizeof(TensorMap) <= 128);

// Within each 8 lines of 128 bytes, the 16-byte chunks of line r are permuted by XOR with r. A
// narrower swizzle, or one of wider chunks, takes fewer bits of r.
constexpr Word swizzle(Word address, Word swizzle_bytes, Word chunk = 16) {
  return swizzle_bytes == 0 ? address : address ^ (address / 128 % (swizzle_bytes / chunk) * chunk);
}

}  // namespace twofour::emulator
