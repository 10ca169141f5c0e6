#include "cuda/tensor_map.hpp"

#include <cuda.h>

#include "core/checks.hpp"
#include "cuda/runtime.hpp"

namespace twofour::cuda {
namespace {

using Encode = decltype(&cuTensorMapEncodeTiled);

// Through the runtime, so that this library loads where there is no driver.
Encode find_encoder() {
  constexpr unsigned kFirstVersion = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kFirstVersion,
                                         cudaEnableDefault),
        "find the driver's tensor maps");
  if (function == nullptr) core::fail(ErrorCode::device, "the CUDA driver has no tensor maps");
  return reinterpret_cast<Encode>(function);
}

}  // namespace

gpu::TensorMap tensor_map(const gpu::MappedMatrix& matrix) {
  static const Encode encode = find_encoder();
  const auto& [view, rows, cols, batches, box] = matrix;
  // An axis of one element has no stride, but the driver wants one.
  const auto stride = [](Index bytes) -> cuuint64_t { return bytes != 0 ? bytes : 16; };
  const auto number = [](Index count) { return static_cast<cuuint32_t>(count); };
  const std::array<cuuint64_t, 3> sizes{number(cols), number(rows), number(batches)};
  const std::array strides{stride(view.row_stride), stride(view.batch_stride)};
  const std::array<cuuint32_t, 3> box_sizes{number(box.row_bytes / view.size), number(box.rows), 1};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};

  gpu::TensorMap map{};
  static_assert(sizeof map == sizeof(CUtensorMap) &&
                alignof(gpu::TensorMap) >= alignof(CUtensorMap));
  const CUresult status =
      encode(reinterpret_cast<CUtensorMap*>(&map),
             view.size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
             : view.size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                              : CU_TENSOR_MAP_DATA_TYPE_UINT32,
             sizes.size(), view.data, sizes.data(), strides.data(), box_sizes.data(), steps.data(),
             CU_TENSOR_MAP_INTERLEAVE_NONE,
             box.row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
             : box.row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                   : CU_TENSOR_MAP_SWIZZLE_NONE,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    core::fail(ErrorCode::device, "the CUDA driver failed to map a matrix of ",
               core::shape_text(rows, cols), ", with error ", static_cast<int>(status));
  }
  return map;
}

}  // namespace twofour::cuda
