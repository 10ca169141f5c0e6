#include "cpu/kernels/avx2.hpp"

namespace twofour::cpu {
namespace {

constexpr auto kKernels =
    join(float_rows<Avx2>(), scaled_rows<Avx2>(), integer_rows<Avx2, Narrow, AlternateShortMath>(),
         integer_rows<Avx2, WideFrom<Avx2::kWideFrom>, ShortMath>());

}  // namespace

constinit const InstructionSet kAvx2{"avx2", nullptr, &kRoutines<Avx2>, kKernels};

}  // namespace twofour::cpu
