// Stamps out rows of the kernel table, and the routines, from an instruction set's vocabulary.
#pragma once

#include <array>

#include "cpu/kernels/axpy.hpp"
#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/narrow.hpp"
#include "cpu/kernels/routines.hpp"
#include "cpu/kernels/scaled.hpp"
#include "cpu/kernels/trio.hpp"
#include "cpu/kernels/wide.hpp"

namespace twofour::cpu {

template <std::size_t... kCounts>
consteval auto join(const std::array<Kernel, kCounts>&... parts) {
  std::array<Kernel, (kCounts + ...)> rows{};
  auto next = rows.begin();
  ((next = std::copy(parts.begin(), parts.end(), next)), ...);
  return rows;
}

template <std::size_t kCount>
consteval auto only_for(bool Tuning::* needs, std::array<Kernel, kCount> rows) {
  for (Kernel& row : rows) row.needs = needs;
  return rows;
}

// The kernels that read a view in place permute too, so they give way to the early wide rows.
template <class Isa, class... Weights>
consteval auto rows_for_slow_permutes() {
  using Tuned = typename Isa::IfPermutesAreSlow;
  using Early = WideFrom<Tuned::kWideFrom>;
  constexpr std::array kNarrow{Narrow::row<Tuned, FloatMath<Isa, Weights>>()...};
  constexpr std::array kWide{Early::template row<Isa, FloatMath<Isa, Weights>>()...};
  auto wide = kWide;
  for (Kernel& row : wide) row.is_worth_packing_for = true;
  return only_for(&Tuning::has_slow_float_permutes, join(kNarrow, wide));
}

template <class Isa, class... Weights>
consteval auto panel_rows() {
  using Wide = WideFrom<Isa::kWideFrom>;
  constexpr std::array kRows{Narrow::row<Isa, FloatMath<Isa, Weights>>()...,
                             Wide::template row<Isa, FloatMath<Isa, Weights>>()...};
  if constexpr (requires { typename Isa::TrioVectors; }) {
    using Early = TrioFrom<Isa::kTrioFromIfShortOfLoads>;
    using Late = TrioFrom<Isa::kTrioFrom>;
    return join(kRows, std::array{Late::template row<Isa, FloatMath<Isa, Weights>>()...},
                only_for(&Tuning::is_short_of_loads,
                         std::array{Early::template row<Isa, FloatMath<Isa, Weights>>()...}));
  } else if constexpr (requires { typename Isa::IfPermutesAreSlow; }) {
    return join(kRows, rows_for_slow_permutes<Isa, Weights...>());
  } else {
    return kRows;
  }
}

template <class Isa, class... Weights>
consteval auto rows_of_every_shape() {
  return join(panel_rows<Isa, Weights...>(),
              std::array{Dot::row<Isa, Weights>()..., Axpy::row<Isa, Weights>()...});
}

// Every encoding of weights under float inputs. A new encoding is added here.
template <class Isa>
consteval auto float_rows() {
  return join(
      rows_of_every_shape<Isa, F32Weights<Isa>, F16Weights<Isa>, Bf16Weights<Isa>, I8Weights<Isa>,
                          Fp8Weights<Isa, core::E4m3>, Fp8Weights<Isa, core::E5m2>,
                          Fp8Weights<Isa, core::E4m3Fnuz>, Fp8Weights<Isa, core::E5m2Fnuz>>(),
      // A view of tf32 has metadata of another form, and no view has 4-bit codes.
      panel_rows<Isa, Tf32Weights<Isa>, I4Weights<Isa>>(),
      std::array{Dot::row<Isa, DenseI8Weights<Isa>>()});
}

template <class Isa, class Shape, template <class, class> class Math>
consteval auto integer_rows() {
  return std::array{Shape::template row<Isa, Math<Isa, I8Weights<Isa>>>(),
                    Shape::template row<Isa, Math<Isa, I4Weights<Isa>>>()};
}

template <class Isa>
consteval auto scaled_rows() {
  return std::array{
      Scaled::row<Isa, core::kScaledBytes>(), Scaled::row<Isa, core::kScaledNibbles>(),
      Scaled::row<Isa, core::kScaledSixBits>(), Scaled::row<Isa, core::kScaledThreeBits>()};
}

template <class Isa, class Format>
inline constexpr Converter kConverter{widen_run<Isa, Format>, narrow_run<Isa, Format>};

// In the order of DType. Neither f64 nor 4-bit pairs reach a back end.
template <class Isa>
inline constexpr Converter kConverters[] = {kConverter<Isa, F32Format<Isa>>,
                                            kConverter<Isa, F16Format<Isa>>,
                                            kConverter<Isa, Bf16Format<Isa>>,
                                            {},
                                            kConverter<Isa, ByteFormat<Isa, std::uint8_t>>,
                                            kConverter<Isa, ByteFormat<Isa, std::int8_t>>,
                                            kConverter<Isa, I32Format<Isa>>,
                                            kConverter<Isa, Fp8Format<Isa, core::E4m3>>,
                                            kConverter<Isa, Fp8Format<Isa, core::E5m2>>,
                                            kConverter<Isa, Fp8Format<Isa, core::E4m3Fnuz>>,
                                            kConverter<Isa, Fp8Format<Isa, core::E5m2Fnuz>>,
                                            kConverter<Isa, Tf32Format<Isa>>};

template <class Isa>
inline constexpr Routines kRoutines{.lanes = Isa::kLanes,
                                    .converters = kConverters<Isa>,
                                    .transpose = transpose<Isa>,
                                    .interleave = interleave<Isa>,
                                    .combine = combine<Isa>,
                                    .activate = activate<Isa>,
                                    .largest_magnitude = largest_magnitude<Isa>,
                                    .take_census = take_census<Isa>,
                                    .read_column = read_column<Isa>,
                                    .add_multiple = add_multiple<Isa>,
                                    .pack_spans = pack_spans<Isa>,
                                    .pack_scaled = pack_scaled<Isa>,
                                    .pack_pairs = pack_pairs<Isa>,
                                    .pack_weights = pack_weights<Isa>};

}  // namespace twofour::cpu
