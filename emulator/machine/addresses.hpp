// The generic address space. Pinned and managed memory keep their host addresses. Everything
// else lies above any that a process can map, so host code that follows a device pointer
// crashes, as it would beside a real GPU.
//
//   1 << 60   device memory and module variables
//   2 << 60   the block's shared memory
//   3 << 60   the thread's local memory
//   4 << 60   the kernel's parameters
#pragma once

#include "base/type.hpp"

namespace twofour::emulator {

inline constexpr Word kWindowBytes = Word{1} << 60U;
inline constexpr Word kFirstDeviceAddress = kWindowBytes;

// Where address zero of `space` lies in the generic space.
constexpr Word window_of(Space space) {
  switch (space) {
    case Space::kShared: return 2 * kWindowBytes;
    case Space::kLocal: return 3 * kWindowBytes;
    case Space::kParameter: return 4 * kWindowBytes;
    default: return 0;
  }
}

constexpr Space space_of(Word generic_address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (generic_address - window_of(space) < kWindowBytes) return space;
  }
  return Space::kGlobal;
}

// Each shared variable has a slot of the shared space to itself, so that an index past its end
// never lands in a neighbour. Within the slot it keeps its true offset, and thus its banks and
// alignment. Slot 0 is empty, slot 1 is the dynamic memory, and the static variables follow.
inline constexpr Word kSharedSlotBytes = Word{1} << 20U;
inline constexpr Word kDynamicSharedAddress = kSharedSlotBytes;
inline constexpr Word kFirstStaticSlot = 2;
inline constexpr Word kMostSharedVariables = 2000;

// A shared address in a certain block of the cluster:  | 1 | rank, 4 bits | address, 27 bits |
inline constexpr unsigned kRankShift = 27;
inline constexpr Word kHasRank = Word{1} << 31U;

constexpr Word with_rank(Word address, Word rank) {
  return kHasRank | rank << kRankShift | field(address, 0, kRankShift);
}
constexpr Word rank_of(Word address, Word own) {
  return address / kHasRank == 1 ? field(address, kRankShift, 4) : own;
}
constexpr Word without_rank(Word address) {
  return address / kHasRank == 1 ? field(address, 0, kRankShift) : address;
}

}  // namespace twofour::emulator
