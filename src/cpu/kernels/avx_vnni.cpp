// AVX2 with VNNI's dot products, as on Intel's desktops from Alder Lake on. Three ports share the
// shuffles and the products, so the narrow kernel stays ahead of dense at any number of columns.
#include "cpu/kernels/avx2.hpp"

namespace twofour::cpu {
namespace {

struct AvxVnni : Avx2 {
  // Each vector of rows also totals its weights.
  using NarrowWidths = Sizes<1, 2, 3, 4, 6, 8>;
  static constexpr int narrow_vectors(int columns) { return columns <= 2 ? 2 : 1; }

  static constexpr Operands kByteInputs = Operands::u8;
  TWOFOUR_INLINE static U32 add_quads(U32 sum, U32 weights, U32 inputs) {
    return (U32)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)inputs, (__m256i)weights);
  }
};

constexpr auto kKernels = join(integer_rows<AvxVnni, Narrow, ByteMath>(), scaled_rows<AvxVnni>());

}  // namespace

constinit const InstructionSet kAvxVnni{"avx_vnni", &kAvx2, nullptr, kKernels};

}  // namespace twofour::cpu
