// The arithmetic that each lane does by itself.
#include <algorithm>
#include <numeric>

#include "amd/opcodes.hpp"
#include "base/real.hpp"

namespace twofour::emulator::amd {
namespace {

using Op = const Instruction&;

// The sources start at operand `first`.
template <class Result, class Function, class... Sources>
PerLane<Result> apply(Wave& wave, Op op, unsigned first, Result (Function::*)(Sources...) const) {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    const std::tuple sources{wave.lanes<Sources>(op.operands.at((first + kIndex)))...};
    PerLane<Result> results;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      results[lane] = Function{}(std::get<kIndex>(sources)[lane]...);
    return results;
  }(std::index_sequence_for<Sources...>());
}

template <class Function>
Opcode lanewise(Function /*function*/) {
  return [](Wave& wave, Op op) {
    wave.set_lanes(op.operands[0], apply(wave, op, 1, &Function::operator()));
  };
}

// One bit for each lane. Those that are not active get 0.
template <class Predicate>
U64 ballot(const Wave& wave, const Predicate& predicate) {
  U64 mask = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) mask |= U64{predicate(lane)} << lane;
  return mask & wave.exec();
}

template <class T>
void compare(Wave& wave, Op op) {
  const PerLane<T> a = wave.lanes<T>(op.operands[1]);
  const PerLane<T> b = wave.lanes<T>(op.operands[2]);
  wave.set_scalar(op.operands[0],
                  ballot(wave, [&](unsigned lane) { return holds(op.variant, a[lane], b[lane]); }));
}

template <class T>
void add_comparisons(Opcodes& opcodes, std::string_view type) {
  const auto add = [&](const std::string& name, unsigned relation) {
    opcodes.emplace(text("v_cmp_", name, "_", type), Opcode(compare<T>, relation));
  };
  for (const auto& [name, relation] : kRelations) {
    add(text(name), relation);
    add(text("n", name), ~relation);
  }
  add("ne", ~kEqual);
  add("u", kUnordered);
  add("o", ~kUnordered);
}

// result, carries = a, b, and perhaps carries in.
template <class Function>
Opcode carrying(Function /*function*/) {
  return [](Wave& wave, Op op) {
    const PerLane<U32> a = wave.lanes<U32>(op.operands[2]);
    const PerLane<U32> b = wave.lanes<U32>(op.operands[3]);
    const Operand& given = op.operands[4];
    const U64 carries = given.kind == Operand::Kind::kOff ? 0 : wave.scalar<U64>(given);
    PerLane<U32> results;
    const U64 out = ballot(wave, [&](unsigned lane) {
      const U64 exact = Function{}(a[lane], b[lane], carries >> lane & 1U);
      results[lane] = static_cast<U32>(exact);
      return exact >> 32U != 0;
    });
    wave.set_lanes(op.operands[0], results);
    wave.set_scalar(op.operands[1], out);
  };
}

// result, carries = a * b + c, with c of 64 bits.
template <class Half, class Whole>
void multiply_wide(Wave& wave, Op op) {
  const PerLane<Half> a = wave.lanes<Half>(op.operands[2]);
  const PerLane<Half> b = wave.lanes<Half>(op.operands[3]);
  const PerLane<Whole> c = wave.lanes<Whole>(op.operands[4]);
  PerLane<U64> results;
  const U64 out = ballot(wave, [&](unsigned lane) {
    const __int128_t exact = __int128_t{a[lane]} * b[lane] + c[lane];
    results[lane] = static_cast<U64>(exact);
    return (exact >> 64U & 1) != 0;
  });
  wave.set_lanes(op.operands[0], results);
  wave.set_scalar(op.operands[1], out);
}

// As floats, because these operands may have signs and bars. No bit is changed otherwise.
void select(Wave& wave, Op op) {
  PerLane<float> results = wave.lanes<float>(op.operands[1]);
  const PerLane<float> chosen = wave.lanes<float>(op.operands[2]);
  for_each_lane(wave.scalar<U64>(op.operands[3]),
                [&](unsigned lane) { results[lane] = chosen[lane]; });
  wave.set_lanes(op.operands[0], results);
}

// Adds the bits of one half of a mask that belong to lower lanes.
void count_lower_lanes(Wave& wave, Op op) {
  const PerLane<U32> mask = wave.lanes<U32>(op.operands[1]);
  PerLane<U32> results = wave.lanes<U32>(op.operands[2]);
  for (unsigned lane = 0; lane < kLanes; ++lane)
    results[lane] += std::popcount(U64{mask[lane]} << op.variant & low_bits(lane));
  wave.set_lanes(op.operands[0], results);
}

// Each byte of `selectors` picks a byte of the two words, the sign of one of their halves, 0 or
// 255.
U32 permute_bytes(U32 high, U32 low, U32 selectors) {
  const U64 bytes = U64{high} << 32U | low;
  U32 result = 0;
  for (unsigned at = 0; at < 32; at += 8) {
    const U64 which = field(selectors, at, 8);
    const U64 sign = which < 12 ? field(bytes, 16 * (which - 8) + 15, 1) : U64{which > 12};
    result |= (which < 8 ? field(bytes, 8 * which, 8) : 255 * sign) << at;
  }
  return result;
}

template <class Integer>
Integer saturated(float x) {
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(x) ? 0
                       : static_cast<Integer>(std::clamp<double>(x, Limits::min(), Limits::max()));
}

U32 product24(U32 a, U32 b) { return (a & 0xFFFFFFU) * (b & 0xFFFFFFU); }
U32 signed_product24(U32 a, U32 b) { return signed_field(a, 0, 24) * signed_field(b, 0, 24); }

template <class T>
void add_extremes(Opcodes& opcodes, std::string_view type) {
  opcodes.insert({
      {text("v_min_", type), lanewise([](T a, T b) { return std::min(a, b); })},
      {text("v_max_", type), lanewise([](T a, T b) { return std::max(a, b); })},
  });
  if constexpr (sizeof(T) == 4) {
    opcodes.insert({
        {text("v_min3_", type), lanewise([](T a, T b, T c) { return std::min({a, b, c}); })},
        {text("v_max3_", type), lanewise([](T a, T b, T c) { return std::max({a, b, c}); })},
        {text("v_med3_", type),
         lanewise([](T a, T b, T c) { return std::clamp(c, std::min(a, b), std::max(a, b)); })},
    });
  }
  add_comparisons<T>(opcodes, type);
}

void add_integers(Opcodes& opcodes) {
  opcodes.insert({
      {"v_add_u32", lanewise([](U32 a, U32 b) { return a + b; })},
      {"v_sub_u32", lanewise([](U32 a, U32 b) { return a - b; })},
      {"v_subrev_u32", lanewise([](U32 a, U32 b) { return b - a; })},
      {"v_add3_u32", lanewise([](U32 a, U32 b, U32 c) { return a + b + c; })},
      {"v_add_u16", lanewise([](U16 a, U16 b) -> U16 { return a + b; })},
      {"v_sub_u16", lanewise([](U16 a, U16 b) -> U16 { return a - b; })},
      {"v_add_co_u32", carrying([](U64 a, U64 b, U64) { return a + b; })},
      {"v_sub_co_u32", carrying([](U64 a, U64 b, U64) { return a - b; })},
      {"v_subrev_co_u32", carrying([](U64 a, U64 b, U64) { return b - a; })},
      {"v_addc_co_u32", carrying([](U64 a, U64 b, U64 carry) { return a + b + carry; })},
      {"v_subb_co_u32", carrying([](U64 a, U64 b, U64 borrow) { return a - b - borrow; })},
      {"v_subbrev_co_u32", carrying([](U64 a, U64 b, U64 borrow) { return b - a - borrow; })},
      {"v_mul_lo_u32", lanewise([](U32 a, U32 b) { return a * b; })},
      {"v_mul_hi_u32", lanewise([](U32 a, U32 b) -> U32 { return U64{a} * b >> 32U; })},
      {"v_mul_u32_u24", lanewise([](U32 a, U32 b) { return product24(a, b); })},
      {"v_mul_i32_i24", lanewise([](U32 a, U32 b) { return signed_product24(a, b); })},
      {"v_mad_u32_u24", lanewise([](U32 a, U32 b, U32 c) { return product24(a, b) + c; })},
      {"v_mad_i32_i24", lanewise([](U32 a, U32 b, U32 c) { return signed_product24(a, b) + c; })},
      {"v_mad_u64_u32", multiply_wide<U32, U64>},
      {"v_mad_i64_i32", multiply_wide<I32, I64>},
      {"v_add_lshl_u32", lanewise([](U32 a, U32 b, U32 c) { return (a + b) << c % 32; })},
      {"v_lshl_add_u32", lanewise([](U32 a, U32 b, U32 c) { return (a << b % 32) + c; })},
      {"v_lshl_add_u64", lanewise([](U64 a, U32 b, U64 c) { return (a << b % 8) + c; })},
      {"v_xad_u32", lanewise([](U32 a, U32 b, U32 c) { return (a ^ b) + c; })},
  });
  add_extremes<I16>(opcodes, "i16");
  add_extremes<U16>(opcodes, "u16");
  add_extremes<I32>(opcodes, "i32");
  add_extremes<U32>(opcodes, "u32");
  add_comparisons<I64>(opcodes, "i64");
  add_comparisons<U64>(opcodes, "u64");
}

void add_bits(Opcodes& opcodes) {
  opcodes.insert({
      {"v_mov_b32", lanewise([](U32 a) { return a; })},
      {"v_mov_b64", lanewise([](U64 a) { return a; })},
      {"v_cndmask_b32", select},
      {"v_readfirstlane_b32",
       [](Wave& wave, Op op) {
         wave.set_scalar(op.operands[0],
                         wave.words(op.operands[1], 0).at(std::countr_zero(wave.exec()) % kLanes));
       }},
      {"v_not_b32", lanewise([](U32 a) { return ~a; })},
      {"v_and_b32", lanewise([](U32 a, U32 b) { return a & b; })},
      {"v_or_b32", lanewise([](U32 a, U32 b) { return a | b; })},
      {"v_xor_b32", lanewise([](U32 a, U32 b) { return a ^ b; })},
      {"v_or3_b32", lanewise([](U32 a, U32 b, U32 c) { return a | b | c; })},
      {"v_and_or_b32", lanewise([](U32 a, U32 b, U32 c) { return (a & b) | c; })},
      {"v_bfi_b32", lanewise([](U32 a, U32 b, U32 c) { return (a & b) | (~a & c); })},
      {"v_lshl_or_b32", lanewise([](U32 a, U32 b, U32 c) { return a << b % 32 | c; })},
      {"v_lshlrev_b16", lanewise([](U16 a, U16 b) -> U16 { return b << a % 16; })},
      {"v_lshlrev_b32", lanewise([](U32 a, U32 b) { return b << a % 32; })},
      {"v_lshlrev_b64", lanewise([](U32 a, U64 b) { return b << a % 64; })},
      {"v_lshrrev_b16", lanewise([](U16 a, U16 b) -> U16 { return b >> a % 16; })},
      {"v_lshrrev_b32", lanewise([](U32 a, U32 b) { return b >> a % 32; })},
      {"v_lshrrev_b64", lanewise([](U32 a, U64 b) { return b >> a % 64; })},
      {"v_ashrrev_i32", lanewise([](U32 a, I32 b) { return b >> a % 32; })},
      {"v_ashrrev_i64", lanewise([](U32 a, I64 b) { return b >> a % 64; })},
      {"v_alignbit_b32",
       lanewise([](U32 a, U32 b, U32 c) -> U32 { return (U64{a} << 32U | b) >> c % 32; })},
      {"v_bfe_u32", lanewise([](U32 a, U32 b, U32 c) -> U32 { return field(a, b % 32, c % 32); })},
      {"v_bfe_i32", lanewise([](U32 a, U32 b, U32 c) { return signed_field(a, b % 32, c % 32); })},
      {"v_bfrev_b32", lanewise([](U32 a) { return reversed(a); })},
      {"v_bcnt_u32_b32", lanewise([](U32 a, U32 b) { return std::popcount(a) + b; })},
      {"v_perm_b32", lanewise([](U32 a, U32 b, U32 c) { return permute_bytes(a, b, c); })},
      {"v_mbcnt_lo_u32_b32", {count_lower_lanes, 0}},
      {"v_mbcnt_hi_u32_b32", {count_lower_lanes, 32}},
  });
}

// The compiler's division is a fixed sequence, from v_div_scale to v_div_fixup, whose result is the
// rounded quotient. Here the first scales nothing, and the last divides.
void add_division(Opcodes& opcodes) {
  opcodes.insert({
      {"v_div_scale_f32",
       [](Wave& wave, Op op) {
         wave.set_lanes(op.operands[0], wave.lanes<float>(op.operands[2]));
         wave.set_scalar(op.operands[1], 0);
       }},
      {"v_div_fmas_f32", lanewise([](float a, float b, float c) { return std::fma(a, b, c); })},
      {"v_div_fixup_f32",
       lanewise([](float, float divisor, float dividend) { return dividend / divisor; })},
      {"v_rcp_f32", lanewise([](float a) { return 1 / a; })},
      {"v_rcp_iflag_f32", lanewise([](float a) { return 1 / a; })},
  });
}

void add_reals(Opcodes& opcodes) {
  const Opcode fused = lanewise([](float a, float b, float c) { return std::fma(a, b, c); });
  const auto accumulate = [](float c, float a, float b) { return std::fma(a, b, c); };
  opcodes.insert({
      {"v_add_f32", lanewise([](float a, float b) { return a + b; })},
      {"v_sub_f32", lanewise([](float a, float b) { return a - b; })},
      {"v_subrev_f32", lanewise([](float a, float b) { return b - a; })},
      {"v_mul_f32", lanewise([](float a, float b) { return a * b; })},
      {"v_fma_f32", fused},
      {"v_fmaak_f32", fused},
      {"v_fmamk_f32", fused},
      {"v_fmac_f32",
       [](Wave& wave, Op op) {
         wave.set_lanes(op.operands[0], apply(wave, op, 0, &decltype(accumulate)::operator()));
       }},
      {"v_trunc_f32", lanewise([](float a) { return std::trunc(a); })},
      {"v_rndne_f32", lanewise([](float a) { return std::nearbyint(a); })},
      {"v_add_f64", lanewise([](double a, double b) { return a + b; })},
      {"v_mul_f64", lanewise([](double a, double b) { return a * b; })},
      {"v_min_f64", lanewise([](double a, double b) { return std::fmin(a, b); })},
      {"v_max_f64", lanewise([](double a, double b) { return std::fmax(a, b); })},
      {"v_ldexp_f64", lanewise([](double a, I32 b) { return std::ldexp(a, b); })},
      {"v_cvt_f16_f32", lanewise([](float a) -> U16 { return encode(kF16, a); })},
      {"v_cvt_f32_f16", lanewise([](U16 a) { return static_cast<float>(decode(kF16, a)); })},
      {"v_cvt_f32_i32", lanewise([](I32 a) { return static_cast<float>(a); })},
      {"v_cvt_f32_u32", lanewise([](U32 a) { return static_cast<float>(a); })},
      {"v_cvt_f32_ubyte0", lanewise([](U32 a) { return static_cast<float>(a % 256); })},
      {"v_cvt_f64_u32", lanewise([](U32 a) { return static_cast<double>(a); })},
      {"v_cvt_i32_f32", lanewise([](float a) { return saturated<I32>(a); })},
      {"v_cvt_u32_f32", lanewise([](float a) { return saturated<U32>(a); })},
  });
  add_comparisons<float>(opcodes, "f32");
  add_comparisons<double>(opcodes, "f64");
}

}  // namespace

void add_vector(Opcodes& opcodes) {
  for (const auto add : {add_integers, add_bits, add_division, add_reals}) add(opcodes);
}

}  // namespace twofour::emulator::amd
