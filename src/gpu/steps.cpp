#include "gpu/steps.hpp"

#include <algorithm>

#include "core/checks.hpp"
#include "core/outliers.hpp"
#include "core/views.hpp"

namespace twofour::gpu {
namespace {

using core::Problem;

// Of the pieces that a kernel's main loop copies.
constexpr Index kOperandAlignment = 16;
constexpr Index kMetadataAlignment = 8;

// Scales that are the same all along K can wait until the sum is complete.
bool scales_sums(const core::SparseOperand& weights) {
  return weights.quantization && !weights.encoding.is_nibbles && !weights.is_transposed;
}

// Whether each output depends only on its sum and its row of weights, and a copy engine can store
// it.
bool is_plain_layer(const Finish& finish) {
  const Strided& out = finish.out;
  const bool has_type = finish.is_exact ? !finish.has_formula
                                        : out.dtype == DType::f16 || out.dtype == DType::bf16 ||
                                              out.dtype == DType::f32;
  return has_type && finish.is_turned && !finish.activates &&
         finish.first_varying == finish.term_count && Index{finish.cols} * out.size % 16 == 0 &&
         is_mappable(out, finish.rows, finish.cols);
}

}  // namespace

Steps::Steps(const Problem& problem, const Schedule& schedule, std::byte* workspace)
    : problem_(problem),
      schedule_(schedule),
      workspace_(reinterpret_cast<std::uintptr_t>(workspace)) {
  if (schedule.blocks == 0) return;
  const core::SparseOperand& weights = problem.weights;
  product_.values = readable(weights.view.values, kOperandAlignment, copies_weights_);
  product_.metadata = readable(weights.view.metadata, kMetadataAlignment, copies_weights_);
  if (weights.quantization && !scales_sums(weights)) {
    product_.scales = strided(weights.scales, problem.batches);
    product_.groups = ScaleGroups::of(weights.quantization->group_size);
  }

  const MatrixView inputs = transposed(problem.inputs);
  product_.inputs = problem.quantize_inputs ? strided(quantize(inputs), problem.batches)
                                            : readable(inputs, kOperandAlignment, copies_inputs_);
  product_.m = static_cast<int>(problem.m);
  product_.n = static_cast<int>(problem.n);
  product_.k = static_cast<int>(problem.k);
  product_.batches = static_cast<int>(problem.batches);
  product_.split_depth = static_cast<int>(schedule.split_depth);
  product_.is_transposed = weights.is_transposed;
  product_.finish = schedule.splits == schedule.cluster_splits && !quantize_
                        ? make_finish()
                        : store_raw_sums(make_finish());
}

// Row-major, with rows in whole sectors. One matrix serves all batches.
MatrixView Steps::reserve(DType dtype, Index rows, Index cols, Index batches) {
  constexpr Index kSector = 32;
  const Index pitch = round_up(cols * size_of(dtype), kSector) / size_of(dtype);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): there is no pointer to add to while sizing
  const auto* start = reinterpret_cast<const void*>(workspace_ + used_);
  used_ += batches * rows * pitch * size_of(dtype);
  return {start, dtype, rows, cols, pitch, 1, batches > 1 ? rows * pitch : 0};
}

// Batches that repeat are copied once, and so are rows, unless a copy engine is to read them.
MatrixView Steps::copy_of(const MatrixView& view) {
  const Index rows = view.row_stride != 0 || schedule_.kernel->mapping ? view.rows : 1;
  const Index batches = view.batch_stride != 0 ? problem_.batches : 1;
  MatrixView copy = reserve(view.dtype, rows, view.cols, batches);
  copies_.push_back({{strided(view, batches), strided(copy, batches), static_cast<int>(rows),
                      static_cast<int>(view.cols)},
                     batches});
  if (rows == 1) copy.row_stride = 0;
  copy.rows = view.rows;
  return copy;
}

// Blocks write the output while others still read, so what shares its memory is copied too. So is
// tf32 that would go to the tensor cores through no register: the copy rounds it.
Strided Steps::readable(const MatrixView& view, Index alignment, bool& was_copied) {
  const Strided as_given = strided(view, problem_.batches);
  const Kernel& kernel = *schedule_.kernel;
  const bool fits = kernel.mapping
                        ? is_mappable(as_given, view.rows, view.cols) && view.dtype != DType::tf32
                        : kernel.is_plain() || has_aligned_rows(as_given, view.cols, alignment);
  if (fits && !core::may_overlap(view, problem_.out, problem_.batches)) return as_given;
  was_copied = true;
  return strided(copy_of(view), problem_.batches);
}

MatrixView Steps::quantize(const MatrixView& inputs) {
  const Index batches = problem_.batches;
  const MatrixView codes = reserve(DType::i8, problem_.n, problem_.k, batches);
  const MatrixView scales = reserve(DType::f32, 1, problem_.n, batches);
  const MatrixView outliers =
      reserve(DType::i32, problem_.n, 2 * Index{core::kMostOutliers}, batches);
  quantize_ = {{strided(inputs, batches), strided(codes, batches), static_cast<int>(problem_.n),
                static_cast<int>(problem_.k)},
               strided(scales, batches),
               strided(outliers, batches)};
  input_scales_ = {scales.data, DType::f32, problem_.m, problem_.n, 0, 1, scales.batch_stride};
  copies_inputs_ = true;
  return codes;
}

Finish Steps::make_finish() {
  const Epilogue& epilogue = problem_.epilogue;
  const Index batches = problem_.batches;
  const bool is_turned = problem_.n == 1 || (problem_.m > 1 && core::is_column_major(problem_.out));
  const auto turn = [&](const MatrixView& view) { return is_turned ? transposed(view) : view; };
  const MatrixView out = turn(problem_.out);

  Finish finish{.out = strided(out, batches),
                .rows = static_cast<int>(out.rows),
                .cols = static_cast<int>(out.cols),
                .is_turned = is_turned,
                .is_exact = schedule_.kernel->sums_integers && core::stays_in_integers(problem_),
                .wrap = epilogue.wrap,
                .activates = !core::is_identity(epilogue.activation),
                .alpha = epilogue.alpha,
                .beta = epilogue.beta,
                .activation = epilogue.activation,
                .terms = {}};
  finish.is_packed = has_aligned_rows(finish.out, out.cols, Index{kRun} * finish.out.size);

  const auto add = [&](Role role, const MatrixView& view) {
    Term& term = finish.terms.at(finish.term_count++) = {strided(view, batches), role};
    if (finish.is_exact) term.view.dtype = DType::f32;  // which loads as it is
  };
  // A term that is the output itself needs no copy: each element is read before it is written.
  const auto add_given = [&](Role role, const std::optional<MatrixView>& view) {
    if (!view) return;
    const bool is_in_the_way = core::may_overlap(*view, problem_.out, batches) &&
                               !core::same_elements(*view, problem_.out, batches);
    add(role, is_in_the_way ? copy_of(turn(*view)) : turn(*view));
  };
  if (scales_sums(problem_.weights)) {
    MatrixView scales = problem_.weights.scales;
    scales.cols = problem_.n;
    scales.col_stride = 0;
    add(Role::weight_scale, turn(scales));
  }
  if (input_scales_) add(Role::input_scale, turn(*input_scales_));
  add_given(Role::alpha, epilogue.alphas);
  add_given(Role::beta, epilogue.betas);
  add_given(Role::c, epilogue.c);
  add_given(Role::bias, epilogue.bias);

  const auto terms = std::span(finish.terms).first(finish.term_count);
  const auto varying =
      std::ranges::partition(terms, [](const Term& term) { return term.view.row_stride == 0; });
  finish.first_varying = finish.term_count - static_cast<int>(varying.size());
  finish.has_formula = finish.term_count != 0 || epilogue.alpha != 1;
  return finish;
}

// Leaves `finish` to a last step, and gives the product one that only stores. Rows are stored in
// whole runs, so the last step reads nothing that was not written.
Finish Steps::store_raw_sums(const Finish& finish) {
  const bool are_integers = schedule_.kernel->sums_integers;
  const int splits = schedule_.splits / schedule_.cluster_splits;
  const Index layers = splits * problem_.batches;
  const Index cols = round_up(finish.cols, kRun);
  const Strided sums =
      strided(reserve(are_integers ? DType::i32 : DType::f32, finish.rows, cols, layers), layers);
  reduce_ = {sums, splits, product_.batches, finish};
  return {.out = sums,
          .rows = finish.rows,
          .cols = static_cast<int>(cols),
          .is_turned = finish.is_turned,
          .is_packed = true,
          .is_exact = are_integers,
          .activation = {},
          .terms = {}};
}

MappedArguments Steps::mapped_arguments(const Device& device, const Mapping& mapping) const {
  const auto map = [&](const Strided& view, Index rows, Index cols, Index batches, const Box& box) {
    return device.map({view, rows, cols, view.batch_stride != 0 ? batches : 1, box});
  };
  const SparseView& weights = problem_.weights.view;
  const Index batches = problem_.batches;
  const Finish& finish = product_.finish;
  const bool has_out_map = mapping.out_column_bytes != 0 && is_plain_layer(finish);
  const Box out_box{128, mapping.out_column_bytes / finish.out.size};
  const Index layers = schedule_.splits / schedule_.cluster_splits * batches;
  return {.product = product_,
          .tiles = static_cast<unsigned>(schedule_.tiles),
          .stages = schedule_.stages,
          .cluster_splits = schedule_.cluster_splits,
          .has_out_map = has_out_map,
          .values = map(product_.values, problem_.m, weights.values.cols, batches, mapping.values),
          .metadata =
              map(product_.metadata, problem_.m, weights.metadata.cols, batches, mapping.metadata),
          .inputs = map(product_.inputs, problem_.n, problem_.k, batches, mapping.inputs),
          .out = has_out_map ? map(finish.out, finish.rows, finish.cols, layers, out_box)
                             : TensorMap{}};
}

void Steps::launch_product(const Device& device, Stream stream,
                           const std::optional<Window>& window) const {
  if (schedule_.tiles == 0) return;
  check_grid(schedule_.tiles);
  const Kernel& kernel = *schedule_.kernel;
  const Launch launch{kernel.function,
                      schedule_.blocks,
                      stream,
                      kernel.threads,
                      schedule_.shared_bytes,
                      window,
                      schedule_.cluster_blocks(),
                      kernel.mapping.has_value()};
  if (!kernel.mapping) return device.launch(launch, &product_);
  const MappedArguments arguments = mapped_arguments(device, *kernel.mapping);
  device.launch(launch, &arguments);
}

// Calls `visit(kernel, blocks, arguments)`.
template <class Visit>
void Steps::for_each_launch(const KernelTable& kernels, const Visit& visit) const {
  for (const auto& [copy, batches] : copies_) {
    visit(kernels.copy, ceil_div(copy.rows, kCopyTile) * ceil_div(copy.cols, kCopyTile) * batches,
          &copy);
  }
  if (quantize_) visit(kernels.quantize, problem_.n * problem_.batches, &*quantize_);
  visit(schedule_.kernel->function, schedule_.blocks, &product_);
  if (!reduce_) return;
  const bool sums_integers = schedule_.kernel->sums_integers;
  const Finish& finish = reduce_->finish;
  const Index blocks =
      ceil_div(finish.rows, kReduceRows) * ceil_div(finish.cols, kReduceCols) * problem_.batches;
  if (!quantize_) return visit(kernels.reduce(sums_integers), blocks, &*reduce_);
  const OutlierArguments arguments{*reduce_, product_, quantize_->outliers};
  visit(kernels.reduce_with_outliers(sums_integers), blocks, &arguments);
}

void Steps::load_kernels(const Device& device) const {
  for_each_launch(device.kernels,
                  [&](const void* kernel, Index, const void*) { device.load(kernel); });
}

void Steps::run(const Device& device, Stream stream, const std::optional<Window>& window) const {
  for_each_launch(device.kernels, [&](const void* kernel, Index blocks, const void* arguments) {
    if (arguments == &product_) return launch_product(device, stream, window);
    enqueue(device, {kernel, blocks, stream}, arguments);
  });
}

}  // namespace twofour::gpu
