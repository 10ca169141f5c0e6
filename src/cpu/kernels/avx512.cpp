#include "cpu/kernels/avx512.hpp"

namespace twofour::cpu {
namespace {

constexpr auto kKernels = join(float_rows<Avx512>(), scaled_rows<Avx512>(),
                               integer_rows<Avx512, Narrow, AlternateShortMath>(),
                               integer_rows<Avx512, WideFrom<Avx512::kWideFrom>, ShortMath>());

}  // namespace

constinit const InstructionSet kAvx512{"avx512", nullptr, &kRoutines<Avx512>, kKernels};

}  // namespace twofour::cpu
