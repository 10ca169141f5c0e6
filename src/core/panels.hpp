// The order in which a SparseMatrix sits in memory, and in which every CPU kernel reads weights.
//
// A panel is 16 rows. It is a run of blocks, each covering 32 dense columns, so 16 kept weights
// of each row. Within a block the row is the fastest index: one vector lane, one row.
//
//                row 0    row 1         row 15
//   positions  [ uint32 | uint32 | ... | uint32 ]   16 positions of 2 bits, from the low bits
//   kept 0     [ value  | value  | ... | value  ]   \ group 0
//   kept 1     [ value  | value  | ... | value  ]   /
//   ...
//   kept 15    [ value  | value  | ... | value  ]
//
// Dot-product instructions take several weights in a lane, so bf16 keeps two of a row side by
// side, and integers four. Their positions are dealt out in step, which lets one shift and one
// mask bring each weight's position under that weight:
//
//                byte 0       byte 1       byte 2        byte 3
//   positions  [ 0 4 8 12   | 1 5 9 13   | 2 6 10 14   | 3 7 11 15 ]
//   i8 lane    [ kept 0     | kept 1     | kept 2      | kept 3    ]
//   4-bit lane [ kept 0, 4  | kept 1, 5  | kept 2, 6   | kept 3, 7 ]   low nibble first
//
// Rows and columns past the matrix hold zeros. The order is the same for every instruction set,
// and is never written to a file.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/buffer.hpp"
#include "twofour/sparse.hpp"

namespace twofour::core {

inline constexpr Index kPanelRows = 16;
inline constexpr Index kBlockCols = 32;
inline constexpr Index kBlockKept = kBlockCols / 2;

constexpr int kept_per_lane(DType dtype) {
  return dtype == DType::i8 ? 4 : dtype == DType::bf16 ? 2 : 1;
}

// Moves each 2-bit field to the index that has bits kLow and kHigh of its own exchanged.
template <unsigned kLow, unsigned kHigh, class Word>
[[gnu::always_inline]] inline Word exchange_fields(Word word) {
  constexpr std::uint32_t kFieldsWithBit[] = {0xCCCCCCCC, 0xF0F0F0F0, 0xFF00FF00, 0xFFFF0000};
  constexpr std::uint32_t kMovingUp = kFieldsWithBit[kLow] & ~kFieldsWithBit[kHigh];
  constexpr unsigned kDistance = (2U << kHigh) - (2U << kLow);
  const Word difference = (word ^ word >> kDistance) & kMovingUp;
  return word ^ difference ^ difference << kDistance;
}

// Between positions in plain order and as a block holds them. `Word` may be a vector.
template <int kPerLane, class Word>
[[gnu::always_inline]] inline Word deal_positions(Word word) {
  if constexpr (kPerLane == 4) return exchange_fields<0, 2>(exchange_fields<1, 3>(word));
  if constexpr (kPerLane == 2)
    return exchange_fields<2, 3>(exchange_fields<1, 2>(exchange_fields<0, 1>(word)));
  return word;
}

template <int kPerLane, class Word>
[[gnu::always_inline]] inline Word gather_positions(Word word) {
  if constexpr (kPerLane == 2)
    return exchange_fields<0, 1>(exchange_fields<1, 2>(exchange_fields<2, 3>(word)));
  return deal_positions<kPerLane>(word);
}

template <int kKeptPerLane>
struct BlockPositions {
  static constexpr int kPerLane = kKeptPerLane;
  std::uint32_t positions[kPanelRows];

  std::uint32_t get_positions(Index row) const {
    return gather_positions<kPerLane>(positions[row]);
  }
  void set_positions(Index row, std::uint32_t plain) {
    positions[row] = deal_positions<kPerLane>(plain);
  }
};

template <class Bits, int kPerLane>
struct Block : BlockPositions<kPerLane> {
  Bits values[kBlockKept / kPerLane][kPanelRows][kPerLane];

  Bits& value(Index row, Index kept) { return values[kept / kPerLane][row][kept % kPerLane]; }

  void get_values(Index row, Bits* to) const {
    for (const auto& line : values) {
      std::memcpy(to, line[row], sizeof line[row]);
      to += kPerLane;
    }
  }
  void set_values(Index row, const Bits* from) {
    for (auto& line : values) {
      std::memcpy(line[row], from, sizeof line[row]);
      from += kPerLane;
    }
  }
};

// Outside the block each code is an i8.
struct NibbleBlock : BlockPositions<4> {
  std::uint8_t values[kBlockKept / 8][kPanelRows][4];

  void get_values(Index row, std::uint8_t* to) const {
    for (Index kept = 0; kept < kBlockKept; ++kept) {
      const unsigned nibble = values[kept / 8][row][kept % 4] >> (kept % 8 / 4 * 4) & 15U;
      to[kept] = (nibble ^ 8U) - 8U;
    }
  }
  void set_values(Index row, const std::uint8_t* from) {
    for (Index line = 0; line < kBlockKept / 8; ++line, from += 8) {
      for (Index i = 0; i < 4; ++i) values[line][row][i] = (from[i] & 15U) | from[i + 4] << 4U;
    }
  }
};

// Codes that carry their scales with them. A panel is then a series of runs of `cols` columns:
//
//   run     [ an f16 scale for each row | block | ... | block ]
//   block   [ positions | the codes' low bits | their high bits | multipliers ]
//
// A code has bias() added, and its bits are cut into planes of 8, 4, 2 or 1. A plane is lines of
// one word for each row. Its byte i has kept weights i, 4 + i, 8 + i and 12 + i, from the low bits
// and on into the next line. A plane of one bit is half a line: see unfold. In a run of several
// blocks, each half of a block has an int8 multiplier for each row.
struct Scaling {
  static constexpr Index kLineBytes = 4 * kPanelRows;
  static constexpr Index kScaleBytes = 2 * kPanelRows;
  static constexpr Index kLowAt = kLineBytes;

  int bits = 0;  // 0: the panels have no scales in them
  int cols = 0;

  constexpr int bias() const { return 1 << (bits - 1); }
  constexpr int low_bits() const {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(bits)));
  }
  constexpr int high_bits() const { return bits - low_bits(); }
  constexpr bool has_multipliers() const { return cols > kBlockCols; }

  constexpr Index high_at() const { return kLowAt + low_bits() * kLineBytes / 2; }
  constexpr Index multipliers_at(Index half) const {
    return kLowAt + bits * kLineBytes / 2 + half * kPanelRows;
  }
  constexpr Index block_bytes() const { return multipliers_at(has_multipliers() ? 2 : 0); }
  constexpr Index block_at(Index block) const { return kScaleBytes + block * block_bytes(); }
  constexpr Index run_bytes() const { return block_at(cols / kBlockCols); }
  friend bool operator==(const Scaling&, const Scaling&) = default;
};

inline constexpr Scaling kScaledBytes{8, 32};
inline constexpr Scaling kScaledNibbles{4, 32};
inline constexpr Scaling kScaledSixBits{6, 256};
inline constexpr Scaling kScaledThreeBits{3, 256};

template <int kBits>
inline constexpr std::uint32_t kInEachByte = ((1U << kBits) - 1) * 0x01010101U;

// Brings the four nibbles of 16 bits to the bottom of four bytes: the low ones first.
template <class Word>
[[gnu::always_inline]] inline Word unfold(Word half) {
  return half | half << 12;
}

// Which kind of block a matrix has.
struct Encoding {
  DType dtype = DType::f32;
  bool is_nibbles = false;
  bool is_dense = false;  // every weight and no positions; such a matrix is never put in panels
  Scaling scaling = {};

  constexpr bool is_scaled() const { return scaling.bits != 0; }
  Index bits() const { return is_nibbles ? 4 : 8 * size_of(dtype); }
  Index panel_bytes(Index cols) const {
    if (is_scaled()) return ceil_div(cols, scaling.cols) * scaling.run_bytes();
    return ceil_div(cols, kBlockCols) * kPanelRows * (4 + kBlockKept * bits() / 8);
  }
  friend bool operator==(const Encoding&, const Encoding&) = default;
};

// Panels that someone else owns.
template <class Byte>
struct BasicPanels {
  Byte* data = nullptr;
  Index stride = 0;  // bytes from one panel to the next
  bool is_nibbles = false;

  template <class Kind>
  auto* blocks(Index panel) const {
    using Result = std::conditional_t<std::is_const_v<Byte>, const Kind, Kind>;
    return reinterpret_cast<Result*>(data + panel * stride);
  }
};

using Panels = BasicPanels<const std::byte>;
using MutablePanels = BasicPanels<std::byte>;

class PanelMatrix {
 public:
  PanelMatrix(Encoding encoding, Index rows, Index cols,
              std::optional<Quantization> quantization = {})
      : encoding_(encoding),
        quantization_(quantization),
        rows_(rows),
        cols_(cols),
        stride_(encoding.panel_bytes(cols)),
        bytes_(ceil_div(rows, kPanelRows) * stride_),
        scales_(4 * round_up(rows, kPanelRows) * groups()) {
    if (scales_.size() != 0) std::memset(scales_.data(), 0, scales_.size());
  }

  Encoding encoding() const { return encoding_; }
  const std::optional<Quantization>& quantization() const { return quantization_; }
  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index groups() const { return quantization_ ? quantization_->groups(cols_) : 0; }
  Panels panels() const { return {bytes_.data(), stride_, encoding_.is_nibbles}; }
  MutablePanels mutable_panels() { return {bytes_.data(), stride_, encoding_.is_nibbles}; }

  // Scales are [panel][group][row in the panel], so with one group they are plainly by row.
  float* scales(Index row, Index group = 0) const {
    return scales_.data<float>() + (row / kPanelRows * groups() + group) * kPanelRows +
           row % kPanelRows;
  }

 private:
  Encoding encoding_;
  std::optional<Quantization> quantization_;
  Index rows_;
  Index cols_;
  Index stride_;
  Buffer bytes_;
  Buffer scales_;
};

}  // namespace twofour::core
