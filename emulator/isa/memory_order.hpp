// How accesses that are meant to synchronise do so: atomics, flags and fences.
#pragma once

#include "isa/decoder.hpp"
#include "machine/request.hpp"

namespace twofour::emulator {

struct MemoryOrder {
  bool strong = false;  // relaxed or more
  bool releases = false;
};

// Takes the semantics and the scope.
MemoryOrder read_memory_order(Decoder& decoder);

// Takes the hints to the caches, and the policy operand at `position` if one is announced.
void read_cache_hints(Decoder& decoder, std::size_t position);

// For the race check. A strong write that releases, or that follows a fence, leaves what the
// thread has done with the word; a strong read of the word picks that up.
void fence(Warp& warp, LaneMask lanes);
void publish(Warp& warp, unsigned lane, const Place& place, const MemoryOrder& order);
void observe(Warp& warp, unsigned lane, const Place& place);

}  // namespace twofour::emulator
