// Chooses a kernel, and how many blocks share each sum.
#pragma once

#include <vector>

#include "core/problem.hpp"
#include "gpu/device.hpp"

namespace twofour::gpu {

inline constexpr int kMaxSplits = 64;

// What a caller or a search asks for. Empty and 0 leave it to the planner.
struct Choice {
  std::string kernel;
  int splits = 0;
  int stages = 0;
};

struct Schedule {
  const Kernel* kernel;
  int splits;
  Index split_depth;
  Index blocks;
  int resident_blocks;  // on each processor
  Index bytes_in_flight;
  int stages;
  int shared_bytes;
  Index tiles;         // over all splits and batches. Blocks that persist take several
  int cluster_splits;  // `splits` where a cluster adds them up, and otherwise 1

  int cluster_blocks() const {
    return kernel->mapping ? kernel->mapping->cluster_tiles * cluster_splits : 1;
  }
};

// As the product's kernel meets them, so after any quantizing of the inputs.
Types types_of(const core::Problem& problem);

// The kernels on matrix units that can take the problem, less any that has given a wrong result on
// this device. If there are none, the plain one.
std::vector<const Kernel*> kernels_for(const core::Problem& problem, const Device& device);

// Its kernel may not be trusted yet: see trust.hpp.
Schedule choose_schedule(const core::Problem& problem, const Device& device, const Choice& choice);

}  // namespace twofour::gpu
