// One run of a kernel over a grid.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "base/fault.hpp"
#include "machine/global_memory.hpp"
#include "machine/kernel.hpp"

namespace twofour::emulator {

struct Dim3 {
  Word x = 1;
  Word y = 1;
  Word z = 1;

  Word volume() const { return x * y * z; }

  // The `n`th point of a box of this size, x fastest.
  Dim3 point(Word n) const { return {n % x, n / x % y, n / x / y}; }
};

std::string to_string(const Dim3& point);

struct Launch {
  static constexpr Word kDefaultBudget = 100'000'000;

  const Kernel* kernel = nullptr;
  const GlobalMemory* memory = nullptr;
  Dim3 grid;
  Dim3 cluster;  // it divides the grid
  Dim3 block;
  Word dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;

  unsigned device = 0;  // 89 for sm_89
  Word multiprocessors = 1;
  Word resident_blocks = 1;      // how many the device holds at once, waiting for each other
  Word budget = kDefaultBudget;  // warp instructions, for each block
  Word host_threads = 1;

  // If set, it is told of each race, one at a time, and the kernel goes on.
  std::function<void(const Fault&)> report_race;

  unsigned block_warps() const { return round_up(block.volume(), kWarpSize) / kWarpSize; }
  Dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
  Dim3 block_index(Word cluster_number, Word rank) const;
  std::string describe_thread(Word cluster_number, unsigned id) const;

  // Copies the arguments, one pointer for each of the kernel's parameters.
  void set_arguments(void* const* arguments);
};

// Throws the Fault of the lowest-numbered block that has one.
Counters run(const Launch& launch);

}  // namespace twofour::emulator
