#include "gpu/convert.hpp"

#include <algorithm>

#include "core/checks.hpp"
#include "core/conversion_checks.hpp"

namespace twofour::gpu {
namespace {

using core::join;

// One matrix, in whichever forms a call has it.
class Conversion {
 public:
  Conversion(std::string_view operation, DType dtype, Index rows, Index cols, const Queue& queue)
      : operation_(operation), stream_(queue.stream), device_(queue.find_device()) {
    kernels = device_.kernels.convert(operation, dtype);
    arguments.rows = rows;
    arguments.cols = cols;
  }

  Strided use(std::string_view what, const MatrixView& view) const {
    check_usable(join(operation_, ": ", what), view, device_);
    return strided(view);
  }

  void use_parts(const SparseView& parts) {
    arguments.values = use("the matrix of values", parts.values);
    arguments.metadata = use("the metadata", parts.metadata);
  }

  // The kernels stride over the matrix, so a few waves of blocks do for any size.
  void run(const void* kernel) const {
    const Index groups = arguments.rows * ceil_div(arguments.cols, 4);
    enqueue(device_,
            {kernel, std::min(ceil_div(groups, kThreads), 64 * device_.processors), stream_},
            &arguments);
  }

  Faults scan(const void* kernel) {
    Faults faults;
    const StreamBuffer found(device_, sizeof faults, stream_);
    arguments.faults = reinterpret_cast<Faults*>(found.data());
    device_.fill(found.data(), 0xFF, sizeof faults, stream_, "check a matrix");
    run(kernel);
    device_.copy(&faults, found.data(), sizeof faults, stream_, "check a matrix");
    return faults;
  }

  std::optional<Position> position_of(unsigned long long fault) const {
    if (fault == Faults::kNone) return {};
    const auto [row, col] = std::div(static_cast<Index>(fault), round_up(arguments.cols, 8));
    return Position{row, col};
  }

  void check_parts() {
    const Faults faults = scan(kernels.scan_parts);
    if (const auto at = position_of(faults.illegal_positions))
      core::fail_illegal_positions(arguments.values.dtype, *at);
    if (const auto at = position_of(faults.nonzero_padding))
      core::fail_nonzero_padding(arguments.cols, *at);
    if (const auto at = position_of(faults.nan)) core::fail_nan("", *at);
  }

  ConvertKernels kernels;
  ConvertArguments arguments;

 private:
  std::string_view operation_;
  Stream stream_;
  const Device& device_;
};

Conversion of_dense(std::string_view operation, const MatrixView& dense, const Queue& queue) {
  Conversion conversion(operation, dense.dtype, dense.rows, dense.cols, queue);
  conversion.arguments.dense = conversion.use("the dense matrix", dense);
  return conversion;
}

}  // namespace

void prune(const MatrixView& in, const MutableMatrixView& out, PruneMethod method, bool check,
           const Queue& queue) {
  core::check_prune(in, out, method);
  Conversion conversion = of_dense("prune", in, queue);
  conversion.arguments.pruned = conversion.use("the output", out);
  conversion.arguments.as_tile = method == PruneMethod::tile;
  if (check) {
    const Faults faults = conversion.scan(conversion.kernels.scan_dense);
    if (const auto at = conversion.position_of(faults.nan)) core::fail_nan("prune", *at);
  }
  conversion.run(conversion.kernels.prune);
}

void compress(const MatrixView& dense, const MutableSparseView& out, bool check,
              const Queue& queue) {
  core::check_compress(dense, out);
  Conversion conversion = of_dense("compress", dense, queue);
  conversion.use_parts(out);
  if (check) {
    const Faults faults = conversion.scan(conversion.kernels.scan_dense);
    if (const auto at = conversion.position_of(faults.dense_group))
      core::fail_dense_group(dense.dtype, *at);
    if (const auto at = conversion.position_of(faults.nan)) core::fail_nan("compress", *at);
  }
  conversion.run(conversion.kernels.compress);
}

void decompress(const SparseView& sparse, const MutableMatrixView& out, bool check,
                const Queue& queue) {
  core::check_input("the sparse matrix", sparse);
  core::check_decompress(sparse, out);
  Conversion conversion = of_dense("decompress", out, queue);
  conversion.use_parts(sparse);
  if (check) conversion.check_parts();
  conversion.run(conversion.kernels.decompress);
}

void map_elements(std::string_view operation, const void* kernel, const MatrixView& in,
                  const MutableMatrixView& out, const Queue& queue) {
  core::check_prune(in, out, PruneMethod::strip);
  Conversion conversion = of_dense(operation, in, queue);
  conversion.arguments.pruned = conversion.use("the output", out);
  conversion.run(kernel);
}

void validate(const SparseView& parts, const Queue& queue) {
  core::check_input("the sparse matrix", parts);
  Conversion conversion("validate", parts.values.dtype, parts.values.rows, parts.cols, queue);
  conversion.use_parts(parts);
  conversion.check_parts();
}

std::optional<Position> find_dense_group(const MatrixView& dense, const Queue& queue) {
  core::check_input("is_sparse: the matrix", dense);
  Conversion conversion = of_dense("is_sparse", dense, queue);
  return conversion.position_of(conversion.scan(conversion.kernels.scan_dense).dense_group);
}

void flag_dense_group(const MatrixView& dense, int* flag, const Queue& queue) {
  const MatrixView flag_view = per_row(flag, DType::i32, 1);
  core::check_input("is_sparse: the matrix", dense);
  core::check_input("is_sparse: the flag", flag_view);
  Conversion conversion = of_dense("is_sparse", dense, queue);
  conversion.use("the flag", flag_view);
  conversion.arguments.flag = flag;
  conversion.run(conversion.kernels.scan_dense);
}

}  // namespace twofour::gpu
