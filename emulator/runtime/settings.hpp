// The device that is emulated, and what else the environment chooses. Read once, at first use.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "base/bits.hpp"

namespace twofour::emulator {

// Limits that every device here has in common.
inline constexpr Word kMostBlockThreads = 1024;
inline constexpr std::array<Word, 3> kLargestBlock{1024, 1024, 64};
inline constexpr std::array<Word, 3> kLargestGrid{0x7FFF'FFFF, 65535, 65535};
inline constexpr Word kMostClusterBlocks = 8;
inline constexpr Word kRegistersPerSm = 65536;
inline constexpr Word kDefaultSharedLimit = Word{48} << 10U;

struct Device {
  unsigned target;  // 86 for sm_86
  std::string_view name;
  Word multiprocessors;
  Word threads_per_sm;
  Word blocks_per_sm;
  Word shared_per_sm;
  Word l2_bytes;
  Word memory_bytes;
  Word bus_bits;
  Word core_khz;
  Word memory_khz;

  Word reserved_shared() const { return target >= 80 ? 1024 : 0; }  // of each block
  Word shared_per_block() const { return shared_per_sm - reserved_shared(); }
  Word persisting_l2_bytes() const { return target >= 80 ? l2_bytes / 4 * 3 : 0; }
  Word largest_access_window() const { return target >= 80 ? (Word{128} << 20U) - 4096 : 0; }
};

struct Settings {
  enum class Report { kNone, kText, kJson };

  Settings();

  Device device;
  Word budget;
  Word host_threads;
  bool reports_races = false;  // and goes on
  bool has_memory_pools = true;
  std::string omitted;  // the start of the instructions that are left out, if any
  Report report = Report::kNone;
  std::FILE* report_file = stderr;
};

const Settings& settings();

}  // namespace twofour::emulator
