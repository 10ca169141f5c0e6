#include <cutlass/gemm/device/gemm_sparse.h>

#include <memory>
#include <stdexcept>

#include "kernels.hpp"

namespace twofour::test {
namespace {

template <class T>
std::shared_ptr<T> filled(int count, int byte) {
  T* memory = nullptr;
  if (cudaMalloc(&memory, count * sizeof(T)) != cudaSuccess) throw std::bad_alloc();
  cudaMemset(memory, byte, count * sizeof(T));
  return {memory, cudaFree};
}

template <class Element, class Sum>
void run(int m, int n, int k) {
  using cutlass::gemm::GemmShape;
  using cutlass::layout::RowMajor;
  constexpr int kDepth = 128 / sizeof(Element);
  using Gemm = cutlass::gemm::device::SparseGemm<
      Element, RowMajor, Element, cutlass::layout::ColumnMajor, Sum, RowMajor, Sum,
      cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, GemmShape<128, 128, kDepth>,
      GemmShape<64, 64, kDepth>, GemmShape<16, 8, kDepth / 2>,
      cutlass::epilogue::thread::LinearCombination<Sum, 4, Sum, Sum>,
      cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 3>;
  using Word = typename Gemm::ElementE;
  const int words = k / 8 / static_cast<int>(sizeof(Word));
  const auto a = filled<Element>(m * k / 2, 0);
  const auto b = filled<Element>(n * k, 0);
  const auto d = filled<Sum>(m * n, 0);
  const auto metadata = filled<Word>(m * words, 0x44);
  const typename Gemm::Arguments arguments{
      {m, n, k},       {a.get(), k / 2}, {b.get(), k},
      {d.get(), n},    {d.get(), n},     {metadata.get(), Gemm::LayoutE::packed({m, words})},
      {Sum(1), Sum(0)}};
  if (Gemm::can_implement(arguments) != cutlass::Status::kSuccess ||
      Gemm()(arguments) != cutlass::Status::kSuccess) {
    throw std::runtime_error("CUTLASS refused the problem");
  }
}

}  // namespace

void run_cutlass_f16(int m, int n, int k) { run<cutlass::half_t, float>(m, n, k); }
void run_cutlass_i8(int m, int n, int k) { run<std::int8_t, std::int32_t>(m, n, k); }

}  // namespace twofour::test
