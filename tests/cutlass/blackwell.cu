#include "collective.cuh"

namespace twofour::test {
namespace {

template <class ElementType, class OutputType, class TileShape>
struct SingleBlock {
  using Arch = cutlass::arch::Sm100;
  using OperatorClass = cutlass::arch::OpClassSparseTensorOp;
  using Element = ElementType;
  using Output = OutputType;
  using LayoutA = RowMajor;
  using LayoutB = ColumnMajor;
  using Tile = TileShape;
  using Cluster = Shape<1, 1, 1>;
  using Mainloop = cutlass::gemm::KernelSparseTmaWarpSpecialized1SmSm100;
  using Epilogue = cutlass::epilogue::TmaWarpSpecialized1Sm;
  using EpilogueClass = OperatorClass;
  using Scheduler = cutlass::gemm::StaticPersistentScheduler;
  template <class Built>
  using Stages = cutlass::gemm::collective::StageCountAutoCarveoutEpi<Built>;
};

}  // namespace

void blackwell_f16(const CutlassOperands& given) {
  run<SingleBlock<cutlass::half_t, cutlass::half_t, Shape<128, 192, 128>>>(given);
}

void blackwell_i8(const CutlassOperands& given) {
  run<SingleBlock<std::int8_t, int, Shape<128, 128, 128>>>(given);
}

}  // namespace twofour::test
