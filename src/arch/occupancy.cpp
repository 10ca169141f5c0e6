#include "arch/occupancy.hpp"

#include <algorithm>

#include "arch/numbers.hpp"

namespace twofour::arch {
namespace {

constexpr int kMaxBarriersPerBlock = 16;

void check(const Architecture& arch, const Launch& launch) {
  check_count("threads", launch.threads, 1, 1'000'000);
  check_count("registers", launch.registers, 0, 1'000'000);
  check_count("shared memory in bytes", launch.shared, 0, kKiB * kKiB * kKiB * kKiB);
  check_count("barriers", launch.barriers, 0, kMaxBarriersPerBlock);
  check_count("carveout", launch.carveout, 0, 100);
  if (launch.carveout != 100 && arch.is_amd()) {
    throw std::invalid_argument("CDNA3 has no carveout: its LDS is not part of a cache");
  }
  if (launch.carveout != 100 && arch.capability < 70) {
    throw std::invalid_argument("a carveout needs compute capability 7.0 or later");
  }
}

int64_t warps_per_block(const Architecture& arch, const Launch& launch) {
  return divide_up(launch.threads, arch.warp_size());
}

int64_t registers_per_warp(const Architecture& arch, const Launch& launch) {
  return round_up(launch.registers, arch.capability < 30 ? 2 : 8) * arch.warp_size();
}

// The runtime's own test, which is looser than what the instruction set can name.
bool too_many_registers_per_thread(const Architecture& arch, const Launch& launch) {
  if (arch.capability < 30 || arch.is_amd())
    return launch.registers > arch.limits.registers_per_thread;
  return launch.registers > (arch.capability < 70 ? 255 : 256);
}

// What a launch is held to: as if its warps filled every scheduler's part of the register file
// alike. GP100 has two parts, but refuses whatever the Pascal chips with four could not run.
int64_t registers_at_launch(const Architecture& arch, const Launch& launch) {
  const int parts = arch.capability < 30 ? 2 : 4;
  return registers_per_warp(arch, launch) * round_up(warps_per_block(arch, launch), parts);
}

int64_t shared_unit(const Architecture& arch) {
  if (arch.is_amd()) return 512;
  return arch.capability >= 30 && arch.capability < 80 ? 256 : 128;
}

int64_t shared_per_block(const Architecture& arch, const Launch& launch) {
  return round_up(launch.shared + arch.reserved_shared(), shared_unit(arch));
}

// The split against L1 moves in steps; this is the first that leaves `bytes` of shared memory.
int64_t shared_step_holding(const Architecture& arch, int64_t bytes) {
  const int smallest_kib = arch.capability == 75 ? 32 : 0;
  for (const int kib : {0, 8, 16, 32, 64, 100, 132, 164, 196}) {
    if (kib >= smallest_kib && kib < arch.limits.shared_kib && kib * kKiB >= bytes) {
      return kib * kKiB;
    }
  }
  return arch.limits.shared_kib * kKiB;
}

int64_t blocks_by_warps(const Architecture& arch, const Launch& launch) {
  return launch.threads > kMaxThreadsPerBlock ? 0
                                              : arch.limits.warps / warps_per_block(arch, launch);
}

int64_t blocks_by_registers(const Architecture& arch, const Launch& launch) {
  if (launch.registers == 0) return kUnlimited;
  if (too_many_registers_per_thread(arch, launch)) return 0;
  if (registers_at_launch(arch, launch) > arch.limits.registers_per_block) return 0;
  // A warp's registers lie with its scheduler, so each part rounds down by itself.
  const int parts = arch.pipelines.schedulers;
  const int64_t warps_per_part = arch.limits.registers / parts / registers_per_warp(arch, launch);
  return warps_per_part * parts / warps_per_block(arch, launch);
}

int64_t blocks_by_shared_memory(const Architecture& arch, const Launch& launch) {
  if (launch.shared > arch.max_shared_per_block()) return 0;
  const int64_t per_block = shared_per_block(arch, launch);
  if (per_block == 0) return kUnlimited;
  // The carveout is a wish: the SM always makes room for one block.
  const int64_t wished = arch.limits.shared_kib * kKiB * launch.carveout / 100;
  return shared_step_holding(arch, std::max(wished, per_block)) / per_block;
}

int64_t blocks_by_barriers(const Architecture& arch, const Launch& launch) {
  // A compute unit has 16, and a block of one wave takes none.
  if (arch.is_amd()) return warps_per_block(arch, launch) > 1 ? 16 : kUnlimited;
  if (arch.limits.barriers == 0 || launch.barriers == 0) return kUnlimited;
  return arch.limits.barriers / launch.barriers;
}

}  // namespace

Occupancy occupancy(const Architecture& arch, const Launch& launch) {
  check(arch, launch);
  Occupancy result{};
  auto& allowed = result.blocks_allowed;
  allowed[kWarps] = static_cast<int>(blocks_by_warps(arch, launch));
  allowed[kRegisters] = static_cast<int>(blocks_by_registers(arch, launch));
  allowed[kSharedMemory] = static_cast<int>(blocks_by_shared_memory(arch, launch));
  allowed[kBarriers] = static_cast<int>(blocks_by_barriers(arch, launch));
  allowed[kBlocks] = arch.limits.blocks;
  result.blocks = *std::min_element(allowed.begin(), allowed.end());
  result.warps = static_cast<int>(result.blocks * warps_per_block(arch, launch));
  result.registers_per_block = registers_per_warp(arch, launch) * warps_per_block(arch, launch);
  result.shared_per_block = shared_per_block(arch, launch);
  return result;
}

std::string broken_limits(const Architecture& arch, const Launch& launch) {
  const auto allowed = occupancy(arch, launch).blocks_allowed;
  std::string text;
  const auto add = [&text](int64_t used, const char* what, int limit) {
    if (!text.empty()) text += "; ";
    text += std::to_string(used) + what + ", over the limit of " + std::to_string(limit);
  };
  if (allowed[kWarps] == 0) add(launch.threads, " threads per block", kMaxThreadsPerBlock);
  if (too_many_registers_per_thread(arch, launch)) {
    add(launch.registers, " registers per thread", arch.limits.registers_per_thread);
  } else if (allowed[kRegisters] == 0) {
    add(registers_at_launch(arch, launch), " registers per block as allocated",
        arch.limits.registers_per_block);
  }
  if (allowed[kSharedMemory] == 0) {
    add(launch.shared, " bytes of shared memory per block", arch.max_shared_per_block());
  }
  return text;
}

std::optional<Launch> with_one_more_block(const Architecture& arch, Launch launch) {
  const int wanted = occupancy(arch, launch).blocks + 1;
  if (wanted > arch.limits.blocks) return std::nullopt;

  // Lowers one amount, through the multiples of `step` up to `most`, until its resource allows
  // `wanted`. A scan, because under a carveout less shared memory can also mean fewer blocks.
  const auto cut = [&](int64_t& amount, auto blocks_by, int64_t step, int64_t least, int64_t most) {
    while (blocks_by(arch, launch) < wanted) {
      if (amount <= least) return false;
      amount = std::min((amount - 1) / step * step, most);
    }
    return true;
  };
  // Threads go first: fewer of them also need fewer registers.
  const bool enough =
      cut(launch.threads, blocks_by_warps, arch.warp_size(), arch.warp_size(),
          kMaxThreadsPerBlock) &&
      cut(launch.registers, blocks_by_registers, 1, 1, arch.limits.registers_per_thread) &&
      cut(launch.shared, blocks_by_shared_memory, shared_unit(arch), 0,
          arch.max_shared_per_block()) &&
      cut(launch.barriers, blocks_by_barriers, 1, 1, kMaxBarriersPerBlock);
  return enough ? std::optional(launch) : std::nullopt;
}

int best_block_size(const Architecture& arch, Launch launch) {
  int best = 0;
  int most_warps = 0;
  for (int threads = kMaxThreadsPerBlock; threads > 0; threads -= arch.warp_size()) {
    launch.threads = threads;
    const int warps = occupancy(arch, launch).warps;
    if (warps > most_warps) {
      most_warps = warps;
      best = threads;
    }
  }
  return best;
}

}  // namespace twofour::arch
