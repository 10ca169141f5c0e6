// Stamps out rows of the kernel table, and the routines, from an instruction set's vocabulary.
#pragma once

#include <array>

#include "cpu/kernels/axpy.hpp"
#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/narrow.hpp"
#include "cpu/kernels/routines.hpp"
#include "cpu/kernels/trio.hpp"
#include "cpu/kernels/wide.hpp"

namespace twofour::cpu {

template <class Isa, Shape kShape, class Math>
consteval Kernel row(int wide_from = Isa::kWideFrom) {
  using Weights = typename Math::Weights;
  const auto with = [](void (*run)(const KernelCall&), std::span<const int> widths, int from) {
    return Kernel{kShape, Math::kOperands, Weights::kEncoding, run, widths, from, Weights::kUnit};
  };
  if constexpr (kShape == Shape::narrow) {
    return with(narrow_kernel<Isa, Math>, Isa::NarrowWidths::template kTimes<Isa, 1>, 0);
  } else if constexpr (kShape == Shape::wide) {
    return with(wide_kernel<Isa, Math>, Isa::WideVectors::template kTimes<Isa, Isa::kLanes>,
                wide_from);
  } else {
    return with(trio_kernel<Isa, Math>, Isa::TrioVectors::template kTimes<Isa, Isa::kLanes>,
                Isa::kTrioFrom);
  }
}

template <std::size_t... kCounts>
consteval auto join(const std::array<Kernel, kCounts>&... parts) {
  std::array<Kernel, (kCounts + ...)> rows{};
  auto next = rows.begin();
  ((next = std::copy(parts.begin(), parts.end(), next)), ...);
  return rows;
}

template <class Isa, class Weights>
consteval Kernel in_place_row(Shape shape, void (*run)(const KernelCall&), Index most_columns) {
  return {shape, Operands::f32,  Weights::kEncoding, run, InPlaceWidths::kTimes<Isa, 1>,
          0,     Weights::kUnit, most_columns};
}

template <class Isa, class... Weights>
consteval auto panel_rows() {
  constexpr std::array kRows{row<Isa, Shape::narrow, FloatMath<Isa, Weights>>()...,
                             row<Isa, Shape::wide, FloatMath<Isa, Weights>>()...};
  if constexpr (requires { typename Isa::TrioVectors; }) {
    return join(kRows, std::array{row<Isa, Shape::trio, FloatMath<Isa, Weights>>()...});
  } else {
    return kRows;
  }
}

template <class Isa, class... Weights>
consteval auto rows_of_every_shape() {
  return join(
      panel_rows<Isa, Weights...>(),
      std::array{
          in_place_row<Isa, Weights>(Shape::dot, dot_kernel<Isa, Weights>, Isa::kDotUpTo)...,
          in_place_row<Isa, Weights>(Shape::axpy, axpy_kernel<Isa, Weights>, Isa::kAxpyUpTo)...});
}

// Every encoding of weights under float inputs. A new encoding is added here.
template <class Isa>
consteval auto float_rows() {
  using Dense = DenseI8Weights<Isa>;
  return join(
      rows_of_every_shape<Isa, F32Weights<Isa>, F16Weights<Isa>, Bf16Weights<Isa>, I8Weights<Isa>,
                          Fp8Weights<Isa, core::E4m3>, Fp8Weights<Isa, core::E5m2>,
                          Fp8Weights<Isa, core::E4m3Fnuz>, Fp8Weights<Isa, core::E5m2Fnuz>>(),
      // A view of tf32 has metadata of another form, and no view has 4-bit codes.
      panel_rows<Isa, Tf32Weights<Isa>, I4Weights<Isa>>(),
      std::array{in_place_row<Isa, Dense>(Shape::dot, dot_kernel<Isa, Dense>, INT64_MAX)});
}

template <class Isa, Shape kShape, template <class, class> class Math>
consteval auto integer_rows(int wide_from = Isa::kWideFrom) {
  return std::array{row<Isa, kShape, Math<Isa, I8Weights<Isa>>>(wide_from),
                    row<Isa, kShape, Math<Isa, I4Weights<Isa>>>(wide_from)};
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
                                    .scale = scale<Isa>,
                                    .add_scaled = add_scaled<Isa>,
                                    .activate = activate<Isa>,
                                    .largest_magnitude = largest_magnitude<Isa>,
                                    .pack_spans = pack_spans<Isa>,
                                    .pack_pairs = pack_pairs<Isa>,
                                    .pack_weights = pack_weights<Isa>};

}  // namespace twofour::cpu
