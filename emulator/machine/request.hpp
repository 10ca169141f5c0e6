// The memory accesses of one instruction of one warp. Every access of every instruction family
// goes through here, and so meets the same checks and the same counters.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>

#include "machine/cluster.hpp"

namespace twofour::emulator {

// Where a lane's access has landed.
struct Place {
  Space space = Space::kGlobal;
  Word offset = 0;  // in shared memory; else the address
  std::byte* data = nullptr;
  std::byte* undefined = nullptr;  // null where every bit is always defined
  Block* owner = nullptr;          // of shared memory

  Place advanced(Word bytes) const {
    return {space, offset + bytes, data + bytes, undefined ? undefined + bytes : nullptr, owner};
  }
};

class Request {
 public:
  enum class Kind { kRead, kWrite, kUpdate };

  // Each lane accesses `bytes`, at a multiple of `bytes`.
  Request(Warp& warp, Kind kind, Space space, Word bytes)
      : warp_(warp), kind_(kind), space_(space), bytes_(bytes) {}

  // Checks bounds and alignment. A cp.async may read fewer than `bytes`.
  Place locate(unsigned lane, Word address) { return locate(lane, address, bytes_); }
  Place locate(unsigned lane, Word address, Word length);

  // Adds the accesses that have been located to the block's counters.
  void count();

 private:
  Place find(Space space, unsigned lane, Word address, Word length);
  [[noreturn]] void fail(FaultKind kind, Space space, unsigned lane, Word address,
                         Word length) const;
  void count_sectors();
  void count_wavefronts();

  Warp& warp_;
  Kind kind_;
  Space space_;
  Word bytes_;
  const Allocation* allocation_ = nullptr;  // the last one used
  std::unique_lock<std::mutex> lock_;       // of the global log
  Lanes offsets_;
  LaneMask global_lanes_ = 0;
  LaneMask shared_lanes_ = 0;
  Word global_bytes_ = 0;
};

// Up to 16 bytes of one lane.
struct Payload {
  static constexpr std::size_t kMostBytes = 16;

  std::array<std::byte, kMostBytes> data{};
  std::array<std::byte, kMostBytes> undefined{};
  unsigned origin = Undefined::kNowhere;

  void put(Word offset, Word length, Word value, Word undefined_bits, unsigned from);
};

// Little-endian, of 1, 2, 4 or 8 bytes. Null reads as zero.
Word load_word(const std::byte* from, Word length);

// Reads into one lane of `values` and `undefined`. With a `shift`, the bytes go above what the
// lane holds already. The caller has checked the access for races.
void load_lane(const Warp& warp, unsigned lane, const Place& place, Word length, Lanes& values,
               Undefined& undefined, unsigned shift = 0);

// Both look for races. The Request that located the place is still alive.
void check_read(Warp& warp, unsigned lane, const Place& place, Word length, Access access = {});
void store(Warp& warp, unsigned lane, const Place& place, Word length, const Payload& payload,
           Access access = {});

}  // namespace twofour::emulator
