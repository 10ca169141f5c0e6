// A kernel's syntax to its instructions: resolves names, lays out memory and inlines calls.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/fault.hpp"
#include "isa/program.hpp"

namespace twofour::emulator {

struct Symbol {
  enum class Kind { kRegister, kVariable, kLabel };

  Kind kind = Kind::kVariable;
  Space space = Space::kGeneric;
  Type type = {};
  Word value = 0;  // a register's index, a variable's address or a label's number
  const std::vector<ptx::Operand>* targets = nullptr;  // if the label names a table of labels
};

class Assembler {
 public:
  // Dynamic shared memory lies behind the static, whose size is known only after a first pass.
  Assembler(const Program& program, const ptx::Function& function, Word static_shared_bytes = 0);

  Kernel assemble();

  // What follows serves the decoder of each instruction.

  const ptx::Module& module() const { return program_.module(); }
  Kernel& kernel() { return kernel_; }
  Symbol find(const std::string& name);

  // Registers that the text does not name, such as the carry flag.
  unsigned hidden_register(const std::string& purpose);

  // Inside an inlined call, `ret` jumps to a label.
  bool in_call() const { return frames_.size() > 1; }
  unsigned return_label() const { return frames_.back().return_label; }

  [[noreturn]] void fail(FaultKind kind, const std::string& detail) const;

 private:
  struct Scope {
    std::map<std::string, Symbol> symbols;
    std::map<std::string, const ptx::Variable*> register_families;
  };

  struct Frame {
    const ptx::Function* function;
    unsigned return_label;
    std::deque<Scope> scopes;
  };

  void add_scope(const std::vector<ptx::Statement>& body);
  void add_instruction(const ptx::Statement& statement, const ptx::Statement* next);
  bool inline_call(const ptx::Statement& statement);
  void bind_arguments(const std::vector<ptx::Variable>& formal, const ptx::Operand* actual,
                      Scope& scope);
  void declare(const ptx::Variable& variable);
  void define(const std::string& name, const Symbol& symbol);
  Symbol new_register(const Type& type);
  Symbol place_in_shared(const ptx::Variable& variable);
  unsigned new_label();

  const Program& program_;
  Kernel kernel_;
  std::deque<Frame> frames_;
  std::vector<unsigned> labels_;  // the instruction that each stands before
  std::map<const ptx::Variable*, Word> shared_addresses_;
  std::map<std::string, unsigned> hidden_registers_;
  Word static_shared_bytes_;
  Word local_top_ = 0;
  Word statements_ = 0;
  ptx::Statement entry_;  // stands for the kernel's head in messages
  const ptx::Statement* current_ = &entry_;
};

}  // namespace twofour::emulator
