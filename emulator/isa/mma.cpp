// mma and mma.sp.
#include "isa/families.hpp"
#include "isa/sparsity.hpp"

namespace twofour::emulator {
namespace {

constexpr MatrixForm kDenseForms[] = {
    {"f16", "m16n8k8", "f16 f32", 75, 65},
    {"f16", "m16n8k16", "f16 f32", 80, 70},
    {"bf16", "m16n8k8 m16n8k16", "f32", 80, 70},
    {"tf32", "m16n8k4 m16n8k8", "f32", 80, 70},
    {"f64", "m8n8k4", "f64", 80, 70},
    {"e4m3 e5m2", "m16n8k32", "f32", 89, 84},
    {"e4m3 e5m2", "m16n8k16 m16n8k32", "f16 f32", 89, 87},
    {"s8 u8", "m8n8k16", "s32", 75, 65},
    {"s8 u8", "m16n8k16 m16n8k32", "s32", 80, 70},
    {"s4 u4", "m8n8k32", "s32", 75, 65},
    {"s4 u4", "m16n8k32 m16n8k64", "s32", 80, 70},
    {"b1", "m8n8k128", "s32", 75, 70},
    {"b1", "m16n8k128 m16n8k256", "s32", 80, 70},
};

constexpr MatrixForm kSparseForms[] = {
    {"f16", "m16n8k16 m16n8k32", "f16 f32", 80, 71}, {"bf16", "m16n8k16 m16n8k32", "f32", 80, 71},
    {"tf32", "m16n8k8 m16n8k16", "f32", 80, 71},     {"e4m3 e5m2", "m16n8k64", "f32", 89, 84},
    {"s8 u8", "m16n8k32 m16n8k64", "s32", 80, 71},   {"s4 u4", "m16n8k64 m16n8k128", "s32", 80, 71},
};

Action multiply_accumulate(Decoder& decoder) {
  const std::string_view variant = decoder.optional("sp sp::ordered_metadata");
  const bool sparse = !variant.empty();
  const bool ordered = variant == "sp::ordered_metadata";
  if (ordered) decoder.require(80, 85);
  Product product(decoder, sparse ? std::span<const MatrixForm>(kSparseForms) : kDenseForms,
                  sparse);
  if (decoder.required("row col") != "row" || decoder.required("row col") != "col") {
    decoder.unsupported("expected .row.col");
  }
  product.read_operands(decoder, product.a.registers(), product.b.registers());
  if (!sparse) return [product](Warp& warp, LaneMask) { product.run(warp, {}); };

  decoder.instruction().counter = &Class::mma_sp;
  return [product, sparsity = Sparsity(decoder, 4, product.a, ordered)](Warp& warp, LaneMask) {
    product.run(warp, sparsity.dense_columns(warp));
  };
}

constexpr Opcode kOpcodes[] = {{"mma", multiply_accumulate, &Class::mma}};

}  // namespace

Family mma_family() { return kOpcodes; }

}  // namespace twofour::emulator
