// A PTX module as written. No name is resolved and no opcode is interpreted here.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/type.hpp"

namespace twofour::emulator::ptx {

struct Operand {
  enum class Kind {
    kName,     // %r1, !%p, table+8
    kInteger,  // -1
    kSingle,   // 0f3F800000
    kDouble,   // 0d3FF0000000000000, 1.5
    kAddress,  // [%rd1+16]
    kVector,   // {%r1, %r2}
    kList,     // (param0, param1)
    kPair,     // %r1|%p1
  };

  Kind kind = Kind::kInteger;
  bool negated = false;
  Word value = 0;  // a literal's bits, or the offset after a name
  std::string name;
  std::vector<Operand> items;

  bool is_literal() const {
    return kind == Kind::kInteger || kind == Kind::kSingle || kind == Kind::kDouble;
  }

  // A literal's bits where a value of `type` is expected.
  Word bits_as(const Type& type) const;
};

struct Variable {
  std::string name;
  unsigned line = 0;
  Space space = Space::kRegister;
  Type type;
  Word elements = 1;   // zero for an array of open size
  Word alignment = 1;  // in bytes
  Word family = 0;     // %r<8> declares the eight registers %r0 to %r7
  bool external = false;
  bool managed = false;
  std::vector<Operand> initializer;

  Word bytes() const { return elements * type.bytes(); }
};

// A place in the CUDA source, from `.loc`. Line zero is none.
struct Location {
  Word file = 0;
  Word line = 0;
};

struct Statement {
  enum class Kind { kInstruction, kLabel, kBranchTargets, kDeclaration, kScope };

  Kind kind = Kind::kInstruction;
  unsigned line = 0;
  std::string name;  // an opcode with its modifiers, or a label
  Operand guard;     // nameless if the instruction has none
  std::vector<Operand> operands;
  std::vector<Variable> variables;
  std::vector<Statement> body;
  Location innermost;
  Location outermost;  // the call that `innermost` was inlined at, in the function itself
};

struct Function {
  std::string name;
  unsigned line = 0;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<Statement> body;           // ends with the `ret` that the closing brace implies
  Word max_threads = 0;                  // zero if not stated
  std::array<Word, 3> required_block{};  // zeros if not stated
  std::array<Word, 3> required_cluster{};
};

struct Module {
  std::string origin;  // what messages call it
  std::string source;
  unsigned version = 0;      // 85 for PTX 8.5
  unsigned target = 0;       // 80 for sm_80
  bool is_specific = false;  // as for sm_90a, which no other GPU runs
  std::vector<Variable> variables;
  std::map<std::string, Function> functions;  // definitions only
  std::map<Word, std::string> files;

  // "line 12 of a.ptx (a.cu:7): ld.u32 %r1, [%rd1];"
  std::string describe(const Statement& statement) const;
  std::string describe(unsigned line) const;
};

// Throws a Fault that names the line.
Module parse(std::string source, std::string origin);

}  // namespace twofour::emulator::ptx
