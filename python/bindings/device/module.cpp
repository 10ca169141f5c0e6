// twofour._cuda or twofour._hip: a GPU's back end over raw addresses. The Python side owns all
// memory, and makes the right device current.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "gpu/matmul.hpp"
#include "maker.hpp"
#include "twofour/error.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace twofour;
namespace maker = twofour::TWOFOUR_MAKER;

namespace {

using Address = std::uintptr_t;
using Sizes = std::vector<std::int64_t>;
using Tensor = std::tuple<Address, int, Sizes, Sizes>;   // with its DType, shape and strides
using Parts = std::tuple<Tensor, Tensor, std::int64_t>;  // values, metadata, dense columns
using Scaling = std::tuple<Tensor, int, std::int64_t>;   // scales, bits, group size
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T>
T* pointer_at(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

maker::Stream stream_at(Address address) {
  return pointer_at<std::remove_pointer_t<maker::Stream>>(address);
}

std::int64_t batches_of(const Tensor& tensor) {
  const Sizes& shape = std::get<2>(tensor);
  return shape.size() == 3 ? shape[0] : 1;
}

// [cols], [rows, cols] or [batches, rows, cols].
MutableMatrixView view_of(const Tensor& tensor) {
  auto [address, dtype, shape, strides] = tensor;
  if (shape.size() > 3 || strides.size() != shape.size()) {
    throw Error(ErrorCode::invalid_argument, "expected up to three axes, and a stride for each");
  }
  shape.insert(shape.begin(), 3 - shape.size(), 1);
  strides.insert(strides.begin(), 3 - strides.size(), 0);
  return {.data = pointer_at<void>(address),
          .dtype = static_cast<DType>(dtype),
          .rows = shape[1],
          .cols = shape[2],
          .row_stride = strides[1],
          .col_stride = strides[2],
          .batch_stride = shape[0] != 1 ? strides[0] : 0};
}

MutableSparseView view_of(const Parts& parts) {
  const auto& [values, metadata, cols] = parts;
  return {view_of(values), view_of(metadata), cols};
}

Operand operand_of(const Parts& parts, const std::optional<Scaling>& scaling) {
  if (!scaling) return view_of(parts);
  const auto& [scales, bits, group_size] = *scaling;
  return QuantizedView{view_of(parts), view_of(scales), {bits, group_size}};
}

std::optional<MatrixView> term_of(const std::optional<Tensor>& tensor) {
  return tensor ? std::optional<MatrixView>(view_of(*tensor)) : std::nullopt;
}

// The arguments of a product, converted once for both the plan and the run.
struct Product {
  Operand a;
  Operand b;
  MutableMatrixView d;
  Epilogue epilogue;
  std::string kernel;
  maker::MatmulOptions options;

  template <auto kFunction>
  auto call(std::span<std::byte> workspace = {}) const {
    maker::MatmulOptions whole = options;
    whole.kernel = kernel;
    whole.workspace = workspace;
    return kFunction(a, b, d, epilogue, whole);
  }
};

// The Python side has broadcast every term to the shape of `out`.
Product make_product(const Parts& parts, const std::optional<Scaling>& scaling, bool is_transposed,
                     bool is_left, const Tensor& dense, const Tensor& out, float alpha, float beta,
                     const std::optional<Tensor>& alphas, const std::optional<Tensor>& betas,
                     const std::optional<Tensor>& c, const std::optional<Tensor>& bias,
                     const Activation& activation, const std::string& kernel, bool quantize_inputs,
                     bool pin_weights, Address stream) {
  Operand weights = operand_of(parts, scaling);
  weights.is_transposed = is_transposed;
  const Operand inputs = view_of(dense);
  return {is_left ? weights : inputs,
          is_left ? inputs : weights,
          view_of(out),
          {alpha, beta, term_of(alphas), term_of(betas), term_of(c), term_of(bias), activation},
          kernel,
          {.batches = batches_of(out),
           .stream = stream_at(stream),
           .quantize_inputs = quantize_inputs,
           .pin_weights = pin_weights}};
}

// A layer's weights, converted once. Its call takes only numbers, since converting tensors would
// cost as much as the launch.
struct Linear {
  Operand weights;  // transposed
  std::int64_t inputs;
  std::int64_t outputs;

  // The tensors are contiguous, and of one type. False, with nothing done, where the product would
  // need a workspace or run without tensor cores.
  bool run(Address x, Address bias, Address out, int type, std::int64_t vectors,
           Address stream) const {
    const auto dtype = static_cast<DType>(type);
    Epilogue epilogue;
    if (bias != 0) epilogue.bias = per_column(pointer_at<const void>(bias), dtype, outputs);
    const gpu::MatmulOptions options{.stream = stream_at(stream)};
    return gpu::matmul_in_one_launch(
        gpu::make_problem(row_major(pointer_at<const void>(x), dtype, vectors, inputs), weights,
                          row_major(pointer_at<void>(out), dtype, vectors, outputs), epilogue,
                          options),
        options.stream, maker::current_device(), maker::describe);
  }
};

PyObject* exception_for(ErrorCode code) {
  if (code == ErrorCode::out_of_memory) return PyExc_MemoryError;
  return code == ErrorCode::device ? PyExc_RuntimeError : PyExc_ValueError;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(exception_for(error.code()), error.what());
  }
}

}  // namespace

// NB_MODULE would not expand the name.
#define TWOFOUR_MODULE(name, variable) NB_MODULE(name, variable)

TWOFOUR_MODULE(TWOFOUR_PYTHON_MODULE, module) {
  nb::module_::import_("twofour._core");  // it defines Activation
  nb::register_exception_translator(translate);

  module.def("check_device", [] { maker::current_device(); }, WithoutGil());

  module.def(
      "prune",
      [](const Tensor& in, const Tensor& out, bool tile, Address stream) {
        maker::prune(view_of(in), view_of(out), tile ? PruneMethod::tile : PruneMethod::strip,
                     {stream_at(stream)});
      },
      WithoutGil());
  module.def(
      "is_sparse",
      [](const Tensor& dense, Address stream) {
        return maker::is_sparse(view_of(dense), stream_at(stream));
      },
      WithoutGil());
  module.def(
      "compress",
      [](const Tensor& dense, const Parts& out, Address stream) {
        maker::compress(view_of(dense), view_of(out), {stream_at(stream)});
      },
      WithoutGil());
  // A matrix was checked when it was made, so this need not wait.
  module.def(
      "decompress",
      [](const Parts& parts, const Tensor& out, Address stream) {
        maker::decompress(view_of(parts), view_of(out), {stream_at(stream), false});
      },
      WithoutGil());

  nb::class_<maker::Plan>(module, "Plan")
      .def_prop_ro("backend", [](const maker::Plan&) { return maker::kName; })
      .def_prop_ro("isa",
                   [](const maker::Plan& plan) {
                     return maker::kArchitecturePrefix + std::to_string(plan.capability);
                   })
      .def_ro("kernel", &maker::Plan::kernel)
      .def_ro("arithmetic", &maker::Plan::arithmetic)
      .def_ro("tile_rows", &maker::Plan::tile_rows)
      .def_ro("tile_cols", &maker::Plan::tile_cols)
      .def_ro("tile_depth", &maker::Plan::tile_depth)
      .def_ro("splits", &maker::Plan::splits)
      .def_ro("blocks", &maker::Plan::blocks)
      .def_ro("copies_weights", &maker::Plan::copies_weights)
      .def_ro("copies_inputs", &maker::Plan::copies_inputs)
      .def_ro("workspace_bytes", &maker::Plan::workspace_bytes)
      .def("__repr__", [](const maker::Plan& plan) { return maker::to_string(plan); });

  nb::class_<Product>(module, "Product")
      .def(
          "plan", [](const Product& self) { return self.call<maker::plan_matmul>(); }, WithoutGil())
      .def(
          "search", [](const Product& self) { return self.call<maker::search>(); }, WithoutGil())
      .def(
          "run",
          [](const Product& self, Address workspace, std::size_t bytes) {
            self.call<maker::matmul>({pointer_at<std::byte>(workspace), bytes});
          },
          WithoutGil());
  module.def("product", make_product, "parts"_a, "scaling"_a.none(), "is_transposed"_a, "is_left"_a,
             "dense"_a, "out"_a, "alpha"_a, "beta"_a, "alphas"_a.none(), "betas"_a.none(),
             "c"_a.none(), "bias"_a.none(), "activation"_a, "kernel"_a, "quantize_inputs"_a,
             "pin_weights"_a, "stream"_a);

  nb::class_<Linear>(module, "Linear").def("run", &Linear::run, WithoutGil());
  module.def(
      "linear",
      [](const Parts& parts, const std::optional<Scaling>& scaling) {
        const MutableSparseView view = view_of(parts);
        return Linear{transposed(operand_of(parts, scaling)), view.cols, view.values.rows};
      },
      "parts"_a, "scaling"_a.none());

  module.def("set_aside_l2", maker::set_aside_l2, WithoutGil());
  module.def("save_searches", maker::save_searches);
  module.def("load_searches", maker::load_searches);
  module.def("forget_searches", maker::forget_searches);
}
