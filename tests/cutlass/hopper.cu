#include "collective.cuh"

namespace twofour::test {
namespace {

template <class ElementType, class OutputType, class TileShape, class ClusterShape = Shape<1, 1, 1>>
struct Cooperative {
  using Arch = cutlass::arch::Sm90;
  using OperatorClass = cutlass::arch::OpClassSparseTensorOp;
  using Element = ElementType;
  using Output = OutputType;
  using LayoutA = RowMajor;
  using LayoutB = ColumnMajor;
  using Tile = TileShape;
  using Cluster = ClusterShape;
  using Mainloop = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
  using Epilogue = cutlass::epilogue::TmaWarpSpecializedCooperative;
  using EpilogueClass = cutlass::arch::OpClassTensorOp;
  using Scheduler = void;
  template <class Built>
  using Stages = cutlass::gemm::collective::StageCountAutoCarveout<static_cast<int>(
      sizeof(typename Built::SharedStorage))>;
};

struct PingPong : Cooperative<cutlass::bfloat16_t, float, Shape<64, 64, 128>, Shape<1, 2, 1>> {
  using Mainloop = cutlass::gemm::KernelTmaWarpSpecializedPingpong;
  using Epilogue = cutlass::epilogue::TmaWarpSpecialized;
};

// Only 16-bit operands can be transposed in shared memory.
template <class Element>
struct DenseTransposed : Cooperative<Element, float, Shape<128, 64, 64>> {
  using OperatorClass = cutlass::arch::OpClassTensorOp;
  using LayoutA = ColumnMajor;
  using LayoutB = std::conditional_t<sizeof(Element) == 2, RowMajor, ColumnMajor>;
};

}  // namespace

void hopper_f16(const CutlassOperands& given) {
  run<Cooperative<cutlass::half_t, cutlass::half_t, Shape<128, 256, 64>, Shape<2, 1, 1>>>(given);
}

void hopper_bf16(const CutlassOperands& given) { run<PingPong>(given); }

void hopper_i8(const CutlassOperands& given) {
  run<Cooperative<std::int8_t, int, Shape<128, 256, 128>, Shape<2, 1, 1>>>(given);
}

void hopper_e4m3(const CutlassOperands& given) {
  run<Cooperative<cutlass::float_e4m3_t, float, Shape<128, 128, 256>>>(given);
}

void hopper_dense_f16(const CutlassOperands& given) {
  run<DenseTransposed<cutlass::half_t>>(given);
}

void hopper_dense_tf32(const CutlassOperands& given) {
  run<DenseTransposed<cutlass::tfloat32_t>>(given);
}

}  // namespace twofour::test
