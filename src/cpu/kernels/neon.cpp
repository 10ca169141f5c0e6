#include "cpu/kernels/neon.hpp"

namespace twofour::cpu {
namespace {

constexpr auto kKernels =
    join(float_rows<Neon>(), scaled_rows<Neon>(), integer_rows<Neon, Narrow, ByteMath>());

}  // namespace

constinit const InstructionSet kNeon{"neon", &kPortable, &kRoutines<Neon>, kKernels};

}  // namespace twofour::cpu
