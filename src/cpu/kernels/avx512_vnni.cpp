#include "cpu/kernels/avx512_vnni.hpp"

namespace twofour::cpu {
namespace {

// A shuffle and a dot product cost what dense's two dot products do, so expanding gains nothing.
constexpr auto kKernels =
    join(integer_rows<Avx512Vnni, Narrow, ByteMath>(), scaled_rows<Avx512Vnni>());

}  // namespace

constinit const InstructionSet kAvx512Vnni{"avx512_vnni", &kAvx512, nullptr, kKernels};

}  // namespace twofour::cpu
