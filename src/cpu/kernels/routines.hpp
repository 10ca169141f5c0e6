// The routines on runs that packing and the epilogue are built from.
#pragma once

#include "core/activations.hpp"
#include "cpu/kernel_table.hpp"
#include "cpu/kernels/vector.hpp"

namespace twofour::cpu {

template <class Isa, class Format>
void widen_run(const void* from, float* to, Index count) {
  constexpr Index kSize = sizeof(typename Format::Bits);
  const auto* bytes = static_cast<const char*>(from);
  Index i = 0;
  for (; i + Isa::kLanes <= count; i += Isa::kLanes)
    store(to + i, Format::widen(bytes + i * kSize));
  if (i == count) return;
  typename Format::Bits last[Isa::kLanes] = {};
  __builtin_memcpy(last, bytes + i * kSize, (count - i) * kSize);
  const auto widened = Format::widen(last);
  __builtin_memcpy(to + i, &widened, (count - i) * sizeof(float));
}

// May read `from` up to a whole vector.
template <class Isa, class Format>
void narrow_run(const float* from, void* to, Index count) {
  using F32 = typename Isa::F32;
  constexpr Index kSize = sizeof(typename Format::Bits);
  auto* bytes = static_cast<char*>(to);
  Index i = 0;
  for (; i + Isa::kLanes <= count; i += Isa::kLanes)
    Format::narrow(load<F32>(from + i), bytes + i * kSize);
  if (i == count) return;
  typename Format::Bits last[Isa::kLanes];
  Format::narrow(load<F32>(from + i), last);
  __builtin_memcpy(bytes + i * kSize, last, (count - i) * kSize);
}

// a[h] b[h] a[h+1] b[h+1] ..., from the low or the high half of both.
template <class Isa, int kHalf, int... kLane>
TWOFOUR_INLINE auto zip(typename Isa::F32 a, typename Isa::F32 b,
                        std::integer_sequence<int, kLane...>) {
  constexpr int kLanes = Isa::kLanes;
#ifdef __clang__
  return __builtin_shufflevector(a, b, (kLane % 2 * kLanes + kHalf * kLanes / 2 + kLane / 2)...);
#else
  return __builtin_shuffle(
      a, b, typename Isa::I32{(kLane % 2 * kLanes + kHalf * kLanes / 2 + kLane / 2)...});
#endif
}

// log2(lanes) perfect shuffles transpose a square of 32-bit words. Its lines start at `from(i)`,
// and go to `use(i, line i)`.
template <class Isa, class From, class Use>
TWOFOUR_INLINE void transpose_square(const From& from, const Use& use) {
  using F32 = typename Isa::F32;
  constexpr int kLanes = Isa::kLanes;
  constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();
  F32 lines[kLanes];
  TWOFOUR_UNROLL
  for (int i = 0; i < kLanes; ++i) lines[i] = load<F32>(from(i));
  TWOFOUR_UNROLL
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    F32 zipped[kLanes];
    TWOFOUR_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      zipped[2 * i] = zip<Isa, 0>(lines[i], lines[i + kLanes / 2], kEachLane);
      zipped[2 * i + 1] = zip<Isa, 1>(lines[i], lines[i + kLanes / 2], kEachLane);
    }
    TWOFOUR_UNROLL
    for (int i = 0; i < kLanes; ++i) lines[i] = zipped[i];
  }
  TWOFOUR_UNROLL
  for (int i = 0; i < kLanes; ++i) use(i, lines[i]);
}

template <class Isa>
void transpose(const float* from, Index from_stride, Index rows, Index cols, float* to,
               Index to_stride) {
  for (Index row = 0; row < rows; row += Isa::kLanes) {
    for (Index col = 0; col < cols; col += Isa::kLanes) {
      transpose_square<Isa>(
          [&](int i) { return from + (row + i) * from_stride + col; },
          [&](int i, auto line) { store(to + (col + i) * to_stride + row, line); });
    }
  }
}

template <class Isa>
void interleave(const float* const* runs, Index count, float* to, Index to_stride) {
  for (Index at = 0; at < count; at += Isa::kLanes) {
    transpose_square<Isa>([&](int lane) { return runs[lane] + at; },
                          [&](int i, auto line) { store(to + (at + i) * to_stride, line); });
  }
}

// Transposes words, and cuts each into lanes where those are narrower.
template <class Isa, class Lanes, int kSize>
void pack_weight_words(const std::byte* from, Index stride, Index row_bytes, std::byte* to) {
  constexpr int kLaneBytes = sizeof(Lanes) / Isa::kLanes;
  constexpr std::size_t kBlockWords = core::kBlockKept * kSize / 4;
  constexpr Index kLine = core::kCacheLine;
  for (std::size_t word = 0; word < static_cast<std::size_t>(row_bytes) / 4; word += Isa::kLanes) {
    for (Index row = 0; row < core::kPanelRows; row += Isa::kLanes) {
      const std::byte* square = from + row * stride + 4 * word;
      transpose_square<Isa>(
          [&](int i) { return square + i * stride; },
          [&](int i, auto line) {
            if (4 * word % kLine == 0) prefetch<2>(square, (core::kPanelRows + i) * stride);
            // Each block's values follow one line of positions.
            std::byte* lines = to + (word + i + (word + i) / kBlockWords + 1) * kLine;
            TWOFOUR_UNROLL
            for (int part = 0; part < 4 / kLaneBytes; ++part) {
              store(
                  lines + (part * core::kPanelRows + row) * kLaneBytes,
                  __builtin_convertvector((typename Isa::U32)line >> 8 * kLaneBytes * part, Lanes));
            }
          });
    }
  }
}

template <class Isa>
void pack_weights(const std::byte* from, Index stride, Index row_bytes, Index size,
                  Index lane_bytes, std::byte* to) {
  using U32 = typename Isa::U32;
  const auto pack = lane_bytes == 1   ? pack_weight_words<Isa, typename Isa::I8, 1>
                    : lane_bytes == 2 ? pack_weight_words<Isa, typename Isa::U16, 2>
                    : size == 1       ? pack_weight_words<Isa, U32, 1>
                    : size == 2       ? pack_weight_words<Isa, U32, 2>
                                      : pack_weight_words<Isa, U32, 4>;
  pack(from, stride, row_bytes, to);
}

template <class Isa>
void combine(const float* from, const Formula& given, void* to, Index count) {
  using F32 = typename Isa::F32;
  const Formula formula = given;  // or every store would have it read again
  for (Index i = 0; i < count; i += Isa::kLanes) {
    const auto at = [&](const RunOrValue& run) {
      return run.step != 0 ? load<F32>(run.values + i) : splat<Isa>(*run.values);
    };
    F32 value = load<F32>(from + i);
    if (formula.has_integers) value = __builtin_convertvector((typename Isa::I32)value, F32);
    value *= formula.unit;
    TWOFOUR_UNROLL
    for (const RunOrValue& factor : formula.factors) {
      if (factor.values != nullptr) value *= at(factor);
    }
    if (formula.c.values != nullptr) {
      const F32 beta = at(formula.beta);
      value = beta == 0.0F ? value : Isa::fma(beta, at(formula.c), value);
    }
    if (formula.bias.values != nullptr) value += at(formula.bias);
    store(static_cast<std::byte*>(to) + 4 * i, value);
  }
}

template <class Isa>
void activate(float* values, const Activation& activation, Index count) {
  core::Activations<Isa>::apply(activation, [=](auto function) {
    for (Index i = 0; i < count; i += Isa::kLanes) {
      store(values + i, function(load<typename Isa::F32>(values + i)));
    }
  });
}

template <class Isa>
std::uint32_t largest_magnitude(const float* values, Index count) {
  typename Isa::I32 largest{};
  for (Index i = 0; i < count; i += Isa::kLanes) {
    const auto magnitude = load<typename Isa::I32>(values + i) & 0x7FFFFFFF;
    largest = magnitude > largest ? magnitude : largest;
  }
  std::int32_t result = 0;
  for (int lane = 0; lane < Isa::kLanes; ++lane)
    result = largest[lane] > result ? largest[lane] : result;
  return result;
}

template <class Isa>
core::Census take_census(const float* values, Index count, float threshold) {
  using I32 = typename Isa::I32;
  I32 above{};
  I32 other{};  // as bits
  for (Index i = 0; i < count; i += Isa::kLanes) {
    const auto magnitude = abs<Isa>(load<typename Isa::F32>(values + i));
    const I32 is_above = magnitude > threshold;
    const I32 bits = (I32)magnitude & ~is_above;
    above -= is_above;
    other = bits > other ? bits : other;
  }
  core::Census census{};
  std::int32_t largest = 0;
  for (int lane = 0; lane < Isa::kLanes; ++lane) {
    census.above += above[lane];
    largest = other[lane] > largest ? other[lane] : largest;
  }
  census.largest_other = __builtin_bit_cast(float, largest);
  return census;
}

// In a block of either width, a row's positions are one word and the two codes of a group are in
// another: see panels.hpp.
template <class Isa>
void read_column(const core::Panels& from, bool is_nibbles, Index k, Index rows, float* to) {
  using U32 = typename Isa::U32;
  using I32 = typename Isa::I32;
  const auto kept = static_cast<unsigned>(k / 4 * 2);
  const Index line = 1 + (is_nibbles ? kept / 8 : kept / 4);
  const unsigned spare_bits = is_nibbles ? 28 : 24;
  const unsigned position_at = kept % 4 * 8 + kept / 4 * 2;
  const unsigned code_at = kept % 4 * 8 + (is_nibbles ? kept % 8 / 4 * 4 : 0);
  const auto wanted = static_cast<unsigned>(k % 4);
  const auto [first, stride, _] = from;
  for (Index row = 0; row < rows; row += Isa::kLanes) {
    const std::byte* lanes = first + row / core::kPanelRows * stride + row % core::kPanelRows * 4;
    const U32 positions = load<U32>(lanes) >> position_at;
    const U32 codes = load<U32>(lanes + line * core::kCacheLine) >> code_at;
    const U32 code = (positions & 3U) == wanted         ? codes
                     : (positions >> 8U & 3U) == wanted ? codes >> 8U
                                                        : U32{};
    store(to + row,
          __builtin_convertvector((I32)(code << spare_bits) >> spare_bits, typename Isa::F32));
  }
}

template <class Isa>
void add_multiple(const float* from, float factor, float* to, Index count) {
  using F32 = typename Isa::F32;
  for (Index i = 0; i < count; i += Isa::kLanes)
    store(to + i, load<F32>(to + i) + load<F32>(from + i) * factor);
}

// A float as a narrower operand, in the low bits. It is a bf16, or in range, already.
template <class Isa>
TWOFOUR_INLINE typename Isa::U32 operand_bits(typename Isa::F32 x, Operands operands) {
  return operands == Operands::bf16 ? (typename Isa::U32)x >> 16 : round_small<Isa>(x) & 0xFFFFU;
}

template <class Isa>
void pack_spans(const float* from, Index count, Operands operands, float factor, int offset,
                std::byte* to, Index span, Index stride) {
  const auto each_vector = [&](auto convert) {
    for (Index at = 0; at < count; to += stride) {
      std::byte* next = to;
      for (const Index end = at + span; at < end; at += Isa::kLanes) {
        const auto packed = convert(load<typename Isa::F32>(from + at));
        store(next, packed);
        next += sizeof packed;
      }
    }
  };
  if (operands == Operands::f32) return each_vector([](auto x) { return x; });
  using U16 = typename Isa::U16;
  if (operands == Operands::bf16) {
    return each_vector(
        [](auto x) { return __builtin_convertvector(operand_bits<Isa>(x, Operands::bf16), U16); });
  }
  if (operands == Operands::i16)
    return each_vector(
        [&](auto x) { return __builtin_convertvector(round_small<Isa>(x * factor), U16); });
  each_vector([&](auto x) {
    return __builtin_convertvector(round_small<Isa>(x * factor) - static_cast<unsigned>(offset),
                                   typename Isa::I8);
  });
}

template <class Isa>
void pack_scaled(const float* from, Index count, std::byte* to, Index stride) {
  using Eight = Vectors<2>::Bytes;
  for (const float* end = from + count; from < end; from += core::kBlockCols, to += stride) {
    const auto largest = __builtin_bit_cast(float, largest_magnitude<Isa>(from, core::kBlockCols));
    // Below this the factor would overflow.
    const float factor = largest >= 0x1p-120F ? 127 / largest : 0;
    std::int8_t codes[core::kBlockCols];
    TWOFOUR_UNROLL
    for (Index at = 0; at < core::kBlockCols; at += Isa::kLanes) {
      const auto scaled = load<typename Isa::F32>(from + at) * factor;
      store(codes + at, __builtin_convertvector(round_small<Isa>(scaled), typename Isa::I8));
    }
    TWOFOUR_UNROLL
    for (Index table = 0; table < 4; ++table) {
      const auto eight = load<Eight>(codes + 8 * table);
      store(to + 16 * table, -eight);
      store(to + 16 * table + 8, eight);
    }
    store(to + offsetof(ScaledInputs, scale),
          __builtin_isinf(largest) ? __builtin_nanf("") : largest / 127);
  }
}

// The pairs go in the order 01 02 12 03 13 23, which wide.hpp can index cheaply.
template <class Isa>
void pack_pairs(const float* from, Index depth, Index width, Operands operands, std::byte* to) {
  for (Index group = 0; group < depth / 4; ++group) {
    for (Index col = 0; col < width; col += Isa::kLanes) {
      typename Isa::U32 inputs[4];
      std::byte* line = to + 4 * (group * kPairsInGroup * width + col);
      TWOFOUR_UNROLL
      for (int second = 0; second < 4; ++second) {
        inputs[second] = operand_bits<Isa>(
            load<typename Isa::F32>(from + (4 * group + second) * width + col), operands);
        for (int first = 0; first < second; ++first, line += 4 * width)
          store(line, inputs[first] | inputs[second] << 16);
      }
    }
  }
}

}  // namespace twofour::cpu
