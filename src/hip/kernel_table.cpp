#include "hip/kernel_table.hpp"

#include "core/elements.hpp"
#include "gpu/cache.hpp"
#include "hip/tiles.hpp"

asm(R"(
  .pushsection .rodata
  .balign 4096
  .hidden twofour_gfx942_code
  .globl twofour_gfx942_code
twofour_gfx942_code:
  .incbin ")" TWOFOUR_CODE_OBJECT R"("
  .popsection
)");
extern "C" const std::byte twofour_gfx942_code[];

namespace twofour::hip {
namespace {

using namespace gpu;

// The one whose name is `stem`, followed by those of the types.
template <class Arguments, class... Types>
const void* entry(std::string_view stem, Types... types) {
  static Cache<std::string, Entry> entries;
  const std::string name = (std::string(stem) + ... + core::join("_", name_of(types)));
  return &entries.get(name, [&] { return Entry{name, sizeof(Arguments)}; });
}

DType sum_type(bool sums_integers) { return sums_integers ? DType::i32 : DType::f32; }

// A kernel's LDS is static, so a launch asks for none.
template <class Tile>
Kernel product_row(std::string_view name, DType weights, DType inputs) {
  const int depth = Tile::depth(inputs);
  return {.function = entry<ProductArguments>(name, weights, inputs),
          .name = name,
          .types = {weights, inputs},
          .sums_integers = inputs == DType::i8,
          .rows = Tile::kRows,
          .cols = Tile::kCols,
          .depth = depth,
          .stages = 2,  // one in LDS, and one on its way to registers
          .weight_bytes = Tile::kRows * (Tile::kValueBytes + depth / 8),
          .shared_bytes = 0,
          .threads = kProductThreads};
}

std::span<const Kernel> product_rows() {
// NOLINTBEGIN(bugprone-macro-parentheses): these are template arguments and names
#define TWOFOUR_ROW(weights, inputs, name, rows, cols) \
  product_row<Tile<rows, cols>>(#name, DType::weights, DType::inputs),
  static const Kernel rows[] = {TWOFOUR_HIP_PRODUCTS(TWOFOUR_ROW)};
#undef TWOFOUR_ROW
  // NOLINTEND(bugprone-macro-parentheses)
  return rows;
}

const Kernel& plain_kernel(bool sums_integers) {
  static const Kernel rows[] = {plain_row(entry<ProductArguments>("plain", DType::f32), false, 0),
                                plain_row(entry<ProductArguments>("plain", DType::i32), true, 0)};
  return rows[sums_integers ? 1 : 0];
}

const void* reduce_kernel(bool sums_integers) {
  return entry<ReduceArguments>("reduce", sum_type(sums_integers));
}

const void* outlier_kernel(bool sums_integers) {
  return entry<OutlierArguments>("outliers", sum_type(sums_integers));
}

ConvertKernels convert_kernels(std::string_view operation, DType dtype) {
  core::with_element(operation, dtype, [](auto /*element*/) {});  // or it throws
  const auto named = [&](std::string_view stem) { return entry<ConvertArguments>(stem, dtype); };
  return {named("prune_matrix"), named("scan_dense"), named("compress_matrix"), named("scan_parts"),
          named("decompress_matrix")};
}

}  // namespace

const void* code_object() { return twofour_gfx942_code; }

KernelTable kernel_table() {
  return {.products = {product_rows()},
          .plain = plain_kernel,
          .reduce = reduce_kernel,
          .reduce_with_outliers = outlier_kernel,
          .copy = entry<CopyArguments>("copy"),
          .quantize = entry<QuantizeArguments>("quantize"),
          .convert = convert_kernels};
}

const void* zero_nan_kernel(DType dtype) { return entry<ConvertArguments>("zero_nan", dtype); }

}  // namespace twofour::hip
