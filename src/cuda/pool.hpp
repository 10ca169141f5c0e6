// Memory for calls that are given no workspace.
#pragma once

#include "cuda/runtime.hpp"

namespace twofour::cuda {

class Pool {
 public:
  // For a device without pools, such as a virtual one. Giving memory back then waits for it.
  Pool() = default;

  // Not the device's default pool, which hands its memory back to the driver at each wait. This one
  // lasts as long as the process.
  explicit Pool(int device);

  void* allocate(Index bytes, cudaStream_t stream) const;
  void release(void* memory, cudaStream_t stream) const noexcept;

 private:
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace twofour::cuda
