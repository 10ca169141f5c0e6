// The work on the CPU. It is done when the call returns, which satisfies the order of any stream.
#include "hipsparselt/device.hpp"
#include "hipsparselt/elements.hpp"
#include "shared/backend.hpp"

namespace twofour::compat::amd {

void run(const Operands& call, void* /*stream*/) {
  matmul(call.a, call.b, call.d, call.epilogue, {.batches = call.batches});
}

void zero_nan(const MutableMatrixView& matrix, void* /*stream*/) {
  copy_with_nan_as_zero(matrix, matrix);
}

std::shared_ptr<void> allocate(std::size_t bytes, void* /*stream*/) {
  return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
}

}  // namespace twofour::compat::amd

namespace twofour::compat::backend {

void check_device() {}

// The library refuses to rank a NaN. For the vendor it loses every comparison, and is dropped.
void prune(const MatrixView& in, const MutableMatrixView& out, PruneMethod method,
           void* /*stream*/) {
  try {
    twofour::prune(in, out, method);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_data) throw;
    copy_with_nan_as_zero(in, out);
    twofour::prune(out, out, method);
  }
}

// The vendor checks for neither NaN nor over-full groups.
void compress(const MatrixView& dense, const MutableSparseView& out, void* /*stream*/) {
  compress_unchecked(dense, out);
}

void clear_flag(int* flag, void* /*stream*/) { *flag = 0; }

void flag_dense_group(const MatrixView& dense, int* flag, void* /*stream*/) {
  if (*flag == 0 && !is_sparse(dense)) *flag = 1;
}

}  // namespace twofour::compat::backend
