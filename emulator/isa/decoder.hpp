// One instruction's modifiers and operands, as its family reads them.
//
// A family takes the modifiers that it understands and asks for the operands that it needs.
// Whatever is left over is an error, so no spelling is ever accepted and then ignored.
// Modifiers are named without their dots, and lists of them are separated by spaces.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fault.hpp"
#include "isa/assembler.hpp"
#include "machine/kernel.hpp"

namespace twofour::emulator {

class Decoder {
 public:
  Decoder(Assembler& assembler, const ptx::Statement& statement, const ptx::Statement* next);

  Assembler& assembler() { return assembler_; }
  const ptx::Statement& statement() const { return statement_; }
  const ptx::Statement* next_statement() const { return next_; }
  std::string_view opcode() const { return opcode_; }

  // For the fields that a family sets beside its action.
  Instruction& instruction() { return instruction_; }
  Instruction finish(Action action);

  // Modifiers

  std::string_view optional(std::string_view choices);  // empty if none is there
  std::string_view required(std::string_view choices);
  bool flag(std::string_view choices) { return !optional(choices).empty(); }
  std::string_view starting_with(std::string_view prefix);  // required
  bool has(std::string_view choices) const;                 // without taking it
  bool has_real_type() const;
  std::size_t types_left() const;
  std::string_view type_name(std::string_view choices);  // of the first type that is left
  Type type(std::string_view choices) { return *find_type(type_name(choices)); }
  Space space(std::string_view choices);  // generic if none is there

  // The least target and PTX version that have this form: 80 and 71 for sm_80 and PTX 7.1.
  void require(unsigned target, unsigned version = 0);
  void require_specific(unsigned target);  // 90 for sm_90a

  // For .sync.aligned.
  void require_whole_warp();

  // Operands, by position

  std::size_t operand_count() const { return statement_.operands.size(); }
  const ptx::Operand& operand(std::size_t position);
  Source source(std::size_t position, const Type& type);
  Destination destination(std::size_t position, const Type& type);
  Address address(std::size_t position, Space space);
  Word literal(std::size_t position);

  // `count` operands in a row, from `first`.
  std::vector<Source> sources(std::size_t first, std::size_t count, const Type& type);

  // A vector in braces. One of a single element needs no braces.
  std::vector<Source> source_vector(std::size_t position, std::size_t count, const Type& type);
  std::vector<Destination> destination_vector(std::size_t position, std::size_t count,
                                              const Type& type);

  // `d` or `d|p`; a missing predicate is a sink.
  std::vector<Destination> destination_pair(std::size_t position, const Type& type);

  // Operands, by syntax

  Source source(const ptx::Operand& operand, const Type& type);
  Address variable_address(const ptx::Operand& operand, Space space);
  unsigned label(const ptx::Operand& operand);

  [[noreturn]] void malformed(const std::string& detail) const;
  [[noreturn]] void unsupported(const std::string& detail = "") const;

 private:
  Destination destination(const ptx::Operand& operand, const Type& type);
  std::vector<const ptx::Operand*> elements(std::size_t position, std::size_t count);
  unsigned register_index(const ptx::Operand& operand, const Symbol& symbol,
                          const Type& type) const;

  Assembler& assembler_;
  const ptx::Statement& statement_;
  const ptx::Statement* next_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;  // those not yet taken
  std::size_t operands_used_ = 0;
  Instruction instruction_;
};

}  // namespace twofour::emulator
