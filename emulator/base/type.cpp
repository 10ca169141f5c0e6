#include "base/type.hpp"

namespace twofour::emulator {
namespace {

using enum Type::Kind;

struct NamedType {
  std::string_view name;
  Type type;
};

constexpr NamedType kTypes[] = {
    {"pred", kPredicate},
    {"b1", {kUnsigned, 1}},
    {"b8", {kBits, 8}},
    {"b16", {kBits, 16}},
    {"b32", {kBits, 32}},
    {"b64", {kBits, 64}},
    {"u4", {kUnsigned, 4}},
    {"u8", {kUnsigned, 8}},
    {"u16", {kUnsigned, 16}},
    {"u32", kU32},
    {"u64", kU64},
    {"s4", {kSigned, 4}},
    {"s8", {kSigned, 8}},
    {"s16", {kSigned, 16}},
    {"s32", kS32},
    {"s64", kS64},
    {"e4m3", {kReal, 8, &kE4m3}},
    {"e5m2", {kReal, 8, &kE5m2}},
    {"e4m3x2", {kReal, 16, &kE4m3}},
    {"e5m2x2", {kReal, 16, &kE5m2}},
    {"f16", {kReal, 16, &kF16}},
    {"bf16", {kReal, 16, &kBf16}},
    {"f16x2", {kReal, 32, &kF16}},
    {"bf16x2", {kReal, 32, &kBf16}},
    {"tf32", {kReal, 32, &kTf32}},
    {"f32", {kReal, 32, &kF32}},
    {"f64", {kReal, 64, &kF64}},
};

}  // namespace

const Type* find_type(std::string_view name) {
  for (const NamedType& entry : kTypes) {
    if (entry.name == name) return &entry.type;
  }
  return nullptr;
}

Space find_space(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "const") return Space::kConstant;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParameter;
  if (name == "reg") return Space::kRegister;
  return Space::kGeneric;
}

}  // namespace twofour::emulator
