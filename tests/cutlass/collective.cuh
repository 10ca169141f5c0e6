// A kernel from CUTLASS's builders for sm_90a and sm_100a, and its launch.
#pragma once

// clang-format off: the later ones take the first for granted
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/transform/device/transform_universal_adapter.hpp>
#include <cutlass/transform/kernel/sparse_gemm_compressor.hpp>
// clang-format on

#include <memory>
#include <stdexcept>

#include "kernels.hpp"

namespace twofour::test {

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <int kM, int kN, int kK>
using Shape = cute::Shape<cute::Int<kM>, cute::Int<kN>, cute::Int<kK>>;

template <class T>
std::shared_ptr<T> on_device(std::size_t bytes) {
  T* memory = nullptr;
  if (cudaMalloc(&memory, bytes) != cudaSuccess) throw std::bad_alloc();
  return {memory, cudaFree};
}

template <class Operation>
void launch(const typename Operation::Arguments& arguments) {
  const auto workspace = on_device<char>(Operation::get_workspace_size(arguments));
  if (Operation::can_implement(arguments) != cutlass::Status::kSuccess ||
      Operation().run(arguments, workspace.get()) != cutlass::Status::kSuccess ||
      cudaDeviceSynchronize() != cudaSuccess) {
    throw std::runtime_error("CUTLASS refused the problem");
  }
}

// Of one gapless matrix. One of a Stride's first two modes is the constant 1.
template <class Stride>
Stride gapless(int rows, int cols) {
  Stride stride{};
  if constexpr (cute::is_static_v<std::decay_t<decltype(cute::get<0>(stride))>>) {
    cute::get<1>(stride) = rows;
  } else {
    cute::get<0>(stride) = cols;
  }
  return stride;
}

template <class Config>
void run(const CutlassOperands& given) {
  using Element = typename Config::Element;
  using Output = typename Config::Output;
  using Sum = std::conditional_t<std::is_integral_v<Element>, int, float>;
  using Size = cute::Shape<int, int, int, int>;
  constexpr bool kIsSparse =
      std::is_same_v<typename Config::OperatorClass, cutlass::arch::OpClassSparseTensorOp>;
  constexpr int kAlignment = 16 / sizeof(Element);
  constexpr int kOutputAlignment = 16 / sizeof(Output);

  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      typename Config::Arch, typename Config::EpilogueClass, typename Config::Tile,
      typename Config::Cluster, cutlass::epilogue::collective::EpilogueTileAuto, Sum, Sum, void,
      ColumnMajor, kOutputAlignment, Output, ColumnMajor, kOutputAlignment,
      typename Config::Epilogue>::CollectiveOp;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      typename Config::Arch, typename Config::OperatorClass, Element, typename Config::LayoutA,
      (kIsSparse ? 2 : 1) * kAlignment, Element, typename Config::LayoutB, kAlignment, Sum,
      typename Config::Tile, typename Config::Cluster, typename Config::template Stages<Epilogue>,
      typename Config::Mainloop>::CollectiveOp;
  using Kernel =
      cutlass::gemm::kernel::GemmUniversal<Size, Mainloop, Epilogue, typename Config::Scheduler>;

  const Size size{given.m, given.n, given.k, 1};
  const auto* a = static_cast<const Element*>(given.a);
  const auto* b = static_cast<const Element*>(given.b);
  const auto stride_a =
      gapless<cutlass::gemm::TagToStrideA_t<typename Config::LayoutA>>(given.m, given.k);
  const auto stride_b = gapless<typename Kernel::StrideB>(given.n, given.k);
  const auto stride_d = gapless<typename Kernel::StrideD>(given.m, given.n);
  const cutlass::KernelHardwareInfo device{
      0, cutlass::KernelHardwareInfo::query_device_multiprocessor_count()};
  const auto multiply = [&](const typename Mainloop::Arguments& operands) {
    launch<cutlass::gemm::device::GemmUniversalAdapter<Kernel>>(
        {cutlass::gemm::GemmUniversalMode::kGemm,
         size,
         operands,
         {{Sum(1), Sum(0)}, nullptr, stride_d, static_cast<Output*>(given.d), stride_d},
         device});
  };

  if constexpr (kIsSparse) {
    namespace kernel = cutlass::transform::kernel;
    using Format = typename Mainloop::SparseConfig;
    kernel::StructuredSparseCompressorUtility<Size, Element, RowMajor, Format> sizes(size,
                                                                                     stride_a);
    const auto values = on_device<Element>(sizes.get_compressed_tensor_A_bytes());
    const auto metadata = on_device<std::uint8_t>(sizes.get_tensor_E_bytes());
    launch<cutlass::transform::device::TransformUniversalAdapter<kernel::StructuredSparseCompressor<
        Size, Element, RowMajor, Format, typename Config::Arch>>>(
        {size, {a, stride_a, values.get(), metadata.get()}, {device}});
    multiply({values.get(), Format::fill_layoutA(size), b, stride_b, metadata.get(),
              Format::fill_layoutE(size)});
  } else {
    multiply({a, stride_a, b, stride_b});
  }
}

}  // namespace twofour::test
