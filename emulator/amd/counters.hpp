// What the emulator counts, for a program that links it.
#pragma once

#include <cstdint>
#include <span>

namespace twofour::emulator::amd {

// Instructions are those of whole waves.
struct Counters {
  std::uint64_t blocks = 0;
  std::uint64_t instructions = 0;
  std::uint64_t matrix_instructions = 0;
  std::uint64_t matrix_cycles = 0;
  std::uint64_t lds_cycles = 0;  // with those that follow
  std::uint64_t lds_conflict_cycles = 0;
  std::uint64_t bytes_loaded = 0;  // by lanes, from global memory
  std::uint64_t bytes_loaded_in_128_bits = 0;

  // Each load of the byte at `watched + i` adds 1 to reads[i].
  const void* watched = nullptr;
  std::span<std::uint8_t> reads = {};
};

// Launches add to these from now on. Null stops the counting.
[[gnu::visibility("default")]] void count_into(Counters* counters);

}  // namespace twofour::emulator::amd
