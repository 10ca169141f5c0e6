#include "isa/decoder.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "isa/special_registers.hpp"

namespace twofour::emulator {

using OperandKind = ptx::Operand::Kind;

Decoder::Decoder(Assembler& assembler, const ptx::Statement& statement, const ptx::Statement* next)
    : assembler_(assembler), statement_(statement), next_(next) {
  std::string_view rest = statement.name;
  opcode_ = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(opcode_.size()); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(1 + modifiers_.back().size());
  }
  instruction_.statement = &statement;
  if (!statement.guard.name.empty()) instruction_.guard = source(statement.guard, kPredicate);
}

Instruction Decoder::finish(Action action) {
  if (!modifiers_.empty()) unsupported(text(".", modifiers_.front(), " is not understood here"));
  if (operands_used_ < operand_count()) malformed("too many operands");
  instruction_.run = std::move(action);
  if (!statement_.guard.name.empty()) instruction_.falls_through = true;
  return std::move(instruction_);
}

std::string_view Decoder::optional(std::string_view choices) {
  const auto found = std::ranges::find_if(
      modifiers_, [&](std::string_view modifier) { return is_among(modifier, choices); });
  if (found == modifiers_.end()) return {};
  const std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

std::string_view Decoder::required(std::string_view choices) {
  const std::string_view modifier = optional(choices);
  if (modifier.empty()) unsupported(text("expected one of: ", choices));
  return modifier;
}

std::string_view Decoder::starting_with(std::string_view prefix) {
  const auto found = std::ranges::find_if(
      modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
  if (found == modifiers_.end()) unsupported(text("expected .", prefix, "..."));
  return optional(*found);
}

bool Decoder::has(std::string_view choices) const {
  return std::ranges::any_of(
      modifiers_, [&](std::string_view modifier) { return is_among(modifier, choices); });
}

bool Decoder::has_real_type() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    const Type* type = find_type(modifier);
    return type && type->is_real();
  });
}

std::size_t Decoder::types_left() const { return std::ranges::count_if(modifiers_, find_type); }

std::string_view Decoder::type_name(std::string_view choices) {
  const auto first = std::ranges::find_if(modifiers_, find_type);
  if (first == modifiers_.end() || !is_among(*first, choices)) {
    unsupported(text("expected one of the types: ", choices));
  }
  return optional(*first);
}

Space Decoder::space(std::string_view choices) {
  for (const std::string_view modifier : modifiers_) {
    const Space space = find_space(modifier);
    if (space != Space::kGeneric && is_among(modifier.substr(0, modifier.find(':')), choices)) {
      optional(modifier);
      return space;
    }
  }
  return Space::kGeneric;
}

void Decoder::require(unsigned target, unsigned version) {
  const ptx::Module& module = assembler_.module();
  if (module.target < target) {
    assembler_.fail(FaultKind::kTooNew, text(statement_.name, " needs sm_", target,
                                             ", and the module is for sm_", module.target));
  }
  if (module.version < version) {
    assembler_.fail(FaultKind::kTooNew,
                    text(statement_.name, " needs PTX ", version / 10, ".", version % 10,
                         ", and the module is ", module.version / 10, ".", module.version % 10));
  }
}

void Decoder::require_specific(unsigned target) {
  const ptx::Module& module = assembler_.module();
  if (module.target == target && module.is_specific) return;
  assembler_.fail(FaultKind::kTooNew,
                  text(statement_.name, " needs sm_", target, "a, and the module is for sm_",
                       module.target, module.is_specific ? "a" : ""));
}

void Decoder::require_whole_warp() {
  required("sync");
  required("aligned");
  instruction_.convergence = Convergence::kWholeWarp;
}

Word Decoder::literal(std::size_t position) {
  if (operand(position).kind != OperandKind::kInteger) malformed("expected a number");
  return operand(position).value;
}

const ptx::Operand& Decoder::operand(std::size_t position) {
  if (position >= operand_count()) malformed("too few operands");
  operands_used_ = std::max(operands_used_, position + 1);
  return statement_.operands[position];
}

Source Decoder::source(std::size_t position, const Type& type) {
  return source(*elements(position, 1).front(), type);
}

Source Decoder::source(const ptx::Operand& operand, const Type& type) {
  if (operand.is_literal()) return {type, operand.bits_as(type)};
  if (operand.kind != OperandKind::kName) malformed("expected a register or a number");
  if (operand.negated && type != kPredicate) malformed("only a predicate can be negated");
  if (const SpecialRegister special = find_special_register(operand.name)) {
    if (operand.value != 0 || operand.negated) malformed("a special register stands alone");
    return {.type = type, .special = special};
  }
  const Symbol symbol = assembler_.find(operand.name);
  if (symbol.kind == Symbol::Kind::kVariable) {
    if (type.bits < (symbol.value > low_bits(32) ? 64 : 32)) malformed("too narrow for an address");
    return {type, symbol.value + operand.value};
  }
  return {type, operand.negated ? 1U : 0U,
          instruction_.reads.emplace_back(register_index(operand, symbol, type))};
}

Destination Decoder::destination(std::size_t position, const Type& type) {
  return destination(*elements(position, 1).front(), type);
}

Destination Decoder::destination(const ptx::Operand& operand, const Type& type) {
  if (operand.kind != OperandKind::kName || operand.negated) malformed("expected a register");
  if (operand.name == "_") return {type};
  return {type, instruction_.writes.emplace_back(
                    register_index(operand, assembler_.find(operand.name), type))};
}

unsigned Decoder::register_index(const ptx::Operand& operand, const Symbol& symbol,
                                 const Type& type) const {
  if (symbol.kind != Symbol::Kind::kRegister) malformed(operand.name + " is not a register");
  if (operand.value != 0) malformed("a register takes an offset only in an address");
  if (symbol.type.bits < type.bits || (symbol.type == kPredicate) != (type == kPredicate)) {
    malformed(operand.name + " has the wrong type for this operand");
  }
  return static_cast<unsigned>(symbol.value);
}

Address Decoder::address(std::size_t position, Space space) {
  const ptx::Operand& brackets = operand(position);
  if (brackets.kind != OperandKind::kAddress || brackets.items.size() != 1) {
    malformed("expected an address in brackets");
  }
  return variable_address(brackets.items.front(), space);
}

Address Decoder::variable_address(const ptx::Operand& operand, Space space) {
  if (operand.kind == OperandKind::kInteger) return {space, {kU64}, operand.value};
  if (operand.kind != OperandKind::kName || operand.negated) malformed("expected an address");
  const Symbol symbol = assembler_.find(operand.name);
  if (symbol.kind == Symbol::Kind::kLabel) malformed("a label is not an address");
  // Only the kernel's own parameters are in the parameter space; those of calls are local.
  if (symbol.kind == Symbol::Kind::kRegister) {
    if (symbol.type.bits < 32) malformed("too narrow for an address");
    if (space == Space::kParameter && assembler_.in_call()) space = Space::kLocal;
    const Type type{Type::Kind::kUnsigned, symbol.type.bits};
    return {space, {type, 0, static_cast<unsigned>(symbol.value)}, operand.value};
  }
  const bool of_call = space == Space::kParameter && symbol.space == Space::kLocal;
  if (space != Space::kGeneric && space != symbol.space && !of_call) {
    malformed(operand.name + " is in another state space");
  }
  return {symbol.space, {kU64, symbol.value}, operand.value};
}

unsigned Decoder::label(const ptx::Operand& operand) {
  if (operand.kind != OperandKind::kName) malformed("expected a label");
  const Symbol symbol = assembler_.find(operand.name);
  if (symbol.kind != Symbol::Kind::kLabel || symbol.targets) malformed("expected a label");
  return static_cast<unsigned>(symbol.value);
}

std::vector<const ptx::Operand*> Decoder::elements(std::size_t position, std::size_t count) {
  const ptx::Operand& whole = operand(position);
  std::vector<const ptx::Operand*> parts;
  if (whole.kind != OperandKind::kVector) {
    parts.push_back(&whole);
  } else {
    for (const ptx::Operand& item : whole.items) parts.push_back(&item);
  }
  if (parts.size() != count) {
    malformed(
        text("operand ", position + 1, " must have ", count, " elements, not ", parts.size()));
  }
  return parts;
}

std::vector<Source> Decoder::sources(std::size_t first, std::size_t count, const Type& type) {
  std::vector<Source> result(count);
  for (std::size_t i = 0; i < count; ++i) result[i] = source(first + i, type);
  return result;
}

std::vector<Source> Decoder::source_vector(std::size_t position, std::size_t count,
                                           const Type& type) {
  std::vector<Source> result;
  for (const ptx::Operand* part : elements(position, count)) result.push_back(source(*part, type));
  return result;
}

std::vector<Destination> Decoder::destination_vector(std::size_t position, std::size_t count,
                                                     const Type& type) {
  std::vector<Destination> result;
  for (const ptx::Operand* part : elements(position, count)) {
    result.push_back(destination(*part, type));
  }
  return result;
}

std::vector<Destination> Decoder::destination_pair(std::size_t position, const Type& type) {
  const ptx::Operand& whole = operand(position);
  if (whole.kind != OperandKind::kPair) return {destination(position, type), {kPredicate}};
  return {destination(whole.items[0], type), destination(whole.items[1], kPredicate)};
}

void Decoder::malformed(const std::string& detail) const {
  assembler_.fail(FaultKind::kMalformed, detail);
}

void Decoder::unsupported(const std::string& detail) const {
  assembler_.fail(FaultKind::kUnsupported, text(statement_.name, " is not emulated",
                                                detail.empty() ? "" : " (" + detail + ")"));
}

}  // namespace twofour::emulator
