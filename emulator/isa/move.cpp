// mov, and the conversions between address spaces.
#include "isa/families.hpp"
#include "isa/lanewise.hpp"
#include "machine/addresses.hpp"

namespace twofour::emulator {
namespace {

// Either side may be a vector of two or four pieces, lowest first.
Action move(Decoder& decoder) {
  const Type type = decoder.type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  const auto pieces_of = [&](std::size_t position) -> unsigned {
    const ptx::Operand& operand = decoder.operand(position);
    if (operand.kind != ptx::Operand::Kind::kVector) return 1;
    const std::size_t count = operand.items.size();
    if (!std::has_single_bit(count) || count > 4 || count > type.bytes()) {
      decoder.malformed("expected a vector of 2 or 4 pieces of at least a byte");
    }
    return count;
  };
  const auto piece = [&](unsigned count) {
    return count == 1 ? type : Type{Type::Kind::kBits, type.bits / count};
  };
  const unsigned outputs = pieces_of(0);
  const unsigned inputs = pieces_of(1);
  const std::vector<Destination> to = decoder.destination_vector(0, outputs, piece(outputs));
  std::vector<Source> from = decoder.source_vector(1, inputs, piece(inputs));
  Instruction& instruction = decoder.instruction();
  instruction.is_copy =
      inputs + outputs == 2 && instruction.reads.size() == 1 && instruction.writes.size() == 1;
  if (inputs == 1) return lanewise(to, from, [](Word a) { return a; }, kMovesFirst);
  from.resize(4);
  const auto join = [bits = piece(inputs).bits](Word a, Word b, Word c, Word d) {
    return (((((d << bits) | c) << bits) | b) << bits) | a;
  };
  return lanewise(to, from, join, kMovesAll);
}

Space required_space(Decoder& decoder) {
  const Space space = decoder.space("global shared local const param");
  if (space == Space::kGeneric) decoder.unsupported("expected a state space");
  return space;
}

Action convert_address(Decoder& decoder) {
  const Word window = window_of(required_space(decoder));
  const Word shift = decoder.flag("to") ? -window : window;
  return lanewise(decoder, decoder.type("u64"), 1, [=](Word address) { return address + shift; });
}

Action is_in_space(Decoder& decoder) {
  const Space space = required_space(decoder);
  if (space == Space::kConstant) decoder.unsupported();
  return lanewise({decoder.destination(0, kPredicate)}, {decoder.source(1, kU64)},
                  [=](Word address) { return space_of(address) == space; });
}

constexpr Opcode kOpcodes[] = {
    {"mov", move, &Class::move},
    {"cvta", convert_address, &Class::move},
    {"isspacep", is_in_space, &Class::integer},
};

}  // namespace

Family move_family() { return kOpcodes; }

}  // namespace twofour::emulator
