// The instruction set: one file for each family, with a table of its opcodes.
//
// An opcode's `decode` reads the modifiers and operands once, and returns the action that runs
// each time. To add a family, write its file, declare its table here and list it in families.cpp.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "isa/decoder.hpp"

namespace twofour::emulator {

using Class = Counters::Instructions;

struct Opcode {
  // `add` is in two families, which the instruction's type tells apart.
  enum class Types { kAny, kInteger, kReal };

  std::string_view names;  // separated by spaces
  Action (*decode)(Decoder&);
  InstructionClass counter;
  Types types = Types::kAny;
};

using Family = std::span<const Opcode>;

Family integer_family();
Family bitwise_family();
Family floating_family();
Family comparison_family();
Family conversion_family();
Family move_family();
Family load_store_family();
Family atomic_family();
Family control_family();
Family system_call_family();
Family barrier_family();
Family warp_exchange_family();
Family async_copy_family();
Family mbarrier_family();
Family ldmatrix_family();
Family mma_family();
Family wmma_family();
Family cluster_family();
Family wgmma_family();
Family tcgen05_family();

// Forms that share an opcode with another family.
Action cluster_barrier(Decoder& decoder);
Action bulk_copy(Decoder& decoder);

Instruction decode_instruction(Decoder& decoder);

// For hints and the like.
inline void do_nothing(Warp&, LaneMask) {}

// `call (results), callee, (arguments);`, where either list may be missing.
struct Call {
  const ptx::Operand* results = nullptr;
  std::string callee;
  const ptx::Operand* arguments = nullptr;
};

Call parse_call(const ptx::Statement& statement);

// Stands before the inlined body of a guarded call.
Instruction skip_unless_guard_holds(Decoder& decoder, unsigned label);

}  // namespace twofour::emulator
