// What the emulator counts in one launch.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#define TWOFOUR_EMULATOR_API __attribute__((visibility("default")))

namespace twofour::emulator {

struct Counters {
  // Each instruction counts once for the warp that issues it.
  struct Instructions {
    std::uint64_t integer = 0;
    std::uint64_t floating = 0;
    std::uint64_t conversion = 0;
    std::uint64_t move = 0;
    std::uint64_t control = 0;
    std::uint64_t barrier = 0;
    std::uint64_t warp = 0;  // shuffles, votes, matches and reductions
    std::uint64_t load = 0;
    std::uint64_t store = 0;
    std::uint64_t atomic = 0;
    std::uint64_t cp_async = 0;
    std::uint64_t ldmatrix = 0;
    std::uint64_t mma = 0;  // dense, with wmma.mma
    std::uint64_t mma_sp = 0;
    std::uint64_t bulk_copy = 0;
    std::uint64_t async_mma = 0;  // wgmma.mma_async and tcgen05.mma
    std::uint64_t total = 0;
  };

  // Bytes are what the threads ask for. Sectors are the distinct 32-byte pieces that each
  // instruction of each warp touches. An atomic both reads and writes.
  struct Global {
    std::uint64_t bytes_read = 0;
    std::uint64_t bytes_written = 0;
    std::uint64_t sectors_read = 0;
    std::uint64_t sectors_written = 0;
  };

  // A wavefront is one pass over the 32 banks. Each pass beyond the fewest that an access of
  // its width needs is a conflict.
  struct Shared {
    std::uint64_t wavefronts = 0;
    std::uint64_t bank_conflicts = 0;
  };

  std::string kernel;  // as the PTX names it
  std::uint64_t blocks = 0;
  std::uint64_t threads_per_block = 0;
  Instructions instructions;
  Global global;
  Shared shared;
  std::map<unsigned, std::uint64_t> bank_conflicts_by_line;  // of the PTX
};

TWOFOUR_EMULATOR_API std::string to_text(const Counters& counters);
TWOFOUR_EMULATOR_API std::string to_json(const Counters& counters);  // on one line

}  // namespace twofour::emulator
