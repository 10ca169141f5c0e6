// One library's way to compute  outputs [n, m] = inputs [n, k] transposed(weights [m, k]).
#pragma once

#include <cuda_runtime_api.h>
#include <library_types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "twofour/cuda.hpp"

namespace twofour::bench {

using Index = std::int64_t;

// Success is 0 in CUDA and in each of its libraries.
template <class Status>
void require(Status status, const std::string& what) {
  if (status != Status{}) throw std::runtime_error(what + " gave status " + std::to_string(status));
}

using Memory = std::shared_ptr<std::byte>;

inline Memory allocate(std::size_t bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)), "cudaMalloc");
  return {static_cast<std::byte*>(memory), cudaFree};
}

// cuSPARSELt wants a multiple of this many input vectors, so there is room for them.
inline constexpr int kVectorStep = 16;

struct Case {
  DType dtype;
  int m;
  int n;
  int k;
  const void* weights;  // dense and pruned
  const void* inputs;
  void* outputs;
  int copies;  // of the weights, which calls take in turn so that none finds its own in L2
  cudaStream_t stream;

  int padded_n() const {
    const int step = kVectorStep / static_cast<int>(size_of(dtype));
    return (n + step - 1) / step * step;
  }

  // What every library can write for these inputs.
  DType output_type() const {
    return dtype == DType::i8 ? DType::i32 : dtype == DType::tf32 ? DType::f32 : DType::f16;
  }

  // `fill` makes the library's own form of the weights.
  std::vector<Memory> make_copies(std::size_t bytes,
                                  const std::function<void(std::byte*)>& fill) const {
    const std::size_t apart = (bytes + 1023) / 1024 * 1024;
    const Memory all = allocate(apart * copies);
    std::vector<Memory> made;
    made.reserve(copies);
    while (std::ssize(made) < copies)
      fill(made.emplace_back(all, all.get() + apart * made.size()).get());
    return made;
  }
};

inline cudaDataType cuda_type(DType dtype) {
  switch (dtype) {
    case DType::f16: return CUDA_R_16F;
    case DType::i8: return CUDA_R_8I;
    case DType::e4m3: return CUDA_R_8F_E4M3;
    case DType::i32: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

struct Candidate {
  std::function<void(int copy)> run;
  std::string plan = {};
};

// The weights as twofour takes them.
class Compressed {
 public:
  explicit Compressed(const Case& problem);

  Candidate planned(cuda::MatmulOptions options = {}) const;
  Candidate searched() const;

 private:
  template <class Function>
  auto call(const Function& function, int copy, const cuda::MatmulOptions& options) const;
  MutableSparseView parts(std::byte* at) const;

  Case problem_;
  std::vector<Memory> copies_;
};

// One for each of the first algorithms that cuBLASLt's heuristic offers.
std::vector<Candidate> cublas(const Case& problem);
// After its own search.
std::vector<Candidate> cusparselt(const Case& problem);

}  // namespace twofour::bench
