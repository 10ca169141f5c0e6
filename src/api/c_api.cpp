// The C ABI.
#include <cstdio>
#include <memory>
#include <tuple>

#include "api/c_abi.hpp"
#include "twofour/twofour.hpp"

namespace {

using namespace twofour;
using namespace twofour::c_abi;

// A fixed array, so that reporting a lack of memory needs none.
thread_local char last_error[512];

twofour_matrix from_view(const MatrixView& m) {
  return {m.data,        static_cast<twofour_dtype>(m.dtype),
          m.rows,        m.cols,
          m.row_stride,  m.col_stride,
          m.batch_stride};
}

// Calls matmul or plan_matmul.
template <class Function>
auto call_product(Function function, const twofour_operand* a, const twofour_operand* b,
                  const twofour_matrix* d, const twofour_options* given) {
  const twofour_options o = given != nullptr ? *given : twofour_default_options();
  return function(
      operand_of("a", a), operand_of("b", b), view_of("d", d), epilogue_of(o),
      {o.batches, o.threads, text_of(o.isa), text_of(o.kernel), o.quantize_inputs != 0});
}

template <class Make>
twofour_status create(twofour_sparse** out, const Make& make) noexcept {
  return guarded([&] {
    required("out", out) = nullptr;
    *out = std::make_unique<twofour_sparse>(twofour_sparse{make()}).release();
  });
}

}  // namespace

twofour_status twofour::report_status(twofour_status status, const char* message) noexcept {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

const char* twofour_last_error(void) { return last_error; }
const char* twofour_version(void) { return TWOFOUR_VERSION; }

twofour_status twofour_set_num_threads(int threads) {
  return guarded([&] { set_num_threads(threads); });
}

twofour_status twofour_get_num_threads(int* threads) {
  return guarded([&] { required("threads", threads) = get_num_threads(); });
}

twofour_status twofour_set_thread_pool(int threads, twofour_run run, void* context) {
  return guarded([&] { set_thread_pool({threads, run, context}); });
}

twofour_matrix twofour_row_major(const void* data, twofour_dtype dtype, int64_t rows, int64_t cols,
                                 int64_t ld) {
  return from_view(row_major(data, static_cast<DType>(dtype), rows, cols, ld));
}

twofour_matrix twofour_col_major(const void* data, twofour_dtype dtype, int64_t rows, int64_t cols,
                                 int64_t ld) {
  return from_view(col_major(data, static_cast<DType>(dtype), rows, cols, ld));
}

twofour_parts twofour_row_major_parts(const void* values, const void* metadata, twofour_dtype dtype,
                                      int64_t rows, int64_t cols) {
  const SparseView view = sparse_view(values, metadata, static_cast<DType>(dtype), rows, cols);
  return {from_view(view.values), from_view(view.metadata), cols};
}

twofour_status twofour_prune(const twofour_matrix* in, const twofour_matrix* out,
                             twofour_prune_method method) {
  return guarded(
      [&] { prune(view_of("in", in), view_of("out", out), static_cast<PruneMethod>(method)); });
}

twofour_status twofour_is_sparse(const twofour_matrix* dense, int* result) {
  return guarded([&] { required("result", result) = is_sparse(view_of("dense", dense)) ? 1 : 0; });
}

twofour_status twofour_parts_compress(const twofour_matrix* dense, const twofour_parts* out) {
  return guarded([&] { compress(view_of("dense", dense), view_of("out", out)); });
}

twofour_status twofour_parts_validate(const twofour_parts* parts) {
  return guarded([&] { validate(view_of("parts", parts)); });
}

twofour_status twofour_parts_decompress(const twofour_parts* parts, const twofour_matrix* out) {
  return guarded([&] { decompress(view_of("parts", parts), view_of("out", out)); });
}

twofour_status twofour_compress(const twofour_matrix* dense, twofour_sparse** out) {
  return create(out, [&] { return compress(view_of("dense", dense)); });
}

twofour_status twofour_sparse_from_parts(const twofour_parts* parts, twofour_sparse** out) {
  return create(out, [&] { return SparseMatrix::from_parts(view_of("parts", parts)); });
}

twofour_status twofour_sparse_to_parts(const twofour_sparse* sparse, const twofour_parts* out) {
  return guarded([&] { required("sparse", sparse).matrix.to_parts(view_of("out", out)); });
}

twofour_status twofour_sparse_info(const twofour_sparse* sparse, int64_t* rows, int64_t* cols,
                                   twofour_dtype* dtype) {
  return guarded([&] {
    const SparseMatrix& matrix = required("sparse", sparse).matrix;
    if (rows != nullptr) *rows = matrix.rows();
    if (cols != nullptr) *cols = matrix.cols();
    if (dtype != nullptr) *dtype = static_cast<twofour_dtype>(matrix.dtype());
  });
}

twofour_status twofour_decompress(const twofour_sparse* sparse, const twofour_matrix* out) {
  return guarded([&] { decompress(required("sparse", sparse).matrix, view_of("out", out)); });
}

void twofour_sparse_free(twofour_sparse* sparse) { delete sparse; }

twofour_status twofour_quantize(const twofour_sparse* sparse, int bits, int64_t group_size,
                                twofour_sparse** out) {
  return create(out,
                [&] { return quantize(required("sparse", sparse).matrix, {bits, group_size}); });
}

twofour_status twofour_sparse_from_codes(const twofour_parts* codes, const twofour_matrix* scales,
                                         int bits, int64_t group_size, twofour_sparse** out) {
  return create(out, [&] {
    return SparseMatrix::from_codes(view_of("codes", codes), view_of("scales", scales),
                                    {bits, group_size});
  });
}

twofour_status twofour_sparse_quantization(const twofour_sparse* sparse, int* bits,
                                           int64_t* group_size) {
  return guarded([&] {
    const Quantization found =
        required("sparse", sparse).matrix.quantization().value_or(Quantization{0, 0});
    std::tie(required("bits", bits), required("group_size", group_size)) =
        std::pair(found.bits, found.group_size);
  });
}

twofour_status twofour_sparse_to_scales(const twofour_sparse* sparse, const twofour_matrix* out) {
  return guarded([&] { required("sparse", sparse).matrix.to_scales(view_of("out", out)); });
}

twofour_options twofour_default_options(void) {
  const Epilogue epilogue;
  twofour_options options{};
  options.alpha = epilogue.alpha;
  options.beta = epilogue.beta;
  options.threshold = epilogue.activation.threshold;
  options.bound = epilogue.activation.bound;
  options.slope = epilogue.activation.slope;
  options.input_scale = epilogue.activation.input_scale;
  options.output_scale = epilogue.activation.output_scale;
  options.batches = MatmulOptions().batches;
  return options;
}

twofour_status twofour_matmul(const twofour_operand* a, const twofour_operand* b,
                              const twofour_matrix* d, const twofour_options* options) {
  return guarded([&] { call_product(matmul, a, b, d, options); });
}

twofour_status twofour_plan_matmul(const twofour_operand* a, const twofour_operand* b,
                                   const twofour_matrix* d, const twofour_options* options,
                                   char* text, size_t size) {
  return guarded([&] {
    const Plan plan = call_product(plan_matmul, a, b, d, options);
    std::snprintf(&required("text", text), size, "%s", to_string(plan).c_str());
  });
}
