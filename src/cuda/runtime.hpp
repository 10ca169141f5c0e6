// What every caller of the CUDA runtime needs.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "gpu/device.hpp"

namespace twofour::cuda {

// Throws an Error. `doing` completes "failed to ...".
void check(cudaError_t status, std::string_view doing);

inline cudaStream_t native(gpu::Stream stream) { return static_cast<cudaStream_t>(stream); }

// While it lives, this thread may allocate and wait although a graph is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&other_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&other_); }

 private:
  cudaStreamCaptureMode other_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace twofour::cuda
