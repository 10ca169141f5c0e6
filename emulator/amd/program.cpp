#include "amd/program.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "amd/opcodes.hpp"

namespace twofour::emulator::amd {
namespace {

[[noreturn]] void refuse(std::string_view what, std::string_view word, std::string_view line) {
  throw Fault(FaultKind::kUnsupported, text("the ", what, " ", word, " in: ", line));
}

template <class Number, class... Base>
std::optional<Number> number_in(std::string_view word, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base...);
  return error == std::errc() && end == word.end() ? std::optional(number) : std::nullopt;
}

std::optional<I64> integer_in(std::string_view word) {
  if (word.starts_with("-0x")) return -number_in<I64>(word.substr(3), 16).value_or(0);
  return word.starts_with("0x") ? number_in<I64>(word.substr(2), 16) : number_in<I64>(word);
}

// v7, s[4:5] or vcc.
std::optional<Operand> register_in(std::string_view word) {
  using enum Operand::Kind;
  for (const auto& [name, first] :
       {std::pair<std::string, unsigned>("vcc", kVcc), {"exec", kExec}}) {
    if (word == name) return Operand{kScalar, first, 2};
    if (word == name + "_lo") return Operand{kScalar, first, 1};
    if (word == name + "_hi") return Operand{kScalar, first + 1, 1};
  }
  if (!word.starts_with('v') && !word.starts_with('s')) return {};
  const std::string_view range =
      word.ends_with(']') ? word.substr(2, word.size() - 3) : word.substr(1);
  const auto first = number_in<unsigned>(range.substr(0, range.find(':')));
  const auto last = number_in<unsigned>(range.substr(range.find(':') + 1));
  if (!first || !last || *last < *first) return {};
  return Operand{word.starts_with('v') ? kVector : kScalar, *first, *last - *first + 1};
}

std::optional<Operand> operand_in(std::string_view word) {
  using enum Operand::Kind;
  if (word == "off") return Operand{};
  if (const auto integer = integer_in(word))
    return Operand{.kind = kInteger, .integer = *integer, .is_literal = word.starts_with("0x")};
  if (const auto real = number_in<double>(word)) return Operand{.kind = kReal, .real = *real};

  const bool is_negated = word.starts_with('-');
  word.remove_prefix(is_negated ? 1 : 0);
  const bool is_absolute = word.size() > 2 && word.starts_with('|');
  std::optional<Operand> operand =
      register_in(is_absolute ? word.substr(1, word.size() - 2) : word);
  if (operand)
    std::tie(operand->is_negated, operand->is_absolute) = std::pair(is_negated, is_absolute);
  return operand;
}

// offset:16 or vmcnt(0). The rest say which caches to pass by, and the emulator has none.
bool take_field(std::string_view word, Instruction& instruction) {
  static constexpr std::pair<std::string_view, I32 Instruction::*> kFields[] = {
      {"offset:", &Instruction::offset},   {"offset0:", &Instruction::offset0},
      {"offset1:", &Instruction::offset1}, {"cbsz:", &Instruction::cbsz},
      {"abid:", &Instruction::abid},       {"vmcnt(", &Instruction::vmcnt},
      {"lgkmcnt(", &Instruction::lgkmcnt}};
  for (const auto& [name, field] : kFields) {
    if (!word.starts_with(name)) continue;
    word.remove_suffix(word.ends_with(')') ? 1 : 0);
    const auto value = integer_in(word.substr(name.size()));
    if (value) instruction.*field = static_cast<I32>(*value);
    return value.has_value();
  }
  return is_among(word, "sc0 sc1 nt") || word.starts_with("expcnt(");
}

Instruction parse_instruction(std::string_view line) {
  static const Opcodes opcodes = [] {
    Opcodes all;
    for (const auto add : {add_scalar, add_vector, add_memory, add_smfmac}) add(all);
    return all;
  }();

  Instruction instruction;
  instruction.text = line;
  std::string_view rest = line;
  std::string_view name = take_word(rest);
  name.remove_suffix(name.ends_with("_e32") || name.ends_with("_e64") ? 4 : 0);
  const auto found = opcodes.find(name);
  if (found == opcodes.end()) refuse("opcode", name, line);
  instruction.run = found->second.run;
  instruction.variant = found->second.variant;

  for (std::size_t count = 0; !rest.empty();) {
    std::string_view word = take_word(rest);
    word.remove_suffix(word.ends_with(',') ? 1 : 0);
    if (take_field(word, instruction)) continue;
    const auto operand = operand_in(word);
    if (!operand || count == instruction.operands.size()) refuse("operand", word, line);
    instruction.operands.at(count++) = *operand;
  }
  return instruction;
}

// A branch counts words from the instruction after it.
void resolve_branches(Program& program) {
  for (Instruction& branch : program) {
    if (!branch.text.starts_with("s_branch") && !branch.text.starts_with("s_cbranch")) continue;
    const U64 address = branch.address + 4 + 4 * I64{static_cast<I16>(branch.operands[0].integer)};
    const auto target = std::ranges::lower_bound(program, address, {}, &Instruction::address);
    if (target == program.end() || target->address != address)
      refuse("target", hex(address), branch.text);
    branch.target = target - program.begin();
  }
}

}  // namespace

// An instruction's line is:  <tab> text  // ADDRESS: encoding
Program parse_program(std::string_view listing, std::string_view omitted) {
  Program program;
  while (!listing.empty()) {
    const std::string_view line = listing.substr(0, listing.find('\n'));
    listing.remove_prefix(std::min(line.size() + 1, listing.size()));
    const std::size_t comment = line.find("// ");
    if (!line.starts_with('\t') || comment == std::string_view::npos) continue;
    const std::string_view words = line.substr(1, line.find_last_not_of(' ', comment - 1));
    const bool is_omitted = !omitted.empty() && words.starts_with(omitted);
    Instruction& instruction =
        program.emplace_back(parse_instruction(is_omitted ? "s_nop 0" : words));
    std::from_chars(line.begin() + comment + 3, line.end(), instruction.address, 16);
  }
  resolve_branches(program);
  return program;
}

}  // namespace twofour::emulator::amd
