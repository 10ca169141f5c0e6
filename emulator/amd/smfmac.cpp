// v_smfmac D, A, B, index:  D += A B, where A keeps two of every four along K.
//
// With S rows and columns, and q elements of B in a lane's 128 bits:
//
//   A[i][k]   lane S (k / q) + i, the pair of values number (k % q) / 4
//   its index the same lane, the nibble at bit q ABID + 4 ((k % q) / 4)
//   B[k][j]   lane S (k / q) + j, element k % q
//   D[i][j]   lane S (i / 4 % (64 / S)) + j, register 4 (i / 4 / (64 / S)) + i % 4
//
// AMD does not say how the sums are rounded. Here each is formed in a double and rounded once.
#include "amd/launch.hpp"
#include "amd/opcodes.hpp"
#include "base/real.hpp"

namespace twofour::emulator::amd {
namespace {

struct Element {
  std::string_view name;
  unsigned bits;
  double (*value)(U32 bits);
};

// The FNUZ kind: no infinity, a bias that is one more than usual, and NaN in the place of -0.
template <int kFractionBits>
double fnuz(U32 byte) {
  if (byte == 0x80) return std::numeric_limits<double>::quiet_NaN();
  const int exponent = static_cast<int>(field(byte, kFractionBits, 7 - kFractionBits));
  const U64 significand = field(byte, 0, kFractionBits) + (exponent != 0 ? 1U << kFractionBits : 0);
  const double size =
      std::ldexp(static_cast<double>(significand),
                 std::max(exponent, 1) - (1 << (6 - kFractionBits)) - kFractionBits);
  return byte > 0x80 ? -size : size;
}

constexpr Element kHalf{"f16", 16, [](U32 bits) { return decode(kF16, bits); }};
constexpr Element kBrain{"bf16", 16, [](U32 bits) { return decode(kBf16, bits); }};
constexpr Element kByte{"i8", 8, [](U32 bits) -> double { return static_cast<std::int8_t>(bits); }};
constexpr Element kFp8{"fp8", 8, fnuz<3>};
constexpr Element kBf8{"bf8", 8, fnuz<2>};

constexpr std::pair<const Element*, const Element*> kForms[] = {
    {&kHalf, &kHalf}, {&kBrain, &kBrain}, {&kByte, &kByte}, {&kFp8, &kFp8},
    {&kFp8, &kBf8},   {&kBf8, &kFp8},     {&kBf8, &kBf8}};

// Element `index` of each lane.
PerLane<double> unpack(const Wave& wave, const Operand& operand, const Element& element,
                       unsigned index) {
  const PerLane<U32>& words = wave.words(operand, index * element.bits / 32);
  PerLane<double> values;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    values[lane] = element.value(field(words[lane], index * element.bits % 32, element.bits));
  return values;
}

template <unsigned kSide>
using Square = std::array<std::array<double, kSide>, kSide>;

template <unsigned kSide>
Square<kSide> product(const Wave& wave, const Instruction& op) {
  const auto [a, b] = kForms[op.variant];
  const unsigned q = 128 / b->bits;
  if (op.abid >= static_cast<I32>(32 / q))
    throw Fault(FaultKind::kIllegalSelector, text("ABID is ", op.abid));
  const PerLane<U32>& indices = wave.words(op.operands[3], 0);
  std::array<PerLane<double>, 16> inputs;
  for (unsigned k = 0; k < q; ++k) inputs.at(k) = unpack(wave, op.operands[2], *b, k);

  Square<kSide> sums{};
  for (unsigned kept = 0; kept < q / 2; ++kept) {
    const PerLane<double> values = unpack(wave, op.operands[1], *a, kept);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const U64 nibble = field(indices[lane], (op.cbsz == 0 ? q * op.abid : 0) + kept / 2 * 4, 4);
      if (nibble % 4 >= nibble / 4) {
        throw Fault(FaultKind::kIllegalMetadata,
                    text("lane ", lane, " has the positions ", nibble % 4, " and ", nibble / 4));
      }
      const double* row =
          &inputs.at(kept / 2 * 4 + field(nibble, kept % 2 * 2, 2))[lane / kSide * kSide];
      for (unsigned j = 0; j < kSide; ++j) sums[lane % kSide][j] += values[lane] * row[j];
    }
  }
  return sums;
}

template <unsigned kSide>
void multiply(Wave& wave, const Instruction& op) {
  if (wave.exec() != ~U64{0})
    throw Fault(FaultKind::kUnsupported, "a matrix instruction with lanes that are not active");
  const Square<kSide> sums = product<kSide>(wave, op);
  const bool are_integers = kForms[op.variant].first == &kByte;
  for (unsigned word = 0; word < kSide * kSide / kLanes; ++word) {
    PerLane<U32>& totals = wave.words(op.operands[0], word);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const double sum =
          sums[(word / 4 * (kLanes / kSide) + lane / kSide) * 4 + word % 4][lane % kSide];
      totals[lane] =
          are_integers
              ? totals[lane] + static_cast<I32>(sum)
              : std::bit_cast<U32>(static_cast<float>(std::bit_cast<float>(totals[lane]) + sum));
    }
  }
  if (Counters* const counters = wave.block.launch.counters) {
    ++counters->matrix_instructions;
    counters->matrix_cycles += kSide;
  }
}

}  // namespace

void add_smfmac(Opcodes& opcodes) {
  for (unsigned form = 0; form < std::size(kForms); ++form) {
    const auto [a, b] = kForms[form];
    const std::string types =
        a->bits == 8 && a != &kByte ? text(a->name, "_", b->name) : text(a->name);
    const auto name = [&, a = a](unsigned side) {
      return text("v_smfmac_", a == &kByte ? "i32_" : "f32_", side, "x", side, "x",
                  kLanes / side * 128 / a->bits, "_", types);
    };
    opcodes.insert({{name(16), {multiply<16>, form}}, {name(32), {multiply<32>, form}}});
  }
}

}  // namespace twofour::emulator::amd
