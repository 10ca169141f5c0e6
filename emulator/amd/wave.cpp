#include "amd/wave.hpp"

#include <utility>

namespace twofour::emulator::amd {
namespace {

// What a register holds before it is written: a NaN, and a huge count or address.
constexpr U32 kGarbage = 0x7FF7A5A5;

}  // namespace

Wave::Wave(Block& its_block, unsigned its_index, unsigned vector_registers)
    : block(its_block),
      index(its_index),
      vectors_(vector_registers),
      vector_tickets_(vector_registers) {
  scalars_.fill(kGarbage);
  for (PerLane<U32>& lanes : vectors_) lanes.fill(kGarbage);
}

void Wave::fail_early(char file, unsigned number) {
  throw Fault(FaultKind::kUnfinished,
              text(std::string(1, file), number, " is used before an s_waitcnt covers its load"));
}

unsigned Wave::vector_index(const Operand& operand, unsigned word) const {
  if (operand.kind != Operand::Kind::kVector || word >= operand.count ||
      operand.first + word >= vectors_.size()) {
    throw Fault(FaultKind::kIllegalOperand, text("expected ", word + 1, " of the kernel's ",
                                                 vectors_.size(), " vector registers"));
  }
  return operand.first + word;
}

const PerLane<U32>& Wave::words(const Operand& operand, unsigned word) const {
  const unsigned number = vector_index(operand, word);
  check_arrived(vector_tickets_[number], 'v', number);
  return vectors_[number];
}

PerLane<U32>& Wave::words(const Operand& operand, unsigned word) {
  return const_cast<PerLane<U32>&>(std::as_const(*this).words(operand, word));
}

U64 Wave::scalar_bits(const Operand& operand, unsigned bytes, bool is_real) const {
  using enum Operand::Kind;
  // A literal is the upper half of a double.
  if (operand.kind == kInteger)
    return static_cast<U64>(operand.integer)
           << (operand.is_literal && is_real && bytes == 8 ? 32 : 0);
  if (operand.kind == kReal && bytes == 8) return std::bit_cast<U64>(operand.real);
  if (operand.kind == kReal && bytes == 4)
    return std::bit_cast<U32>(static_cast<float>(operand.real));
  if (operand.kind != kScalar || 4 * operand.count < bytes)
    throw Fault(FaultKind::kIllegalOperand, text("expected a scalar of ", bytes, " bytes"));
  for (unsigned number = operand.first; number < operand.first + operand.count; ++number)
    check_arrived(scalar_tickets_.at(number), 's', number);
  return bytes == 8 ? pair(operand.first) : scalars_.at(operand.first);
}

void Wave::set_scalar(const Operand& operand, U64 bits) {
  if (operand.kind != Operand::Kind::kScalar || operand.count > 2)
    throw Fault(FaultKind::kIllegalOperand, "expected one or two scalar registers");
  for (unsigned word = 0; word < operand.count; ++word)
    load_scalar(operand.first + word, static_cast<U32>(bits >> 32 * word), {});
}

void Wave::load_scalar(unsigned number, U32 bits, const Ticket& ticket) {
  check_arrived(scalar_tickets_.at(number), 's', number);
  scalars_.at(number) = bits;
  scalar_tickets_.at(number) = ticket;
}

PerLane<U32>& Wave::load_into(const Operand& operand, unsigned word, const Ticket& ticket) {
  const unsigned number = vector_index(operand, word);
  Ticket& held = vector_tickets_[number];
  if (held.queue != ticket.queue) check_arrived(held, 'v', number);
  held = ticket;
  return vectors_[number];
}

void Wave::wait(Queue queue, U32 outstanding) {
  if (queue == kScalarMemory && outstanding != 0) return;
  if (issued_.at(queue) - ended_.at(queue) > outstanding)
    ended_.at(queue) = issued_.at(queue) - outstanding;
}

}  // namespace twofour::emulator::amd
