// Branches, returns and the other ways that control leaves an instruction.
#include "base/text.hpp"
#include "isa/families.hpp"
#include "machine/warp.hpp"

namespace twofour::emulator {
namespace {

Action jump_to(Decoder& decoder, unsigned label) {
  decoder.instruction().targets = {label};
  decoder.instruction().falls_through = false;
  return [](Warp& warp, LaneMask lanes) { warp.jump(lanes, warp.instruction().targets.front()); };
}

Action branch(Decoder& decoder) {
  decoder.flag("uni");
  return jump_to(decoder, decoder.label(decoder.operand(0)));
}

Action branch_by_index(Decoder& decoder) {
  decoder.required("idx");
  decoder.flag("uni");
  const Source index = decoder.source(0, kU32);
  const auto* table = decoder.assembler().find(decoder.operand(1).name).targets;
  if (!table) decoder.malformed("expected a .branchtargets table");
  for (const ptx::Operand& target : *table) {
    decoder.instruction().targets.push_back(decoder.label(target));
  }
  decoder.instruction().falls_through = false;
  return [=](Warp& warp, LaneMask lanes) {
    const std::vector<unsigned>& targets = warp.instruction().targets;
    const Lanes indices = warp.read_defined(index, lanes, "a branch");
    for (const unsigned lane : EachLane{lanes}) {
      if (indices[lane] >= targets.size()) {
        warp.fail(FaultKind::kOutOfBounds, lane,
                  text("takes branch ", indices[lane], " of a table of ", targets.size()));
      }
      warp.jump(lane_bit(lane), targets[indices[lane]]);
    }
  };
}

Action leave(Decoder& decoder) {
  decoder.flag("uni");
  if (decoder.opcode() == "ret" && decoder.assembler().in_call()) {
    return jump_to(decoder, decoder.assembler().return_label());
  }
  decoder.instruction().falls_through = false;
  return [](Warp& warp, LaneMask lanes) { warp.exit(lanes); };
}

Action trap(Decoder& decoder) {
  decoder.instruction().falls_through = false;
  return [](Warp& warp, LaneMask lanes) {
    warp.fail(FaultKind::kTrap, first_lane(lanes), "the kernel aborted");
  };
}

// No time passes. The poll that a sleep stands beside is what lets other threads run.
Action sleep(Decoder& decoder) {
  decoder.source(0, decoder.type("u32"));
  return do_nothing;
}

// Launches run one at a time, so the one before has always ended.
Action order_launches(Decoder& decoder) {
  decoder.required("launch_dependents wait");
  return do_nothing;
}

constexpr Opcode kOpcodes[] = {
    {"griddepcontrol", order_launches, &Class::barrier},
    {"bra", branch, &Class::control},
    {"brx", branch_by_index, &Class::control},
    {"ret exit", leave, &Class::control},
    {"trap brkpt", trap, &Class::control},
    {"nanosleep", sleep, &Class::control},
};

}  // namespace

Family control_family() { return kOpcodes; }

Call parse_call(const ptx::Statement& statement) {
  Call call;
  for (const ptx::Operand& operand : statement.operands) {
    if (operand.kind == ptx::Operand::Kind::kList) {
      (call.callee.empty() ? call.results : call.arguments) = &operand;
    } else if (call.callee.empty()) {
      call.callee = operand.name;
    }
  }
  return call;
}

Instruction skip_unless_guard_holds(Decoder& decoder, unsigned label) {
  decoder.flag("uni");
  decoder.operand(decoder.operand_count() - 1);
  decoder.instruction().guard.constant ^= 1U;
  decoder.instruction().counter = &Class::control;
  return decoder.finish(jump_to(decoder, label));
}

}  // namespace twofour::emulator
