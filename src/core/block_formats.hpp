// The block formats of GGUF files, each described once by where its bits lie. A weight is
// scale * multiplier * code.
#pragma once

#include <array>
#include <cstdint>

#include "core/checks.hpp"
#include "core/panels.hpp"
#include "twofour/blocks.hpp"

namespace twofour::core {

// Some bits of each of a block's numbers. `run` neighbours lie in as many bytes, and the next run
// lies above them in the same bytes, until those are full:
//
//   4 bits, runs of 16    byte 0      byte 1          byte 15      byte 16
//                       [ 0 | 16 ]  [ 1 | 17 ]  ...  [ 15 | 31 ]  [ 32 | 48 ]  ...
struct Plane {
  int offset = 0;
  int bits = 0;
  int run = 1;

  // Calls `visit(number, its byte, its shift)`.
  template <class Visit>
  [[gnu::always_inline]] void for_each(int count, const Visit& visit) const {
    if (bits == 0) return;
#pragma GCC unroll 8
    for (int first = 0; first < count; first += run) {
      const int lowest = first / run * bits;
      for (int i = 0; i < run; ++i) visit(first + i, offset + lowest / 8 * run + i, lowest % 8);
    }
  }
};

// Signed numbers of up to eight bits, stored with `bias` added.
struct Field {
  Plane low = {};
  Plane high = {};
  int bias = 0;

  template <std::size_t kCount>
  [[gnu::always_inline]] void read(const std::uint8_t* block,
                                   std::array<std::int8_t, kCount>& numbers) const {
    std::array<std::uint8_t, kCount> stored{};
    low.for_each(kCount, [&](int i, int byte, int shift) {
      stored[i] = block[byte] >> shift & ((1U << low.bits) - 1);
    });
    high.for_each(kCount, [&](int i, int byte, int shift) {
      stored[i] |= (block[byte] >> shift & ((1U << high.bits) - 1)) << low.bits;
    });
    for (std::size_t i = 0; i < kCount; ++i)
      numbers[i] = static_cast<std::int8_t>(stored[i] - bias);
  }

  // Into a block of zeros.
  template <std::size_t kCount>
  void write(const std::array<std::int8_t, kCount>& numbers, std::uint8_t* block) const {
    const auto write_plane = [&](const Plane& plane, int first_bit) {
      plane.for_each(kCount, [&](int i, int byte, int shift) {
        const auto stored = static_cast<std::uint8_t>(numbers[i] + bias);
        block[byte] |= (stored >> first_bit & ((1U << plane.bits) - 1)) << shift;
      });
    };
    write_plane(low, 0);
    write_plane(high, low.bits);
  }
};

struct FileBlock {
  Scaling scaling;
  int bytes;
  int scale_offset;
  Field codes;
  Field multipliers = {};
};

inline constexpr FileBlock kQ8Block{kScaledBytes, 34, 0, {.low = {2, 8, 32}}};
inline constexpr FileBlock kQ4Block{kScaledNibbles, 18, 0, {.low = {2, 4, 16}, .bias = 8}};
inline constexpr FileBlock kQ6KBlock{
    kScaledSixBits, 210, 208, {{0, 4, 64}, {128, 2, 32}, 32}, {.low = {192, 8, 16}}};
inline constexpr FileBlock kQ3KBlock{
    kScaledThreeBits, 110, 108, {{32, 2, 32}, {0, 1, 32}, 4}, {{96, 4, 8}, {104, 2, 4}, 32}};

// Calls `body.operator()<the format's FileBlock>()`.
template <class Body>
auto with_file_block(BlockFormat format, const Body& body) {
  switch (format) {
    case BlockFormat::q8_0: return body.template operator()<kQ8Block>();
    case BlockFormat::q4_0: return body.template operator()<kQ4Block>();
    case BlockFormat::q6_k: return body.template operator()<kQ6KBlock>();
    case BlockFormat::q3_k: return body.template operator()<kQ3KBlock>();
  }
  fail(ErrorCode::invalid_argument, "unknown block format ", static_cast<int>(format));
}

}  // namespace twofour::core
