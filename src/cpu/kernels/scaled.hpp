// The scaled kernel, for weights and inputs that both have a scale every 32 columns. A lane is a
// weight row, as in narrow.hpp. A sum ends with its block, so no tile of sums is held: the
// registers hold one block's weights and selectors instead, and every column passes them.
//
// x86 multiplies unsigned bytes by signed ones. So the shuffle that picks an input also gives it
// the sign of its weight, and the weight is a magnitude:
//
//   table     -x0 ... -x7  x0 ... x7     two groups of one column
//   selector   position + 4 * group + 8 * (weight >= 0)
//   sum      += |weights| * table[selector]
//
// A set has either add_quads, or multiply_bytes(unsigned, signed), which adds pairs into int16.
#pragma once

#include "cpu/kernel_table.hpp"
#include "cpu/kernels/vector.hpp"

namespace twofour::cpu {

// One vector of a block's rows, ready to multiply.
template <class Isa, core::Scaling kScaling>
class ScaledRows {
  using F32 = typename Isa::F32;
  using U32 = typename Isa::U32;
  using Bytes = typename Isa::Bytes;
  using Select = typename Isa::template Select<1, 1>;
  static constexpr int kSteps = 4;
  static constexpr int kParts = kScaling.has_multipliers() ? 2 : 1;  // each has a scale
  static constexpr bool kHasQuads = requires { Isa::kByteInputs; };
  static constexpr bool kKeepsSigns = requires { requires Isa::kByteInputs == Operands::i8; };

 public:
  TWOFOUR_INLINE ScaledRows(const std::byte* run, const std::byte* block, Index lane) {
    const F32 scale = Isa::widen_f16(load<typename Isa::U16>(run + 2 * lane));
    TWOFOUR_UNROLL
    for (int part = 0; part < kParts; ++part) {
      scales_[part] = scale;
      if constexpr (kScaling.has_multipliers()) {
        constexpr Index kFirst = kScaling.multipliers_at(0);
        scales_[part] *= __builtin_convertvector(
            Isa::load_i8(block + kFirst + part * core::kPanelRows + lane), F32);
      }
    }

    constexpr int kLowBits = kScaling.low_bits();
    constexpr Index kHighAt = kScaling.high_at();
    constexpr std::uint8_t kBias = kScaling.bias();
    const U32 positions = load<U32>(block + 4 * lane);
    TWOFOUR_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const U32 codes = plane<kLowBits>(block + core::Scaling::kLowAt, step, lane) |
                        plane<kScaling.high_bits()>(block + kHighAt, step, lane) << kLowBits;
      const Bytes weights = (Bytes)codes - kBias;
      const Bytes negated = kBias - (Bytes)codes;
      weights_[step] = (U32)(kKeepsSigns ? weights : weights < negated ? weights : negated);
      // A code's top bit is set from zero up.
      const U32 top =
          kScaling.bits < 4 ? codes << (4 - kScaling.bits) % 4 : codes >> (kScaling.bits + 4) % 8;
      const U32 is_plus = (kKeepsSigns ? ~U32{} : top) & 0x08080808U;
      selectors_[step] = (positions >> 2 * step & 0x03030303U) | is_plus | 0x04040000U;
    }
  }

  // With one column's ScaledInputs, before their own scale.
  TWOFOUR_INLINE F32 times(const std::byte* inputs) const {
    F32 total = part_sum(inputs, 0) * scales_[0];
    if constexpr (kParts == 2) total = Isa::fma(part_sum(inputs, 1), scales_[1], total);
    return total;
  }

 private:
  // A step's bits of one plane, at the bottom of each byte.
  template <int kBits>
  TWOFOUR_INLINE static U32 plane(const std::byte* lines, int step, Index lane) {
    U32 line{};
    if constexpr (kBits == 1) {
      line = core::unfold(Isa::zero_extend(load<typename Isa::U16>(lines + 2 * lane)));
    } else if constexpr (kBits != 0) {
      line = load<U32>(lines + step * kBits / 8 * core::Scaling::kLineBytes + 4 * lane);
    }
    return line >> step * kBits % 8 & core::kInEachByte<kBits>;
  }

  TWOFOUR_INLINE F32 part_sum(const std::byte* inputs, int part) const {
    // Two products of 8-bit weights fill an int16. Narrower ones leave room for the whole part.
    constexpr bool kFitsShorts = kScaling.bits < 8;
    const U32 ones = U32{} + 0x00010001U;
    U32 sum{};
    [[maybe_unused]] typename Isa::Pairs shorts{};
    const int end = (part + 1) * kSteps / kParts;
    TWOFOUR_UNROLL
    for (int step = end - kSteps / kParts; step < end; ++step) {
      const U32 selected = Select::select(
          Select::load_span(inputs + step * sizeof ScaledInputs::tables[0], 0), selectors_[step]);
      if constexpr (kHasQuads) {
        sum = Isa::add_quads(sum, selected, weights_[step]);
      } else if constexpr (kFitsShorts) {
        shorts += (typename Isa::Pairs)Isa::multiply_bytes(weights_[step], selected);
      } else {
        sum = Isa::add_pairs(sum, Isa::multiply_bytes(weights_[step], selected), ones);
      }
    }
    if constexpr (!kHasQuads && kFitsShorts) sum = Isa::add_pairs(sum, (U32)shorts, ones);
    return __builtin_convertvector((typename Isa::I32)sum, F32);
  }

  U32 weights_[kSteps];
  U32 selectors_[kSteps];
  F32 scales_[kParts];
};

// Read side by side, since memory is faster with several streams.
inline constexpr Index kScaledPanels = 4;

template <class Isa, core::Scaling kScaling, bool kIsOneColumn>
void scaled_panels(const KernelCall& call) {
  using F32 = typename Isa::F32;
  constexpr Index kRunBlocks = kScaling.cols / core::kBlockCols;
  constexpr Index kRunBytes = kScaling.run_bytes();
  constexpr Index kBlockBytes = kScaling.block_bytes();
  constexpr Index kLead = kPrefetchBytes / kScaledPanels;
  // By value, or every store of a sum would have the call read again.
  const KernelCall own = call;
  const Index bytes = own.blocks / kRunBlocks * kRunBytes;
  const Index lead = kLead < bytes ? kLead : bytes;
  const Index input_bytes = (kIsOneColumn ? 1 : own.columns) * Index{sizeof(ScaledInputs)};

  for (Index first = 0; first < own.panels; first += kScaledPanels) {
    const Index end = first + kScaledPanels < own.panels ? first + kScaledPanels : own.panels;
    const std::byte* inputs = own.inputs;
    for (Index block = 0; block < own.blocks; ++block, inputs += input_bytes) {
      const Index run_at = block / kRunBlocks * kRunBytes;
      const Index at = run_at + core::Scaling::kScaleBytes + block % kRunBlocks * kBlockBytes;
      // After the end of these panels comes the start of the next four.
      const Index ahead =
          at + lead + (at + lead < bytes ? 0 : kScaledPanels * own.weights.stride - bytes);
      for (Index index = first; index < end; ++index) {
        const std::byte* panel = own.weights.data + index * own.weights.stride;
        TWOFOUR_UNROLL
        for (Index line = 0; line < kBlockBytes + core::Scaling::kScaleBytes;
             line += core::kCacheLine)
          prefetch<kIsOneColumn ? 1 : 2>(panel, ahead + line);
        TWOFOUR_NO_UNROLL
        for (Index lane = 0; lane < core::kPanelRows; lane += Isa::kLanes) {
          const ScaledRows<Isa, kScaling> rows(panel + run_at, panel + at, lane);
          float* sums = own.sums + index * core::kPanelRows + lane;
          const std::byte* column = inputs;
          do {
            const F32 scale = splat<Isa>(load<float>(column + offsetof(ScaledInputs, scale)));
            store(sums, Isa::fma(rows.times(column), scale, load<F32>(sums)));
            sums += own.sums_stride;
            column += sizeof(ScaledInputs);
          } while (column != inputs + input_bytes);
        }
      }
    }
  }
}

template <class Isa, core::Scaling kScaling>
void scaled_kernel(const KernelCall& call) {
  call.columns == 1 ? scaled_panels<Isa, kScaling, true>(call)
                    : scaled_panels<Isa, kScaling, false>(call);
}

struct Scaled {
  template <class Isa, core::Scaling kScaling>
  static consteval Kernel row() {
    return {.name = "scaled",
            .run = scaled_kernel<Isa, kScaling>,
            .weights = {.dtype = DType::i8, .scaling = kScaling},
            .operands = Operands::scaled,
            .pack_inputs = pack_as_scaled,
            // The sums of four panels by the most of these fill half of L1.
            .widths = kMultiples<Isa, 1, 64>,
            .tiling = {.row_step = kScaledPanels * core::kPanelRows,
                       .inputs_stay_in = Cache::l2,
                       .is_bound_by_weights = true}};
  }
};

}  // namespace twofour::cpu
