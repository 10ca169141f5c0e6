// The table of opcodes, which each family fills in.
#pragma once

#include <map>

#include "amd/wave.hpp"

namespace twofour::emulator::amd {

struct Opcode {
  template <class Lambda>
  Opcode(Lambda lambda, unsigned which = 0) : run(lambda), variant(which) {}

  Handler run;
  unsigned variant;
};

using Opcodes = std::map<std::string, Opcode, std::less<>>;

void add_scalar(Opcodes& opcodes);
void add_vector(Opcodes& opcodes);
void add_memory(Opcodes& opcodes);
void add_smfmac(Opcodes& opcodes);

// A comparison's variant is the set of outcomes for which it holds.
inline constexpr unsigned kLess = 1;
inline constexpr unsigned kEqual = 2;
inline constexpr unsigned kGreater = 4;
inline constexpr unsigned kUnordered = 8;

inline constexpr std::pair<std::string_view, unsigned> kRelations[] = {{"lt", kLess},
                                                                       {"eq", kEqual},
                                                                       {"gt", kGreater},
                                                                       {"le", kLess | kEqual},
                                                                       {"ge", kGreater | kEqual},
                                                                       {"lg", kLess | kGreater}};

template <class T>
bool holds(unsigned relation, T a, T b) {
  return (relation & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered)) != 0;
}

inline U32 reversed(U32 bits) {
  U32 result = 0;
  for (unsigned bit = 0; bit < 32; ++bit) result |= (bits >> bit & 1U) << (31 - bit);
  return result;
}

inline U32 signed_field(U32 word, U32 start, U32 width) {
  return width == 0 ? 0 : sign_extend(static_cast<I32>(word) >> start, std::min(width, 32U));
}

}  // namespace twofour::emulator::amd
