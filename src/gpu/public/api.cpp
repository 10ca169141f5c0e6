// <twofour/cuda.hpp> or <twofour/hip.hpp>. Each back end compiles this with its own maker.hpp.
#include "core/checks.hpp"
#include "gpu/convert.hpp"
#include "gpu/matmul.hpp"
#include "gpu/search.hpp"
#include "gpu/upload.hpp"
#include "maker.hpp"

namespace twofour::TWOFOUR_MAKER {
namespace {

static_assert(kMaxProductSize == gpu::kMaxProductSize);
static_assert(kMaxSplits == gpu::kMaxSplits);

gpu::Queue on(Stream stream) { return {current_device, stream}; }

gpu::MatmulOptions options_of(const MatmulOptions& options) {
  const auto& [batches, stream, workspace, kernel, splits, quantize_inputs, pin_weights, stages] =
      options;
  return {batches, stream, workspace, kernel, splits, quantize_inputs, pin_weights, stages};
}

Plan plan_of(const gpu::Plan& plan) {
  const gpu::Schedule& schedule = plan.schedule;
  const gpu::Kernel& kernel = *schedule.kernel;
  const gpu::Device& device = current_device();
  return {.kernel = std::string(kernel.name),
          .arithmetic = std::string(name_of(plan.arithmetic)),
          .capability = current_capability(),
          .multiprocessors = static_cast<int>(device.processors),
          .tile_rows = kernel.rows,
          .tile_cols = kernel.cols,
          .tile_depth = kernel.depth,
          .stages = schedule.stages,
          .splits = schedule.splits,
          .blocks = schedule.blocks,
          .blocks_per_sm = schedule.resident_blocks,
          .bytes_in_flight = schedule.bytes_in_flight,
          .bytes_needed = device.bytes_needed,
          .copies_weights = plan.copies_weights,
          .copies_inputs = plan.copies_inputs,
          .workspace_bytes = plan.workspace_bytes};
}

}  // namespace

bool is_available() noexcept {
  try {
    current_device();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

DeviceMatrix::DeviceMatrix(const SparseMatrix& host) : operand_(SparseView{}) {
  gpu::Uploaded uploaded = gpu::upload(host, current_device());
  memory_ = std::move(uploaded.memory);
  operand_ = uploaded.operand;
}

void prune(const MatrixView& in, const MutableMatrixView& out, PruneMethod method,
           const ConvertOptions& options) {
  gpu::prune(in, out, method, options.check, on(options.stream));
}

void compress(const MatrixView& dense, const MutableSparseView& out,
              const ConvertOptions& options) {
  gpu::compress(dense, out, options.check, on(options.stream));
}

void decompress(const SparseView& sparse, const MutableMatrixView& out,
                const ConvertOptions& options) {
  gpu::decompress(sparse, out, options.check, on(options.stream));
}

void validate(const SparseView& parts, Stream stream) { gpu::validate(parts, on(stream)); }

std::optional<Position> find_dense_group(const MatrixView& dense, Stream stream) {
  return gpu::find_dense_group(dense, on(stream));
}

void flag_dense_group(const MatrixView& dense, int* flag, Stream stream) {
  gpu::flag_dense_group(dense, flag, on(stream));
}

std::string to_string(const Plan& plan) {
  using core::join;
  return join(kName, " ", kArchitecturePrefix, plan.capability, " ", plan.kernel, " in ",
              plan.arithmetic, ", tile ", plan.tile_rows, "x", plan.tile_cols, "x", plan.tile_depth,
              plan.splits > 1 ? join(", K in ", plan.splits, " splits") : "", ", ", plan.blocks,
              plan.blocks == 1 ? " block on " : " blocks on ", plan.multiprocessors, " ",
              kProcessors, plan.copies_weights ? ", copies the weights" : "",
              plan.copies_inputs ? ", copies the inputs" : "");
}

std::string describe(const gpu::Plan& plan) { return to_string(plan_of(plan)); }

Plan plan_matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
                 const Epilogue& epilogue, const MatmulOptions& options) {
  const gpu::MatmulOptions given = options_of(options);
  return plan_of(
      gpu::plan_matmul(gpu::make_problem(a, b, d, epilogue, given), given, current_device));
}

void matmul(const Operand& a, const Operand& b, const MutableMatrixView& d,
            const Epilogue& epilogue, const MatmulOptions& options) {
  const gpu::MatmulOptions given = options_of(options);
  gpu::matmul(gpu::make_problem(a, b, d, epilogue, given), given, current_device, describe);
}

Plan search(const Operand& a, const Operand& b, const MutableMatrixView& d,
            const Epilogue& epilogue, const MatmulOptions& options) {
  const gpu::MatmulOptions given = options_of(options);
  return plan_of(gpu::search(gpu::make_problem(a, b, d, epilogue, given), given, current_device));
}

std::string save_searches() { return gpu::save_searches(); }
void load_searches(std::string_view text) { gpu::load_searches(text); }
void forget_searches() { gpu::forget_searches(); }

}  // namespace twofour::TWOFOUR_MAKER
