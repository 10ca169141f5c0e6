// Entry points: the one function of the driver that programs reach through the runtime.
#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "machine/tensor_map.hpp"
#include "runtime/call.hpp"
#include "runtime/settings.hpp"

namespace twofour::emulator {
namespace {

Word size_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32: return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 8;
    default: stop("unsupported: tensor maps that flush or unpack their elements are not emulated");
  }
}

CUresult encode_tiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t axes, void* address,
                      const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                      const cuuint32_t* steps, CUtensorMapInterleave interleave,
                      CUtensorMapSwizzle swizzle_mode, CUtensorMapL2promotion /*promotion*/,
                      CUtensorMapFloatOOBfill fill) {
  if (settings().device.target < 90) return CUDA_ERROR_NOT_SUPPORTED;
  TensorMap map{.address = reinterpret_cast<Word>(address),
                .axes = static_cast<std::uint8_t>(axes <= TensorMap::kMostAxes ? axes : 0),
                .rounds_to_tf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  switch (swizzle_mode) {
    case CU_TENSOR_MAP_SWIZZLE_NONE: break;
    case CU_TENSOR_MAP_SWIZZLE_32B: map.swizzle_bytes = 32; break;
    case CU_TENSOR_MAP_SWIZZLE_64B: map.swizzle_bytes = 64; break;
    case CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B: map.swizzle_chunk = 32; [[fallthrough]];
    case CU_TENSOR_MAP_SWIZZLE_128B: map.swizzle_bytes = 128; break;
    default: stop("unsupported: this swizzle of a tensor map is not emulated");
  }
  for (unsigned axis = 0; axis < map.axes; ++axis) {
    map.sizes[axis] = sizes[axis];
    map.strides[axis] = axis == 0 ? size_of(type) : strides[axis - 1];
    map.box[axis] = static_cast<std::uint16_t>(std::min(box[axis], 257U));
  }
  if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ||
      std::any_of(steps, steps + map.axes, [](cuuint32_t step) { return step != 1; })) {
    stop(
        "unsupported: tensor maps that interleave, skip elements or fill with NaN are not "
        "emulated");
  }
  const std::string flaw =
      reinterpret_cast<Word>(result) % 64 != 0 ? "the map does not start on 64 bytes" : map.flaw();
  if (!flaw.empty()) {
    std::fprintf(stderr,
                 "twofour-emulator: cuTensorMapEncodeTiled returns CUDA_ERROR_INVALID_VALUE: %s\n",
                 flaw.c_str());
    return CUDA_ERROR_INVALID_VALUE;
  }
  *result = {};
  std::memcpy(result, &map, sizeof map);
  return CUDA_SUCCESS;
}

}  // namespace
}  // namespace twofour::emulator

using namespace twofour::emulator;

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* outcome) {
  return call([&] {
    const bool is_known = std::string_view(&at(symbol)) == "cuTensorMapEncodeTiled";
    at(function) = is_known ? reinterpret_cast<void*>(encode_tiled) : nullptr;
    if (outcome)
      *outcome = is_known ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}
