#include "base/fault.hpp"

namespace twofour::emulator {
namespace {

std::string name_of(FaultKind kind) {
  switch (kind) {
    case FaultKind::kMalformed: return "malformed PTX";
    case FaultKind::kTooNew: return "instruction too new";
    case FaultKind::kUnsupported: return "unsupported";
    case FaultKind::kOutOfBounds: return "out of bounds";
    case FaultKind::kMisaligned: return "misaligned access";
    case FaultKind::kUninitialised: return "uninitialised value";
    case FaultKind::kRace: return "shared-memory race";
    case FaultKind::kGlobalRace: return "global-memory race";
    case FaultKind::kTensorRace: return "tensor-memory race";
    case FaultKind::kEarlyAccess: return "cp.async destination used before its wait";
    case FaultKind::kUnfinished: return "asynchronous work not waited for";
    case FaultKind::kMissingFence: return "missing fence";
    case FaultKind::kByteCount: return "wrong byte count";
    case FaultKind::kIllegalMetadata: return "illegal metadata";
    case FaultKind::kIllegalSelector: return "illegal selector";
    case FaultKind::kIllegalOperand: return "illegal operand";
    case FaultKind::kDivergentBarrier: return "divergent barrier";
    case FaultKind::kDivergentInstruction: return "divergent .aligned instruction";
    case FaultKind::kDeadlock: return "deadlock";
    case FaultKind::kBudget: return "instruction budget exceeded";
    case FaultKind::kTrap: return "trap";
  }
  return "fault";
}

}  // namespace

Fault::Fault(FaultKind kind, const std::string& detail)
    : std::runtime_error(name_of(kind) + ": " + detail), kind_(kind) {}

}  // namespace twofour::emulator
