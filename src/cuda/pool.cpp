#include "cuda/pool.hpp"

#include "core/checks.hpp"

namespace twofour::cuda {

Pool::Pool(int device) {
  std::uint64_t most_kept_bytes = 256U << 20U;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  const RelaxedCapture relaxed;
  check(cudaMemPoolCreate(&pool_, &properties), "create a memory pool");
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &most_kept_bytes),
        "create a memory pool");
}

void* Pool::allocate(Index bytes, cudaStream_t stream) const {
  void* memory = nullptr;
  const cudaError_t status = pool_ != nullptr
                                 ? cudaMallocFromPoolAsync(&memory, bytes, pool_, stream)
                                 : cudaMalloc(&memory, bytes);
  if (status != cudaSuccess) check(status, core::join("allocate ", bytes, " bytes"));
  return memory;
}

void Pool::release(void* memory, cudaStream_t stream) const noexcept {
  if (pool_ != nullptr) {
    cudaFreeAsync(memory, stream);
  } else {
    cudaStreamSynchronize(stream);
    cudaFree(memory);
  }
}

}  // namespace twofour::cuda
