// The record of accesses that finds races in global memory, over one launch.
//
// Any number of blocks may read a byte, so only its last write and two of its reads are kept. That
// can miss a race, but never makes one up.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "machine/access_log.hpp"

namespace twofour::emulator {

// What has been seen of other clusters, by their numbers.
struct Past {
  Word epoch = 0;
  Clock clock;
};
using Pasts = std::map<Word, std::shared_ptr<const Past>>;

class GlobalLog {
 public:
  // Clusters run on several host threads, which hold this from an access until its record is made.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  void check(const Warp& warp, unsigned lane, Word address, Word length, const Access& access);

  // A thread leaves its past with a flag, and another picks it up. What one thread learns of
  // another cluster, all of its own cluster is taken to know.
  void publish(const Warp& warp, unsigned lane, Word address);
  void observe(const Warp& warp, unsigned lane, Word address);

 private:
  struct Record {
    std::uint32_t cluster = 0;
    std::uint32_t epoch = 0;
    Time time = 0;  // zero: there was no access
    unsigned pc = 0;
    std::uint16_t thread = 0;
    bool strong = false;
    bool compares = false;
  };

  struct Cell {
    Record write;
    Record last_read;
    Record other_read;  // by another cluster, or else by another thread
  };

  // Its cells are as wide as its narrowest access.
  struct Page {
    static constexpr Word kBytes = 1024;

    std::vector<Cell> cells = std::vector<Cell>(kBytes / 16);
    void narrow_to(Word cell_bytes);
  };

  static void check_cell(const Warp& warp, unsigned lane, Word address, const Access& access,
                         Cell& cell);

  std::mutex mutex_;
  std::unordered_map<Word, Page> pages_;
  std::map<Word, Pasts> flags_;
};

}  // namespace twofour::emulator
