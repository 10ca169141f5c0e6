// A kernel ready to run: one flat list of instructions, with every call inlined.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/type.hpp"
#include "machine/counters.hpp"
#include "ptx/syntax.hpp"

namespace twofour::emulator {

class Warp;

// What an instruction does, for the lanes that execute it.
using Action = std::function<void(Warp&, LaneMask)>;

inline constexpr unsigned kNoRegister = ~0U;

// An operand that is read: a register, a special register or a constant, seen as `type`.
struct Source {
  Type type;
  Word constant = 0;  // the value; for a register, bits to flip (a negated predicate)
  unsigned index = kNoRegister;
  Word (*special)(const Warp&, unsigned lane) = nullptr;
};

// An operand that is written. The sink `_` has no register.
struct Destination {
  Type type;
  unsigned index = kNoRegister;
};

struct Address {
  Space space = Space::kGeneric;
  Source base;
  Word offset = 0;
};

// Which lanes must execute an instruction together.
enum class Convergence { kAny, kLiveLanes, kWholeWarp };

struct Instruction {
  Action run;
  Source guard{kPredicate, 1};
  Convergence convergence = Convergence::kAny;
  InstructionClass counter = nullptr;
  std::vector<unsigned> targets;  // where it may jump
  bool falls_through = true;
  unsigned rank = 0;  // of diverged lanes, those at the lowest rank run first
  const ptx::Statement* statement = nullptr;

  // The registers that it names, for RegisterHolds.
  std::vector<unsigned> reads;
  std::vector<unsigned> writes;
  bool is_copy = false;
};

// A named range of an address space.
struct Region {
  std::string name;
  Word offset = 0;
  Word bytes = 0;
};

struct Kernel {
  const ptx::Module* module = nullptr;
  const ptx::Function* function = nullptr;
  std::vector<Instruction> code;
  unsigned registers = 0;
  std::vector<Region> parameters;
  std::vector<Region> shared_variables;
  Word parameter_bytes = 0;
  Word shared_bytes = 0;  // static only
  Word dynamic_offset = 0;
  Word local_bytes = 0;
  bool has_agents = false;
  bool holds_registers = false;
};

// Ranks the instructions so that diverged lanes meet again as early as they can.
void rank_for_reconvergence(std::vector<Instruction>& code);

// Whether control can go from `from` to `to` without starting a loop again.
bool leads_to(const std::vector<Instruction>& code, unsigned from, unsigned to);

}  // namespace twofour::emulator
