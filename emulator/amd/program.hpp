// A kernel's instructions, read from llvm-objdump's listing of them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace twofour::emulator::amd {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using I16 = std::int16_t;
using I32 = std::int32_t;
using I64 = std::int64_t;

// These lie among the scalar registers, as pairs.
inline constexpr unsigned kVcc = 106;
inline constexpr unsigned kExec = 126;

struct Operand {
  enum class Kind { kOff, kScalar, kVector, kInteger, kReal };

  Kind kind = Kind::kOff;
  unsigned first = 0;  // register
  unsigned count = 0;
  I64 integer = 0;
  double real = 0;
  bool is_literal = false;  // 32 bits that follow the instruction, not an inline constant
  bool is_absolute = false;
  bool is_negated = false;
};

class Wave;
struct Instruction;
using Handler = void (*)(Wave&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  std::array<Operand, 5> operands;
  // The named fields. Those that are absent are 0, except that a wait is then for nothing.
  I32 offset = 0;
  I32 offset0 = 0;
  I32 offset1 = 0;
  I32 cbsz = 0;
  I32 abid = 0;
  I32 vmcnt = -1;
  I32 lgkmcnt = -1;
  unsigned variant = 0;    // which of the opcodes that share its handler
  std::size_t target = 0;  // of a branch, as an index
  U64 address = 0;
  std::string text;
};

using Program = std::vector<Instruction>;

// Throws a Fault at an opcode, operand or field that the emulator does not know, whether or not it
// would be run. Instructions that start with `omitted` do nothing.
Program parse_program(std::string_view listing, std::string_view omitted = {});

}  // namespace twofour::emulator::amd
