// What a compute capability fixes: the SM, the features and the sparse instructions.
#pragma once

#include <span>
#include <string_view>

#include "arch/figure.hpp"

namespace twofour::arch {

inline constexpr int kCdna3 = 942;  // in the place of a capability: AMD's gfx942
inline constexpr int kMaxThreadsPerBlock = 1024;

// What one SM can hold at a time.
struct SmLimits {
  int warps;
  int blocks;
  int registers;
  int registers_per_block;
  int registers_per_thread;
  int shared_kib;  // with the split against L1 at its most generous
  int barriers;    // 0 where they never limit the blocks
  Source source;
};

struct SmPipelines {
  int fp32_lanes;
  int schedulers;
  int issue_slots;  // warp instructions a cycle, over all schedulers
  Source source;
};

struct Architecture {
  int capability;  // 86 for 8.6
  std::string_view generation;
  std::string_view chip;
  SmLimits limits;
  SmPipelines pipelines;
  Figure arithmetic_latency;  // SM cycles between two dependent FP32 instructions
  Figure memory_latency;      // SM cycles for a load from idle DRAM
  Figure mig;                 // 1 if at least one card has it

  // For AMD, read "compute unit" for SM, "wave" for warp, "SIMD" for scheduler and "LDS" for shared
  // memory.
  constexpr bool is_amd() const { return capability == kCdna3; }
  constexpr int warp_size() const { return is_amd() ? 64 : 32; }

  // Bytes of shared memory that the driver takes for itself in every block.
  constexpr int reserved_shared() const { return capability >= 80 && !is_amd() ? 1024 : 0; }

  // Bytes that a block can ask for. A kernel has to opt in to more than 48 KiB.
  constexpr int max_shared_per_block() const {
    return (capability >= 70 ? limits.shared_kib : 48) * 1024 - reserved_shared();
  }
};

struct Feature {
  std::string_view name;
  int first_capability;
  Source source;
};

struct SparseInstruction {
  std::string_view name;
  std::string_view inputs;
  std::string_view shapes;
  int first_capability;
  int last_capability;
  Source source;

  constexpr bool runs_on(int capability) const {
    return first_capability <= capability && capability <= last_capability;
  }
};

// NVIDIA's, in ascending order of capability.
std::span<const Architecture> architectures();

// Throws std::invalid_argument for a capability that is neither in that table nor kCdna3.
const Architecture& architecture(int capability);

std::span<const Feature> features();
std::span<const SparseInstruction> sparse_instructions();

}  // namespace twofour::arch
