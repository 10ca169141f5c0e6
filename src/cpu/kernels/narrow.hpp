// The narrow kernel: one lane for each weight row. It streams the weights once, straight from
// memory into the multiply-add, and suits few input columns.
//
//   group     x0 x1 x2 x3          four inputs of one column
//   positions  2  0  1  0 ...      each row's two bits
//   selected  x2 x0 x1 x0 ...      one permute
//   sums     += weights * selected
//
// An instruction set's Select<element size, columns> does the permute in three parts:
//
//   load_span(span, first)   of a span of 16 inputs, at least the 16 bytes that hold `first`
//   selector(bits, groups)   from the low two bits of each element, and the start of its group
//   select(span, selector)
#pragma once

#include "cpu/kernels/maths.hpp"

namespace twofour::cpu {

// Each element's index within its span.
template <int kSize, class U32>
TWOFOUR_INLINE U32 span_indices(U32 bits, std::uint32_t groups) {
  return (bits & (kSize == 4 ? 3U : kSize == 2 ? 0x00030003U : 0x03030303U)) | groups;
}

// The same for a shuffle of the bytes of one 16-byte piece of the span.
template <int kSize, class U32>
TWOFOUR_INLINE U32 piece_byte_indices(U32 bits, std::uint32_t groups) {
  if constexpr (kSize == 4) return span_indices<4>(bits, 0) * 0x04040404U + 0x03020100U;
  if constexpr (kSize == 1) return span_indices<1>(bits, groups);
  const U32 doubled = span_indices<2>(bits, 0) << 1;
  return (doubled | doubled << 8) | ((groups & 0x00040004U) * 0x0202U + 0x01000100U);
}

template <int kSize>
TWOFOUR_INLINE const std::byte* piece_of(const std::byte* span, int first) {
  return span + first * kSize / 16 * 16;
}

// kVectors vectors of rows, from `first_row`, by kColumns of the kWidth columns that are packed.
template <class Isa, class Math, int kVectors, int kColumns, int kWidth = kColumns>
void narrow_tile(const KernelCall& call, Index first_row) {
  using U32 = typename Isa::U32;
  using Weights = typename Math::Weights;
  using Block = typename Weights::Block;
  using Memory = SumsInMemory<Isa, Math>;
  constexpr int kSize = 4 / Math::kPerStep;
  using Select = typename Isa::template Select<kSize, kColumns>;
  constexpr int kLanes = Isa::kLanes;
  constexpr int kVectorsInPanel = core::kPanelRows / kLanes;
  constexpr int kPanels = ceil_div(kVectors, kVectorsInPanel);
  constexpr Index kAhead = round_up(kPrefetchBytes / kPanels, sizeof(Block));
  // Under so many columns, the inputs would push early weights out of L1 again.
  constexpr int kLevel = kWidth >= 16 ? 2 : 1;

  // A tile that hangs over the last panel computes that panel again, and drops the copy.
  const Index first_panel = first_row / core::kPanelRows;
  const Index first_lane = kVectors < kVectorsInPanel ? first_row % core::kPanelRows : 0;
  const auto is_real = [&](int v) { return first_panel + v / kVectorsInPanel < call.panels; };
  const auto lane_of = [&](int v) { return first_lane + v % kVectorsInPanel * kLanes; };
  // By value, or every store of a sum would have the call read again.
  const auto sums_of = [first = call.sums + first_row, stride = call.sums_stride](int v, int col) {
    return first + col * stride + v * kLanes;
  };
  const float* group_scales = call.scales;
  const auto scales_of = [&, stride = call.scales_stride](int v) {
    return group_scales + (first_panel + v / kVectorsInPanel) * stride + lane_of(v);
  };
  const std::byte* panels[kPanels];
  TWOFOUR_UNROLL
  for (int panel = 0; panel < kPanels; ++panel) {
    panels[panel] =
        call.weights.data +
        (first_panel + (is_real(panel * kVectorsInPanel) ? panel : 0)) * call.weights.stride;
  }

  typename Math::Sum sums[kVectors][kColumns];
  [[maybe_unused]] U32 weight_totals[kVectors];  // to put back the offset of 8-bit inputs
  const auto start_sums = [&]() __attribute__((always_inline)) {
    TWOFOUR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (Memory::kIsScaled && is_real(v)) prefetch(scales_of(v), 4 * core::kCacheLine);
      weight_totals[v] = U32{};
      TWOFOUR_UNROLL
      for (int col = 0; col < kColumns; ++col)
        sums[v][col] = Memory::start(sums_of(is_real(v) ? v : 0, col));
    }
  };

  const Index lead = kAhead < call.weights.stride ? kAhead : call.weights.stride;
  const std::byte* inputs = call.inputs;
  const auto add_half = [&](Index block, int half) __attribute__((always_inline)) {
    const Index values = block + Index{sizeof(Block::positions)} + half * Weights::kHalfBytes;
    // What follows the end of a panel is the next tile's, not the next panel, which is in hand.
    const Index ahead =
        lead + (block + lead < call.bytes_to_end ? 0 : (kPanels - 1) * call.weights.stride);
    U32 positions[kVectors];
    TWOFOUR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::byte* panel = panels[v / kVectorsInPanel];
      positions[v] = load<U32>(panel + block + 4 * lane_of(v)) >> half * 16 / Weights::kPerLane;
    }

    TWOFOUR_UNROLL
    for (int kept = 0; kept < kHalfKept; kept += Math::kPerStep) {
      // Each step fetches its share of a later half block, and the first also that block's
      // positions.
      const Index share = Weights::kHalfBytes * kept / kHalfKept;
      TWOFOUR_UNROLL
      for (const std::byte* panel : panels) {
        if (kept == 0) prefetch<kLevel>(panel, block + ahead);
        if (share % core::kCacheLine == 0) prefetch<kLevel>(panel, values + share + ahead);
      }

      U32 weights[kVectors];
      decltype(Select::selector(U32{}, 0)) selectors[kVectors];
      TWOFOUR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        selectors[v] = Select::selector(positions[v] >> Math::shift(kept), Math::groups(kept));
        weights[v] = Math::weights(panels[v / kVectorsInPanel] + values, kept, lane_of(v));
        if constexpr (kSize == 1)
          weight_totals[v] = Math::multiply_add(weight_totals[v], weights[v], U32{} + 0x01010101U);
      }
      TWOFOUR_UNROLL
      for (int col = 0; col < kColumns; ++col) {
        const auto span =
            Select::load_span(inputs + col * kSpan * kSize, Math::groups(kept) % kSpan);
        TWOFOUR_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[v][col] = in_register(
              Math::multiply_add(sums[v][col], weights[v], Select::select(span, selectors[v])));
        }
      }
      // Stops the compiler from holding every column's span for the next step, and spilling.
      if (kColumns > 2) asm("" : "+r"(inputs));
    }
    inputs += kWidth * kSpan * kSize;
  };

  const auto finish_sums =
      [&, input_offset = static_cast<unsigned>(call.input_offset)]()
          __attribute__((always_inline)) {
            TWOFOUR_UNROLL
            for (int v = 0; v < kVectors; ++v) {
              if (!is_real(v)) break;
              [[maybe_unused]] const U32 offset = weight_totals[v] * input_offset;
              typename Isa::F32 scales{};
              if constexpr (Memory::kIsScaled) scales = load<typename Isa::F32>(scales_of(v));
              TWOFOUR_UNROLL
              for (int col = 0; col < kColumns; ++col) {
                if constexpr (kSize == 1) sums[v][col] += offset;
                Memory::finish(sums_of(v, col), sums[v][col], [&] { return scales; });
              }
            }
          };

  // The call covers all of k, so it starts with a group.
  const Index bytes = call.blocks * Index{sizeof(Block)};
  const Index group_bytes = call.group_blocks * Index{sizeof(Block)};
  Index block = 0;
  do {
    start_sums();
    const Index end =
        Memory::kIsScaled && block + group_bytes < bytes ? block + group_bytes : bytes;
    TWOFOUR_NO_UNROLL
    for (; block < end; block += sizeof(Block)) {
      // Half a block of bytes is only two steps, too few to pay for a loop.
      if constexpr (kSize == 1) {
        add_half(block, 0);
        add_half(block, 1);
      } else {
        TWOFOUR_NO_UNROLL
        for (int half = 0; half < 2; ++half) add_half(block, half);
      }
    }
    finish_sums();
    if constexpr (Memory::kIsScaled) group_scales += core::kPanelRows;
  } while (Memory::kIsScaled && block < bytes);
}

// Sixteen columns of floats leave room for one vector of rows, and so a load for each multiply-add.
// Eight leave room for two. The halves take turns on a few blocks, so that memory never stands
// idle.
template <class Isa, class Math, int kWidth>
void narrow_in_halves(const KernelCall& call) {
  constexpr int kColumns = kWidth / 2;
  constexpr int kVectors = Isa::narrow_vectors(kColumns);
  constexpr Index kBlocksInATurn = 4;
  constexpr Index kSpanBytes = kSpan * sizeof(float);
  KernelCall turn = call;
  for (Index row = 0; row < call.panels * core::kPanelRows; row += kVectors * Isa::kLanes) {
    for (Index block = 0; block < call.blocks; block += kBlocksInATurn) {
      const Index skipped = block * Index{sizeof(typename Math::Weights::Block)};
      turn.blocks = block + kBlocksInATurn < call.blocks ? kBlocksInATurn : call.blocks - block;
      turn.weights.data = call.weights.data + skipped;
      turn.bytes_to_end = call.bytes_to_end - skipped;
      for (Index col = 0; col < kWidth; col += kColumns) {
        turn.inputs = call.inputs + (2 * block * kWidth + col) * kSpanBytes;
        turn.sums = call.sums + col * call.sums_stride;
        narrow_tile<Isa, Math, kVectors, kColumns, kWidth>(turn, row);
      }
    }
  }
}

inline constexpr int kManyStreams = 8;

template <class Isa, class Math>
void narrow_kernel(const KernelCall& call) {
  Isa::NarrowWidths::with_constant(call.columns, [&]<int kColumns>() {
    constexpr int kVectors = Isa::narrow_vectors(kColumns);
    if constexpr (kColumns == 16 && Isa::kLanes == core::kPanelRows && Math::kPerStep == 1 &&
                  !Math::Weights::kEncoding.is_nibbles) {
      if (call.is_in_halves) return narrow_in_halves<Isa, Math, kColumns>(call);
    }
    const Index rows = call.panels * core::kPanelRows;
    Index row = 0;
    if constexpr (kColumns == 1 && Isa::kLanes == core::kPanelRows) {
      constexpr Index kRows = kManyStreams * core::kPanelRows;
      for (; call.has_many_streams && row + kRows <= rows; row += kRows)
        narrow_tile<Isa, Math, kManyStreams, 1>(call, row);
    }
    for (; row < rows; row += kVectors * Isa::kLanes)
      narrow_tile<Isa, Math, kVectors, kColumns>(call, row);
  });
}

struct Narrow {
  template <class Isa, class Math>
  static consteval Kernel row() {
    return {
        .name = "narrow",
        .run = narrow_kernel<Isa, Math>,
        .weights = Math::Weights::kEncoding,
        .operands = Math::kOperands,
        .unit = Math::Weights::kUnit,
        .widths = Isa::NarrowWidths::template kTimes<Isa, 1>,
        // It reads up to four panels side by side.
        .tiling = {
            .row_step = 4 * core::kPanelRows, .is_bound_by_weights = true, .walks_groups = true}};
  }
};

}  // namespace twofour::cpu
