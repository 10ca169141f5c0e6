#include "isa/assembler.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "isa/decoder.hpp"
#include "isa/families.hpp"

namespace twofour::emulator {
namespace {

using StatementKind = ptx::Statement::Kind;

// The emulator's own limits.
constexpr Word kMostStatements = 2'000'000;
constexpr unsigned kMostRegisters = 250'000;
constexpr std::size_t kDeepestCall = 64;

// The device's.
constexpr Word kMostParameterBytes = 32'764;
constexpr Word kMostStaticSharedBytes = Word{48} << 10U;
constexpr Word kDynamicSharedAlignment = 1024;  // the most that any instruction asks for
constexpr Word kMostLocalBytes = Word{512} << 10U;

// Appends `variable` to a space that holds `size` bytes so far, and gives its offset.
Word append_to(Word& size, const ptx::Variable& variable) {
  const Word offset = round_up(size, variable.alignment);
  size = offset + variable.bytes();
  return offset;
}

}  // namespace

Assembler::Assembler(const Program& program, const ptx::Function& function,
                     Word static_shared_bytes)
    : program_(program), static_shared_bytes_(static_shared_bytes) {
  kernel_.module = &program.module();
  kernel_.function = &function;
  entry_.line = function.line;
}

Kernel Assembler::assemble() {
  frames_.push_back({kernel_.function, 0, std::deque<Scope>(1)});
  for (const ptx::Variable& parameter : kernel_.function->parameters) {
    if (parameter.space != Space::kParameter) fail(FaultKind::kMalformed, "expected '.param'");
    const Word offset = append_to(kernel_.parameter_bytes, parameter);
    if (kernel_.parameter_bytes > kMostParameterBytes) {
      fail(FaultKind::kMalformed, text("parameters hold at most ", kMostParameterBytes, " bytes"));
    }
    kernel_.parameters.push_back({parameter.name, offset, parameter.bytes()});
    define(parameter.name, {.space = Space::kParameter, .value = offset});
  }
  add_scope(kernel_.function->body);
  for (Instruction& instruction : kernel_.code) {
    for (unsigned& target : instruction.targets) target = labels_[target];
  }
  if (shared_addresses_.size() > kernel_.shared_variables.size() &&
      kernel_.shared_bytes != static_shared_bytes_) {
    return Assembler(program_, *kernel_.function, kernel_.shared_bytes).assemble();
  }
  rank_for_reconvergence(kernel_.code);
  return std::move(kernel_);
}

void Assembler::add_scope(const std::vector<ptx::Statement>& body) {
  frames_.back().scopes.emplace_back();
  const Word outer_local_top = local_top_;
  for (const ptx::Statement& statement : body) {  // labels first: branches go forward too
    current_ = &statement;
    if (statement.kind == StatementKind::kLabel) {
      define(statement.name, {.kind = Symbol::Kind::kLabel, .value = new_label()});
    } else if (statement.kind == StatementKind::kBranchTargets) {
      define(statement.name, {.kind = Symbol::Kind::kLabel, .targets = &statement.operands});
    }
  }
  for (const ptx::Statement& statement : body) {
    current_ = &statement;
    if (++statements_ > kMostStatements) {
      fail(FaultKind::kUnsupported,
           text("a kernel has at most ", kMostStatements, " statements, with its calls inlined"));
    }
    if (statement.kind == StatementKind::kLabel) {
      labels_[find(statement.name).value] = static_cast<unsigned>(kernel_.code.size());
    } else if (statement.kind == StatementKind::kScope) {
      add_scope(statement.body);
    } else if (statement.kind == StatementKind::kDeclaration) {
      for (const ptx::Variable& variable : statement.variables) declare(variable);
    } else if (statement.kind == StatementKind::kInstruction && !inline_call(statement)) {
      add_instruction(statement, &statement == &body.back() ? nullptr : &statement + 1);
    }
  }
  local_top_ = outer_local_top;
  frames_.back().scopes.pop_back();
}

void Assembler::add_instruction(const ptx::Statement& statement, const ptx::Statement* next) {
  Decoder decoder(*this, statement, next);
  kernel_.code.push_back(decode_instruction(decoder));
}

// Each call gets its own copy of the callee, whose parameters are the caller's `.param`
// variables. Lanes that diverge across calls then need no stack.
bool Assembler::inline_call(const ptx::Statement& statement) {
  if (!is_among(statement.name, "call call.uni")) return false;
  const Call call = parse_call(statement);
  const auto found = module().functions.find(call.callee);
  if (found == module().functions.end()) return false;
  const ptx::Function& callee = found->second;
  if (callee.is_kernel) fail(FaultKind::kMalformed, "a kernel cannot be called");
  if (std::ranges::count(frames_, &callee, &Frame::function) != 0) {
    fail(FaultKind::kUnsupported, "recursion is not emulated");
  }
  if (frames_.size() > kDeepestCall) {
    fail(FaultKind::kUnsupported, text("calls nest at most ", kDeepestCall, " deep"));
  }

  Frame frame{&callee, new_label(), std::deque<Scope>(1)};
  bind_arguments(callee.results, call.results, frame.scopes.front());
  bind_arguments(callee.parameters, call.arguments, frame.scopes.front());
  if (!statement.guard.name.empty()) {
    Decoder decoder(*this, statement, nullptr);
    kernel_.code.push_back(skip_unless_guard_holds(decoder, frame.return_label));
  }
  frames_.push_back(std::move(frame));
  add_scope(callee.body);
  labels_[return_label()] = static_cast<unsigned>(kernel_.code.size());
  frames_.pop_back();
  return true;
}

void Assembler::bind_arguments(const std::vector<ptx::Variable>& formal, const ptx::Operand* actual,
                               Scope& scope) {
  if (formal.size() != (actual ? actual->items.size() : 0)) {
    fail(FaultKind::kMalformed, "the call does not match the function's parameters");
  }
  for (std::size_t i = 0; i < formal.size(); ++i) {
    const ptx::Operand& argument = actual->items[i];
    if (formal[i].space != Space::kParameter || argument.name.empty() ||
        find(argument.name).space != Space::kLocal) {
      fail(FaultKind::kUnsupported, "a call must pass .param variables");
    }
    scope.symbols[formal[i].name] = find(argument.name);
  }
}

void Assembler::declare(const ptx::Variable& variable) {
  if (variable.family != 0) {
    frames_.back().scopes.back().register_families[variable.name] = &variable;
  } else if (variable.space == Space::kRegister) {
    define(variable.name, new_register(variable.type));
  } else if (variable.space == Space::kShared) {
    define(variable.name, place_in_shared(variable));
  } else {  // the `.param` variables of a call are private to the thread too
    define(variable.name, {.space = Space::kLocal, .value = append_to(local_top_, variable)});
    kernel_.local_bytes = std::max(kernel_.local_bytes, local_top_);
    if (local_top_ > kMostLocalBytes) fail(FaultKind::kMalformed, "local memory exceeds 512 KiB");
  }
}

void Assembler::define(const std::string& name, const Symbol& symbol) {
  if (!frames_.back().scopes.back().symbols.emplace(name, symbol).second) {
    fail(FaultKind::kMalformed, name + " is defined twice");
  }
}

Symbol Assembler::new_register(const Type& type) {
  if (kernel_.registers == kMostRegisters) {
    fail(FaultKind::kUnsupported, text("a kernel uses at most ", kMostRegisters, " registers"));
  }
  return {Symbol::Kind::kRegister, Space::kRegister, type, kernel_.registers++};
}

unsigned Assembler::hidden_register(const std::string& purpose) {
  const auto [entry, is_new] = hidden_registers_.try_emplace(purpose);
  if (is_new) entry->second = static_cast<unsigned>(new_register(kU64).value);
  return entry->second;
}

Symbol Assembler::place_in_shared(const ptx::Variable& variable) {
  const auto [entry, is_new] = shared_addresses_.try_emplace(&variable);
  if (variable.external) {
    kernel_.dynamic_offset = round_up(static_shared_bytes_, kDynamicSharedAlignment);
    return {.space = Space::kShared, .value = kDynamicSharedAddress + kernel_.dynamic_offset};
  }
  if (is_new) {
    const Word offset = append_to(kernel_.shared_bytes, variable);
    if (kernel_.shared_bytes > kMostStaticSharedBytes) {
      fail(FaultKind::kMalformed, "static shared memory exceeds 48 KiB");
    }
    if (kernel_.shared_variables.size() == kMostSharedVariables) {
      fail(FaultKind::kUnsupported, text("more than ", kMostSharedVariables, " shared variables"));
    }
    entry->second =
        (kFirstStaticSlot + kernel_.shared_variables.size()) * kSharedSlotBytes + offset;
    kernel_.shared_variables.push_back({variable.name, offset, variable.bytes()});
  }
  return {.space = Space::kShared, .value = entry->second};
}

unsigned Assembler::new_label() {
  labels_.push_back(0);
  return static_cast<unsigned>(labels_.size() - 1);
}

Symbol Assembler::find(const std::string& name) {
  // A register of a family such as %r<9000> gets storage only once it is used.
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  Word member = ~Word{0};
  std::from_chars(name.data() + digits, name.data() + name.size(), member);
  std::deque<Scope>& scopes = frames_.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto known = scope->symbols.find(name); known != scope->symbols.end()) {
      return known->second;
    }
    const auto family = scope->register_families.find(name.substr(0, digits));
    if (family != scope->register_families.end() && member < family->second->family) {
      return scope->symbols[name] = new_register(family->second->type);
    }
  }

  if (const Allocation* allocation = program_.variable(name)) {
    const bool constant = allocation->kind == MemoryKind::kConstant;
    return {.space = constant ? Space::kConstant : Space::kGlobal, .value = allocation->address};
  }
  const auto variable = std::ranges::find(module().variables, name, &ptx::Variable::name);
  if (variable != module().variables.end()) {
    if (variable->space == Space::kShared) return place_in_shared(*variable);
    fail(FaultKind::kUnsupported, name + " is defined in another module");
  }
  if (module().functions.contains(name)) {
    fail(FaultKind::kUnsupported, "the address of a function is not emulated");
  }
  fail(FaultKind::kMalformed, name + " is not declared");
}

void Assembler::fail(FaultKind kind, const std::string& detail) const {
  throw Fault(kind, text(detail, "\n  kernel ", demangle(kernel_.function->name), "\n  ",
                         module().describe(*current_)));
}

}  // namespace twofour::emulator
