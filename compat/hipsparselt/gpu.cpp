// The work on an AMD GPU. Nothing here waits for it. The calls to HIP are left for the program's
// own runtime to define, and our header declares them as AMD's does.
#include <hip/hip_runtime_api.h>

#include "hipsparselt/device.hpp"
#include "shared/backend.hpp"
#include "twofour/hip.hpp"

namespace twofour::compat {
namespace {

hip::Stream stream_of(void* stream) { return static_cast<hip::Stream>(stream); }

void check(hipError_t error, Status status, const char* doing) {
  if (error == hipSuccess) return;
  hipGetLastError();  // it is reported here, and must not surface in the caller's next check
  refuse(status, "HIP failed to ", doing, ": ", hipGetErrorString(error));
}

bool has_nan(DType dtype) { return dtype != DType::i8 && dtype != DType::i32; }

}  // namespace

void amd::run(const Operands& call, void* stream) {
  hip::matmul(call.a, call.b, call.d, call.epilogue,
              {.batches = call.batches, .stream = stream_of(stream)});
}

void amd::zero_nan(const MutableMatrixView& matrix, void* stream) {
  if (has_nan(matrix.dtype)) hip::zero_nan(matrix, matrix, stream_of(stream));
}

std::shared_ptr<void> amd::allocate(std::size_t bytes, void* stream) {
  void* memory = nullptr;
  check(hipMallocAsync(&memory, bytes, stream_of(stream)), Status::alloc_failed, "allocate");
  return {memory, [stream](void* start) { hipFreeAsync(start, stream_of(stream)); }};
}

// Any call says why there is no device, and this one does nothing else.
void backend::check_device() {
  try {
    hip::set_aside_l2(0);
  } catch (const Error& error) {
    const bool is_other_gpu = error.code() == ErrorCode::unsupported;
    refuse(is_other_gpu ? Status::arch_mismatch : Status::not_initialized, error.what());
  }
}

// For the vendor a NaN loses every comparison, and is dropped.
void backend::prune(const MatrixView& in, const MutableMatrixView& out, PruneMethod method,
                    void* stream) {
  if (has_nan(in.dtype)) hip::zero_nan(in, out, stream_of(stream));
  hip::prune(has_nan(in.dtype) ? MatrixView(out) : in, out, method,
             {.stream = stream_of(stream), .check = false});
}

void backend::compress(const MatrixView& dense, const MutableSparseView& out, void* stream) {
  hip::compress(dense, out, {.stream = stream_of(stream), .check = false});
}

void backend::clear_flag(int* flag, void* stream) {
  check(hipMemsetAsync(flag, 0, sizeof *flag, stream_of(stream)), Status::invalid_value,
        "clear the flag, which must be in device memory");
}

void backend::flag_dense_group(const MatrixView& dense, int* flag, void* stream) {
  hip::flag_dense_group(dense, flag, stream_of(stream));
}

}  // namespace twofour::compat
