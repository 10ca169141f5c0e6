// A wave's registers, and the accesses to memory that it has not waited for.
//
// An access takes effect at once, but draws a numbered ticket, which it leaves on the registers
// that it loads. Using a register whose ticket no s_waitcnt has covered is a fault.
#pragma once

#include <bit>
#include <cmath>

#include "amd/program.hpp"
#include "base/bits.hpp"
#include "base/fault.hpp"
#include "base/text.hpp"

namespace twofour::emulator::amd {

inline constexpr unsigned kLanes = 64;

template <class T>
using PerLane = std::array<T, kLanes>;

// Calls `body(lane)` for each bit of `lanes`.
template <class Body>
void for_each_lane(U64 lanes, const Body& body) {
  for (; lanes != 0; lanes &= lanes - 1) body(static_cast<unsigned>(std::countr_zero(lanes)));
}

// Accesses of the first two kinds end in order. Scalar loads end in any order.
enum Queue : std::uint8_t { kVectorMemory, kLds, kScalarMemory, kQueues };

struct Ticket {
  Queue queue = kVectorMemory;
  U32 number = 0;  // from 1
};

struct Block;

class Wave {
 public:
  enum class State { kRunning, kAtBarrier, kEnded };

  Wave(Block& its_block, unsigned its_index, unsigned vector_registers);

  // The operand's bits as a T, which says how wide a constant is. Each checks the tickets.
  template <class T>
  T scalar(const Operand& operand) const;
  template <class T>
  PerLane<T> lanes(const Operand& operand) const;
  void set_scalar(const Operand& operand, U64 bits);
  template <class T>
  void set_lanes(const Operand& operand, const PerLane<T>& values);

  // One of the operand's vector registers, for all lanes.
  const PerLane<U32>& words(const Operand& operand, unsigned word) const;
  PerLane<U32>& words(const Operand& operand, unsigned word);

  U64 pair(unsigned first) const { return scalars_.at(first) | U64{scalars_.at(first + 1)} << 32U; }
  U64 exec() const { return pair(kExec); }

  Ticket draw(Queue queue) { return {queue, ++issued_.at(queue)}; }
  // The register that a load fills. It may follow another load of its own queue.
  PerLane<U32>& load_into(const Operand& operand, unsigned word, const Ticket& ticket);
  void load_scalar(unsigned index, U32 bits, const Ticket& ticket);
  // Until at most `outstanding` of the latest are left.
  void wait(Queue queue, U32 outstanding);
  U32 ended(Queue queue) const { return ended_.at(queue); }

  Block& block;
  const unsigned index;
  State state = State::kRunning;
  std::size_t next = 0;  // instruction
  bool scc = false;
  std::vector<std::byte> scratch;  // lane after lane

 private:
  void check_arrived(const Ticket& ticket, char file, unsigned number) const {
    if (ticket.number > ended_[ticket.queue]) [[unlikely]]
      fail_early(file, number);
  }
  [[noreturn]] static void fail_early(char file, unsigned number);
  unsigned vector_index(const Operand& operand, unsigned word) const;
  U64 scalar_bits(const Operand& operand, unsigned bytes, bool is_real) const;

  template <class T>
  static T from_bits(U64 bits, const Operand& operand) {
    if constexpr (std::is_floating_point_v<T>) {
      const T value =
          std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, U64, U32>>(bits));
      const T size = operand.is_absolute ? std::abs(value) : value;
      return operand.is_negated ? -size : size;
    } else {
      return static_cast<T>(bits);
    }
  }

  template <class T>
  static void check_modifiers(const Operand& operand) {
    if (std::is_integral_v<T> && (operand.is_absolute || operand.is_negated))
      throw Fault(FaultKind::kUnsupported, "a sign or bars on an integer");
  }

  std::array<U32, 128> scalars_;
  std::array<Ticket, 128> scalar_tickets_{};
  std::vector<PerLane<U32>> vectors_;
  std::vector<Ticket> vector_tickets_;
  std::array<U32, kQueues> issued_{};
  std::array<U32, kQueues> ended_{};
};

template <class T>
T Wave::scalar(const Operand& operand) const {
  check_modifiers<T>(operand);
  return from_bits<T>(scalar_bits(operand, sizeof(T), std::is_floating_point_v<T>), operand);
}

template <class T>
PerLane<T> Wave::lanes(const Operand& operand) const {
  PerLane<T> values;
  if (operand.kind != Operand::Kind::kVector) {
    values.fill(scalar<T>(operand));
    return values;
  }
  check_modifiers<T>(operand);
  const PerLane<U32>& low = words(operand, 0);
  const PerLane<U32>& high = sizeof(T) == 8 ? words(operand, 1) : low;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    values[lane] = from_bits<T>(low[lane] | U64{high[lane]} << 32U, operand);
  return values;
}

// A result of 16 bits clears the rest of its register.
template <class T>
void Wave::set_lanes(const Operand& operand, const PerLane<T>& values) {
  using Bits =
      std::conditional_t<sizeof(T) == 8, U64, std::conditional_t<sizeof(T) == 4, U32, U16>>;
  const U64 active = exec();
  for (unsigned word = 0; 4 * word < sizeof(T); ++word) {
    PerLane<U32>& to = words(operand, word);
    const auto put = [&](unsigned lane) {
      to[lane] = static_cast<U32>(U64{std::bit_cast<Bits>(values[lane])} >> 32 * word);
    };
    if (active != ~U64{0}) {
      for_each_lane(active, put);
      continue;
    }
    for (unsigned lane = 0; lane < kLanes; ++lane) put(lane);
  }
}

}  // namespace twofour::emulator::amd
