#include "gpu/device.hpp"

#include <algorithm>
#include <limits>

#include "core/checks.hpp"

namespace twofour::gpu {

void check_usable(std::string_view what, const MatrixView& view, const Device& device) {
  if (view.rows == 0 || view.cols == 0) return;
  if (reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) != 0) {
    core::fail(ErrorCode::invalid_argument, what, " is not aligned to its ", name_of(view.dtype),
               " elements, which a GPU needs");
  }
  device.check_pointer(what, view.data);
}

Strided strided(const MatrixView& view, Index batches) {
  const Index size = size_of(view.dtype);
  if (view.rows == 0 || view.cols == 0)
    return {.dtype = view.dtype, .size = static_cast<int>(size)};
  const auto bytes = [&](Index count, Index stride) { return count > 1 ? stride * size : 0; };
  return {static_cast<std::byte*>(const_cast<void*>(view.data)),
          bytes(view.rows, view.row_stride),
          bytes(view.cols, view.col_stride),
          bytes(batches, view.batch_stride),
          view.dtype,
          static_cast<int>(size)};
}

bool has_aligned_rows(const Strided& view, Index cols, Index alignment) {
  const auto start = static_cast<Index>(reinterpret_cast<std::uintptr_t>(view.data));
  return (cols <= 1 || view.col_stride == view.size) &&
         (start | view.row_stride | view.batch_stride) % alignment == 0;
}

bool is_mappable(const Strided& view, Index rows, Index cols) {
  constexpr Index kLongestStride = Index{1} << 40U;
  return has_aligned_rows(view, cols, 16) && (rows == 1 || view.row_stride > 0) &&
         view.batch_stride >= 0 && std::max(view.row_stride, view.batch_stride) < kLongestStride;
}

void check_grid(Index blocks) {
  if (blocks > std::numeric_limits<int>::max()) {
    core::fail(ErrorCode::too_large, "the call needs ", blocks,
               " blocks, but a GPU takes under 2^31");
  }
}

void enqueue(const Device& device, const Launch& launch, const void* arguments) {
  check_grid(launch.blocks);
  if (launch.blocks != 0) device.launch(launch, arguments);
}

}  // namespace twofour::gpu
