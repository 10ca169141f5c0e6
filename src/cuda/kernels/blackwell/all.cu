#include "cuda/kernels/blackwell/product.cuh"
#include "cuda/kernels/mapped/row.cuh"

namespace twofour::cuda {
namespace {

template <class Tile, class... Maths>
struct Rows {
  static void add_to(std::vector<Kernel>& rows) {
    (rows.push_back(mapped_row<Maths, Tile>(blackwell::sparse_product<Maths, Tile>, 0, 0)), ...);
  }
};

using enum DType;

template <class Tile>
using CommonRows =
    Rows<Tile, Direct<f16, f16>, Direct<bf16, bf16>, Direct<i8, i8>, Direct<e4m3, e4m3>>;

}  // namespace

std::span<const Kernel> blackwell_kernels() {
  return table<CommonRows<blackwell::Tile64>, CommonRows<blackwell::Tile192>,
               Rows<blackwell::Tile192, Direct<i8, u8>, Direct<e4m3, e5m2>, Direct<e5m2, e4m3>,
                    Direct<e5m2, e5m2>>>();
}

}  // namespace twofour::cuda
