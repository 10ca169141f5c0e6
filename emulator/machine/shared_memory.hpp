// A block's shared memory.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "machine/access_log.hpp"
#include "machine/kernel.hpp"

namespace twofour::emulator {

// Bytes, and beside each the bits of it that are undefined.
struct TrackedBytes {
  std::vector<std::byte> data;
  std::vector<std::byte> undefined;
};

class SharedMemory {
 public:
  SharedMemory(const Kernel& kernel, Word dynamic_bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  // The offset in `bytes()` of a range of the shared space, or kOutside.
  static constexpr Word kOutside = ~Word{0};
  Word locate(Word address, Word length) const;

  std::string describe_address(Word address) const;
  std::string describe_offset(Word offset) const;

  TrackedBytes& bytes() { return bytes_; }
  AccessLog& accesses() { return accesses_; }

 private:
  std::vector<Region> slots_;  // in `bytes_`
  TrackedBytes bytes_;
  AccessLog accesses_;
};

}  // namespace twofour::emulator
