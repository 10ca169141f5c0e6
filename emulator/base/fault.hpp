// The one exception that the parser, the decoder and the machine throw.
#pragma once

#include <stdexcept>
#include <string>

namespace twofour::emulator {

enum class FaultKind {
  kMalformed,
  kTooNew,
  kUnsupported,
  kOutOfBounds,
  kMisaligned,
  kUninitialised,
  kRace,
  kGlobalRace,
  kTensorRace,
  kEarlyAccess,
  kUnfinished,
  kMissingFence,
  kByteCount,
  kIllegalMetadata,
  kIllegalSelector,
  kIllegalOperand,
  kDivergentBarrier,
  kDivergentInstruction,
  kDeadlock,
  kBudget,
  kTrap,
};

class Fault : public std::runtime_error {
 public:
  // The message is the name of the kind, a colon and `detail`.
  Fault(FaultKind kind, const std::string& detail);

  FaultKind kind() const { return kind_; }

 private:
  FaultKind kind_;
};

}  // namespace twofour::emulator
