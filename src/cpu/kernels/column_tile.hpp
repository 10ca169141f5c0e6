// The sums of a tile whose lanes are input columns, on their way into registers and back.
#pragma once

#include "cpu/kernels/maths.hpp"

namespace twofour::cpu {

// kRows rows of a panel, from `row`, by kVectors vectors of columns.
template <class Isa, class Memory, int kRows, int kVectors>
class ColumnTileSums {
 public:
  using Registers = typename Memory::Sum[kRows][kVectors];

  TWOFOUR_INLINE ColumnTileSums(const KernelCall& call, Index panel, Index row)
      : call_(call),
        panel_(panel),
        row_(row),
        first_(call.sums + (panel * core::kPanelRows + row) * kVectors * Isa::kLanes) {}

  TWOFOUR_INLINE void start(Registers& sums, bool prefetches_next_tile) const {
    TWOFOUR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TWOFOUR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = Memory::start(at(r, v));
        if (prefetches_next_tile) prefetch(at(r, v), sizeof(Registers));
      }
    }
  }

  TWOFOUR_INLINE void finish(const Registers& sums) const {
    TWOFOUR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto scale = [&] {
        return splat<Isa>(call_.scales[panel_ * call_.scales_stride + row_ + r]);
      };
      TWOFOUR_UNROLL
      for (int v = 0; v < kVectors; ++v) Memory::finish(at(r, v), sums[r][v], scale);
    }
  }

 private:
  TWOFOUR_INLINE float* at(int r, int v) const { return first_ + (r * kVectors + v) * Isa::kLanes; }

  const KernelCall& call_;
  Index panel_;
  Index row_;
  float* first_;
};

}  // namespace twofour::cpu
