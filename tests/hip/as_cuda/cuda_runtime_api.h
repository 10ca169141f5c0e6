// With this folder on the include path, the suites in tests/cuda test the HIP back end.
#pragma once

#include <hip/hip_runtime_api.h>

#define CUstream_st ihipStream_t
#define cudaError_t hipError_t
#define cudaSuccess hipSuccess
#define cudaGetErrorString hipGetErrorString
#define cudaGetLastError hipGetLastError
#define cudaDeviceSynchronize hipDeviceSynchronize

#define cudaMalloc hipMalloc
#define cudaMallocManaged hipMallocManaged
#define cudaMemcpy hipMemcpy
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice

#define cudaStream_t hipStream_t
#define cudaStreamCreateWithFlags hipStreamCreateWithFlags
#define cudaStreamNonBlocking hipStreamNonBlocking

#define cudaGraph_t hipGraph_t
#define cudaGraphExec_t hipGraphExec_t
#define cudaStreamBeginCapture hipStreamBeginCapture
#define cudaStreamCaptureModeGlobal hipStreamCaptureModeGlobal
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaGraphGetNodes hipGraphGetNodes
#define cudaGraphInstantiate hipGraphInstantiateWithFlags
#define cudaGraphLaunch hipGraphLaunch

// HIP warns of a status that is dropped, as these are.
inline void cudaFree(void* memory) { static_cast<void>(hipFree(memory)); }
inline void cudaStreamDestroy(hipStream_t stream) { static_cast<void>(hipStreamDestroy(stream)); }
inline void cudaGraphDestroy(hipGraph_t graph) { static_cast<void>(hipGraphDestroy(graph)); }
inline void cudaGraphExecDestroy(hipGraphExec_t graph) {
  static_cast<void>(hipGraphExecDestroy(graph));
}
