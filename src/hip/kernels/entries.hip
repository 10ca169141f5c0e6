// Every kernel, under the name by which kernel_table.cpp asks for it.
#include "gpu/kernels/around.cuh"
#include "gpu/kernels/convert.cuh"
#include "gpu/kernels/plain.cuh"
#include "hip/kernels/product.cuh"

namespace twofour::hip {

#define TWOFOUR_PRODUCT(weights, inputs, name, rows, cols)                      \
  TWOFOUR_ENTRY(name##_##weights##_##inputs, kProductThreads, ProductArguments, \
                sparse_product<Tile<rows, cols>, DType::weights, DType::inputs>)

TWOFOUR_HIP_PRODUCTS(TWOFOUR_PRODUCT)

// ---- The kernels that every GPU shares ----

template <class Sum>
TWOFOUR_DEVICE void plain_product(const ProductArguments& product) {
  alignas(16) __shared__ std::byte lds[plain::kSharedBytes<Sum>];
  plain::multiply<Sum>(product, lds);
}

TWOFOUR_ENTRY(copy, kThreads, CopyArguments, around::copy_matrix)
TWOFOUR_ENTRY(quantize, kThreads, QuantizeArguments, around::quantize_rows)

#define TWOFOUR_SUMS(type, Sum)                                                       \
  TWOFOUR_ENTRY(plain_##type, kThreads, ProductArguments, plain_product<Sum>)         \
  TWOFOUR_ENTRY(reduce_##type, kThreads, ReduceArguments, around::reduce_splits<Sum>) \
  TWOFOUR_ENTRY(outliers_##type, kThreads, OutlierArguments, plain::reduce_with_outliers<Sum>)

TWOFOUR_SUMS(f32, float)
TWOFOUR_SUMS(i32, int)

#define TWOFOUR_CONVERSION(body, type, ...) \
  TWOFOUR_ENTRY(body##_##type, kThreads, ConvertArguments, conversion::body<__VA_ARGS__>)
#define TWOFOUR_CONVERSIONS(type, ...)                     \
  TWOFOUR_CONVERSION(prune_matrix, type, __VA_ARGS__)      \
  TWOFOUR_CONVERSION(scan_dense, type, __VA_ARGS__)        \
  TWOFOUR_CONVERSION(compress_matrix, type, __VA_ARGS__)   \
  TWOFOUR_CONVERSION(scan_parts, type, __VA_ARGS__)        \
  TWOFOUR_CONVERSION(decompress_matrix, type, __VA_ARGS__) \
  TWOFOUR_CONVERSION(zero_nan, type, __VA_ARGS__)

TWOFOUR_CONVERSIONS(f32, core::Float32)
TWOFOUR_CONVERSIONS(f16, core::Float<std::uint16_t, 5, DType::f16>)
TWOFOUR_CONVERSIONS(bf16, core::Float<std::uint16_t, 8, DType::bf16>)
TWOFOUR_CONVERSIONS(f64, core::Float<std::uint64_t, 11, DType::f64>)
TWOFOUR_CONVERSIONS(tf32, core::Float<std::uint32_t, 8, DType::tf32>)
TWOFOUR_CONVERSIONS(e4m3, core::E4m3)
TWOFOUR_CONVERSIONS(e5m2, core::E5m2)
TWOFOUR_CONVERSIONS(e4m3_fnuz, core::E4m3Fnuz)
TWOFOUR_CONVERSIONS(e5m2_fnuz, core::E5m2Fnuz)
TWOFOUR_CONVERSIONS(i8, core::Int8)
TWOFOUR_CONVERSIONS(i4x2, core::NibblePair<DType::i4x2>)
TWOFOUR_CONVERSIONS(u4x2, core::NibblePair<DType::u4x2>)

}  // namespace twofour::hip
