// The instructions that a wave runs once: arithmetic, comparisons, branches and waits.
#include "amd/launch.hpp"
#include "amd/opcodes.hpp"

namespace twofour::emulator::amd {
namespace {

template <class Result, class Function, class... Sources>
Result apply(Wave& wave, const Instruction& instruction,
             Result (Function::*)(bool&, Sources...) const) {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return Function{}(wave.scc, wave.scalar<Sources>(instruction.operands[kIndex + 1])...);
  }(std::index_sequence_for<Sources...>());
}

// `Function` takes SCC, and then the sources.
template <class Function>
Opcode with_scc(Function /*function*/) {
  return [](Wave& wave, const Instruction& instruction) {
    wave.set_scalar(instruction.operands[0], apply(wave, instruction, &Function::operator()));
  };
}

// The same where SCC says whether the result is not zero.
template <class Function>
Opcode logical(Function /*function*/) {
  return [](Wave& wave, const Instruction& instruction) {
    const auto result = apply(wave, instruction, &Function::operator());
    wave.set_scalar(instruction.operands[0], result);
    wave.scc = result != 0;
  };
}

U32 with_overflow(bool& scc, I64 exact) {
  scc = exact != static_cast<I32>(exact);
  return static_cast<U32>(exact);
}

U32 with_carry(bool& scc, U64 exact) {
  scc = exact >> 32U != 0;
  return static_cast<U32>(exact);
}

I32 short_constant(const Instruction& instruction) {
  return static_cast<I16>(instruction.operands[1].integer);
}

// A saveexec form gives the old EXEC, and makes the result the new one.
template <class Function>
void add_bitwise(Opcodes& opcodes, std::string_view name, Function /*function*/) {
  opcodes.emplace(text("s_", name, "_b32"),
                  logical([](bool&, U32 a, U32 b) -> U32 { return Function{}(a, b); }));
  opcodes.emplace(text("s_", name, "_b64"),
                  logical([](bool&, U64 a, U64 b) { return Function{}(a, b); }));
  opcodes.emplace(
      text("s_", name, "_saveexec_b64"), [](Wave& wave, const Instruction& instruction) {
        const U64 result = Function{}(wave.scalar<U64>(instruction.operands[1]), wave.exec());
        wave.set_scalar(instruction.operands[0], wave.exec());
        wave.set_scalar({Operand::Kind::kScalar, kExec, 2}, result);
        wave.scc = result != 0;
      });
}

template <class T, class Short>
void add_comparisons(Opcodes& opcodes, std::string_view type) {
  const Handler compare = [](Wave& wave, const Instruction& instruction) {
    const auto& operands = instruction.operands;
    wave.scc = holds(instruction.variant, wave.scalar<T>(operands[0]), wave.scalar<T>(operands[1]));
  };
  const Handler compare_short = [](Wave& wave, const Instruction& instruction) {
    const auto& operands = instruction.operands;
    wave.scc =
        holds<T>(instruction.variant, wave.scalar<T>(operands[0]), wave.scalar<Short>(operands[1]));
  };
  for (const auto& [name, relation] : kRelations) {
    opcodes.emplace(text("s_cmp_", name, "_", type), Opcode(compare, relation));
    opcodes.emplace(text("s_cmpk_", name, "_", type), Opcode(compare_short, relation));
  }
}

template <class Condition>
Opcode branch(Condition /*condition*/) {
  return [](Wave& wave, const Instruction& instruction) {
    if (Condition{}(wave)) wave.next = instruction.target;
  };
}

void test_bit(Wave& wave, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  wave.scc = (wave.scalar<U32>(operands[0]) >> wave.scalar<U32>(operands[1]) % 32 & 1U) ==
             instruction.variant;
}

void wait_for_counts(Wave& wave, const Instruction& instruction) {
  if (instruction.vmcnt >= 0) wave.wait(kVectorMemory, instruction.vmcnt);
  if (instruction.lgkmcnt < 0) return;
  wave.wait(kLds, instruction.lgkmcnt);
  wave.wait(kScalarMemory, instruction.lgkmcnt);
}

void add_control(Opcodes& opcodes) {
  using Op = const Instruction&;
  opcodes.insert({
      {"s_nop", [](Wave&, Op) {}},
      {"s_waitcnt", wait_for_counts},
      {"s_barrier", [](Wave& wave, Op) { wave.state = Wave::State::kAtBarrier; }},
      {"s_endpgm", [](Wave& wave, Op) { wave.state = Wave::State::kEnded; }},
      {"s_getpc_b64",
       [](Wave& wave, Op op) {
         wave.set_scalar(op.operands[0], wave.block.launch.code + op.address + 4);
       }},
      {"s_branch", branch([](const Wave&) { return true; })},
      {"s_cbranch_scc0", branch([](const Wave& wave) { return !wave.scc; })},
      {"s_cbranch_scc1", branch([](const Wave& wave) { return wave.scc; })},
      {"s_cbranch_vccz", branch([](const Wave& wave) { return wave.pair(kVcc) == 0; })},
      {"s_cbranch_vccnz", branch([](const Wave& wave) { return wave.pair(kVcc) != 0; })},
      {"s_cbranch_execz", branch([](const Wave& wave) { return wave.exec() == 0; })},
      {"s_cbranch_execnz", branch([](const Wave& wave) { return wave.exec() != 0; })},
  });
}

}  // namespace

void add_scalar(Opcodes& opcodes) {
  using Op = const Instruction&;
  opcodes.insert({
      {"s_mov_b32", with_scc([](bool&, U32 a) { return a; })},
      {"s_mov_b64", with_scc([](bool&, U64 a) { return a; })},
      {"s_movk_i32", with_scc([](bool&, I16 a) { return I32{a}; })},
      {"s_brev_b32", with_scc([](bool&, U32 a) { return reversed(a); })},
      {"s_cselect_b32", with_scc([](bool& scc, U32 a, U32 b) { return scc ? a : b; })},
      {"s_cselect_b64", with_scc([](bool& scc, U64 a, U64 b) { return scc ? a : b; })},
      {"s_add_i32",
       with_scc([](bool& scc, I32 a, I32 b) { return with_overflow(scc, I64{a} + b); })},
      {"s_sub_i32",
       with_scc([](bool& scc, I32 a, I32 b) { return with_overflow(scc, I64{a} - b); })},
      {"s_add_u32", with_scc([](bool& scc, U32 a, U32 b) { return with_carry(scc, U64{a} + b); })},
      {"s_sub_u32", with_scc([](bool& scc, U32 a, U32 b) { return with_carry(scc, U64{a} - b); })},
      {"s_addc_u32",
       with_scc([](bool& scc, U32 a, U32 b) { return with_carry(scc, U64{a} + b + scc); })},
      {"s_subb_u32",
       with_scc([](bool& scc, U32 a, U32 b) { return with_carry(scc, U64{a} - b - scc); })},
      {"s_mul_i32", with_scc([](bool&, U32 a, U32 b) { return a * b; })},
      {"s_mul_hi_u32", with_scc([](bool&, U32 a, U32 b) { return U64{a} * b >> 32U; })},
      {"s_mul_hi_i32", with_scc([](bool&, I32 a, I32 b) { return I64{a} * b >> 32U; })},
      {"s_min_i32", with_scc([](bool& scc, I32 a, I32 b) { return scc = a < b, std::min(a, b); })},
      {"s_min_u32", with_scc([](bool& scc, U32 a, U32 b) { return scc = a < b, std::min(a, b); })},
      {"s_max_i32", with_scc([](bool& scc, I32 a, I32 b) { return scc = a > b, std::max(a, b); })},
      {"s_max_u32", with_scc([](bool& scc, U32 a, U32 b) { return scc = a > b, std::max(a, b); })},
      {"s_abs_i32", logical([](bool&, I32 a) { return std::abs(I64{a}); })},
      {"s_not_b32", logical([](bool&, U32 a) { return ~a; })},
      {"s_not_b64", logical([](bool&, U64 a) { return ~a; })},
      {"s_sext_i32_i16", with_scc([](bool&, I16 a) { return I32{a}; })},
      {"s_bcnt1_i32_b64", logical([](bool&, U64 a) { return std::popcount(a); })},
      {"s_lshl_b32", logical([](bool&, U32 a, U32 b) { return a << b % 32; })},
      {"s_lshl_b64", logical([](bool&, U64 a, U32 b) { return a << b % 64; })},
      {"s_lshr_b32", logical([](bool&, U32 a, U32 b) { return a >> b % 32; })},
      {"s_lshr_b64", logical([](bool&, U64 a, U32 b) { return a >> b % 64; })},
      {"s_ashr_i32", logical([](bool&, I32 a, U32 b) { return a >> b % 32; })},
      {"s_ashr_i64", logical([](bool&, I64 a, U32 b) { return a >> b % 64; })},
      {"s_bfe_u32", logical([](bool&, U32 a, U32 b) { return field(a, b % 32, b >> 16U & 127U); })},
      {"s_bfe_i32",
       logical([](bool&, U32 a, U32 b) { return signed_field(a, b % 32, b >> 16U & 127U); })},
      {"s_bitcmp0_b32", {test_bit, 0}},
      {"s_bitcmp1_b32", {test_bit, 1}},
      {"s_addk_i32",
       [](Wave& wave, Op op) {
         const I64 sum = I64{wave.scalar<I32>(op.operands[0])} + short_constant(op);
         wave.set_scalar(op.operands[0], with_overflow(wave.scc, sum));
       }},
      {"s_mulk_i32",
       [](Wave& wave, Op op) {
         wave.set_scalar(op.operands[0],
                         I64{wave.scalar<I32>(op.operands[0])} * short_constant(op));
       }},
  });
  add_bitwise(opcodes, "and", [](U64 a, U64 b) { return a & b; });
  add_bitwise(opcodes, "or", [](U64 a, U64 b) { return a | b; });
  add_bitwise(opcodes, "xor", [](U64 a, U64 b) { return a ^ b; });
  add_bitwise(opcodes, "andn2", [](U64 a, U64 b) { return a & ~b; });
  add_bitwise(opcodes, "orn2", [](U64 a, U64 b) { return a | ~b; });
  add_comparisons<I32, I16>(opcodes, "i32");
  add_comparisons<U32, U16>(opcodes, "u32");
  add_comparisons<U64, U16>(opcodes, "u64");
  add_control(opcodes);
}

}  // namespace twofour::emulator::amd
