// What the planner expects of the kernels that a copy engine feeds.
#include <algorithm>

#include "cuda/device.hpp"
#include "cuda/kernel_table.hpp"

namespace twofour::cuda {
namespace {

using enum DType;

struct Row {
  std::string_view kernel;
  DType type;
  gpu::Timing timing;
};

// A round takes the longer of two times: that of its operands through shared memory, which the
// tensor cores read once for every 64 rows, and that of their way there from L2.
gpu::Timing estimate(const gpu::Kernel& kernel, const gpu::Mapping& mapping) {
  constexpr int kSharedBytesPerNanosecond = 220;
  constexpr int kL2BytesPerNanosecond = 60;
  constexpr int kSumsPerNanosecond = 16;
  const int input_bytes = kernel.depth * static_cast<int>(size_of(kernel.types.inputs));
  const int values = kernel.rows * input_bytes / 2;
  const int inputs = kernel.cols * input_bytes;
  return {kernel.stages,
          std::max((values + kernel.rows / 64 * inputs) / kSharedBytesPerNanosecond,
                   (values + inputs / mapping.cluster_tiles) / kL2BytesPerNanosecond),
          (mapping.persists ? 0 : 1000) + kernel.rows * kernel.cols / kSumsPerNanosecond, false};
}

}  // namespace

DType timed_as(DType type) { return type == bf16 ? f16 : type == e5m2 ? e4m3 : type; }

gpu::Timing timing_of(const gpu::Kernel& kernel, const gpu::Mapping& mapping) {
  const std::initializer_list<Row> measured = {
#include "cuda/timings.inc"
  };
  const auto* found = std::ranges::find_if(measured, [&](const Row& row) {
    return row.kernel == kernel.name && row.type == timed_as(kernel.types.weights);
  });
  return found != measured.end() ? found->timing : estimate(kernel, mapping);
}

}  // namespace twofour::cuda
