// The tensor-core product: one main loop for every type and tile.
//
// It reads the compressed matrix as files hold it. Stages of K travel through a ring in shared
// memory, so that while the warps multiply one, the copies of the next ones are under way:
//
//            cp.async                                     ldmatrix             mma.sp
//   global -----------> [ stage i+2 | stage i+1 | stage i ] ---------> registers -------> sums
#pragma once

#include "cuda/kernels/tiles.cuh"
#include "gpu/kernels/block.cuh"

namespace twofour::cuda {

// Starts the copies of a block's stages, in order.
template <class Math, class Tile>
class Fetcher {
  using Stage = Stage<Math, Tile>;

 public:
  TWOFOUR_DEVICE Fetcher(const ProductArguments& product, const Place& at)
      : product_(product),
        inputs_(0, product.inputs, at.col, product.n, at.batch),
        values_(Stage::kValuesAt, product.values, at.row, product.m, at.batch),
        positions_(Stage::kPositionsAt, product.metadata, at.row, product.m, at.batch),
        scales_(Stage::kScalesAt, product.scales, at.row, product.m, at.batch),
        index_(at.k_begin / Stage::kDepth),
        k_end_(at.k_end),
        whole_stages_(at.row + Tile::kRows <= product.m && at.col + Tile::kCols <= product.n
                          ? at.k_end / Stage::kDepth
                          : 0) {}

  // Past the block's share of K it commits an empty group, which keeps the count that the wait
  // relies on.
  TWOFOUR_DEVICE void fetch_next(SharedAddress stage) {
    if (index_ < whole_stages_) {
      fetch<Edge::none, Edge::none>(stage);
    } else if (index_ * Stage::kDepth < k_end_) {
      fetch<Edge::zeros, Edge::empty_groups>(stage);
    }
    commit_copies();
    ++index_;
  }

 private:
  template <Edge kEdge, Edge kMetadataEdge>
  TWOFOUR_DEVICE void fetch(SharedAddress stage) const {
    // The compressed rows are padded to eights. The inputs are not.
    const int eights = (k_end_ + 7) / 8;
    constexpr int kValueBytes = Stage::Values::kRowBytes * 8 / Stage::kDepth;
    constexpr int kPositionBytes = Stage::Positions::kRowBytes * 8 / Stage::kDepth;
    values_.template fetch<kEdge>(stage, index_, eights * kValueBytes);
    positions_.template fetch<kMetadataEdge>(stage, index_, eights * kPositionBytes);
    inputs_.template fetch<kEdge>(stage, index_, k_end_ * Math::kInputBytes);
    if constexpr (Math::kHasGroupScales) {
      const int k =
          index_ * Stage::kDepth + static_cast<int>(scales_.byte()) / 4 * Stage::kStepDepth;
      const Index offset = product_.groups.group_of(k) * product_.scales.col_stride;
      scales_.template fetch_piece<kEdge>(stage, offset, k < k_end_ ? 4 : 0);
    }
  }

  const ProductArguments& product_;
  Feed<typename Stage::Inputs> inputs_;
  Feed<typename Stage::Values> values_;
  Feed<typename Stage::Positions> positions_;
  Feed<typename Stage::Scales> scales_;
  int index_;
  int k_end_;
  int whole_stages_;  // those before it touch no edge
};

// A warp's part of the tile, with its sums in registers.
template <class Math, class Tile>
class WarpProduct {
  using Stage = Stage<Math, Tile>;
  using Inputs = typename Stage::Inputs;
  using Values = typename Stage::Values;
  using Positions = typename Stage::Positions;
  using Scales = typename Stage::Scales;
  using Sum = typename Math::Sum;
  static constexpr int kDown = Tile::kWarpRows / kMmaRows;
  static constexpr int kAcross = Tile::kWarpCols / kMmaCols;

 public:
  TWOFOUR_DEVICE static unsigned slab() { return warp() % Tile::kSlabs; }

  TWOFOUR_DEVICE void add_slab(SharedAddress stage) {
    Word positions[kDown];
    for_each_constant<Math::kSteps>([&](auto step) { add_step<step>(stage, positions); });
  }

  template <class Put>
  TWOFOUR_DEVICE void for_each_pair(const Put& put) const {
    const int row = static_cast<int>(first_row() + lane_.g);
    const int col = static_cast<int>(first_col() + 2 * lane_.t);
    TWOFOUR_UNROLL
    for (int i = 0; i < kDown; ++i) {
      TWOFOUR_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        put(row + i * kMmaRows, col + j * kMmaCols, sums_[i][j][0], sums_[i][j][1]);
        put(row + i * kMmaRows + 8, col + j * kMmaCols, sums_[i][j][2], sums_[i][j][3]);
      }
    }
  }

 private:
  TWOFOUR_DEVICE static unsigned warp() { return threadIdx.x / kWarp; }
  TWOFOUR_DEVICE static unsigned first_row() {
    return Tile::kIsNarrow ? 0 : warp() / 2 * Tile::kWarpRows;
  }
  TWOFOUR_DEVICE static unsigned first_col() {
    return Tile::kIsNarrow ? 0 : warp() % 2 * Tile::kWarpCols;
  }

  // From a lane's spot in the warp's part of a slab to its spot in the stage.
  template <class Layout>
  TWOFOUR_DEVICE static Cursor<Layout> cursor(unsigned start, unsigned row, const Spot& spot) {
    return {start, {row + spot.row, slab() * (Layout::kRowBytes / Tile::kSlabs) + spot.byte}};
  }

  // The weights of all the warp's rows stay in registers while the inputs pass by.
  template <int kStep>
  TWOFOUR_DEVICE void add_step(SharedAddress stage, Word (&positions)[kDown]) {
    constexpr int kSelector = kStep % Math::kSelectors;
    Word values[kDown][4];
    float scales[kDown][2];
    TWOFOUR_UNROLL
    for (int i = 0; i < kDown; ++i) {
      const int row = i * kMmaRows;
      Math::load_values(values[i], values_, stage, row, kStep);
      if (kSelector == 0) positions[i] = Math::load_positions(positions_, stage, row, kStep);
      TWOFOUR_UNROLL
      for (int half = 0; Math::kHasGroupScales && half < 2; ++half) {
        scales[i][half] =
            __uint_as_float(load_shared<4>(scales_.at(stage, row + 8 * half, 4 * kStep)));
      }
    }

    TWOFOUR_UNROLL
    for (int j = 0; j < kAcross; ++j) {
      Word inputs[4];
      Math::load_inputs(inputs, inputs_, stage, j * kMmaCols, kStep);
      TWOFOUR_UNROLL
      for (int i = 0; i < kDown; ++i) {
        add<kSelector>(sums_[i][j], values[i], inputs, positions[i], scales[i]);
      }
    }
  }

  template <int kSelector>
  TWOFOUR_DEVICE static void add(Sum (&sums)[4], const Word (&values)[4], const Word (&inputs)[4],
                                 Word positions, const float (&scales)[2]) {
    if constexpr (Math::kHasGroupScales || Math::kHasShortSums) {
      // Scaling the weights instead would round them to 16 bits.
      float step[4] = {};
      Math::Mma::template run<kSelector>(step, values, inputs, positions);
      TWOFOUR_UNROLL
      for (int i = 0; i < 4; ++i)
        sums[i] = Math::kHasGroupScales ? fmaf(step[i], scales[i / 2], sums[i]) : sums[i] + step[i];
    } else {
      Math::Mma::template run<kSelector>(sums, values, inputs, positions);
    }
  }

  Lane lane_;
  Cursor<Inputs> inputs_ = cursor<Inputs>(0, first_col(), Math::input_spot(lane_));
  Cursor<Values> values_ = cursor<Values>(Stage::kValuesAt, first_row(), Math::value_spot(lane_));
  Cursor<Positions> positions_ =
      cursor<Positions>(Stage::kPositionsAt, first_row(), Math::position_spot(lane_));
  Cursor<Scales> scales_ = cursor<Scales>(Stage::kScalesAt, first_row(), {lane_.g, 0});
  Sum sums_[kDown][kAcross][4] = {};
};

template <class Math, class Tile>
using TileExit = Exit<typename Math::Sum, Tile::kRows, Tile::kCols, Tile::kSlabs>;

// Shared memory limits the blocks on an SM, so ptxas must not spill to make room for more.
template <class Math, class Tile>
__global__ __launch_bounds__(kThreads, 2) void sparse_product(
    const __grid_constant__ ProductArguments product) {
  using Stage = Stage<Math, Tile>;
  extern __shared__ __align__(kBankBytes) std::byte shared[];
  const SharedAddress ring = shared_address(shared);
  const SharedAddress last = ring + (Tile::kStages - 1) * Stage::kBytes;

  const Place place(product, {product, Tile::kRows, Tile::kCols, blockIdx.x});
  Fetcher<Math, Tile> fetcher(product, place);
  WarpProduct<Math, Tile> warp;

  TWOFOUR_NO_UNROLL
  for (SharedAddress stage = ring; stage != last; stage += Stage::kBytes) fetcher.fetch_next(stage);

  SharedAddress ready = ring;
  SharedAddress spent = last;
  TWOFOUR_NO_UNROLL
  for (int k = place.k_begin; k < place.k_end; k += Stage::kDepth) {
    // One barrier says both that `ready` has landed, and that every warp is done with `spent`.
    wait_for_copies<Tile::kStages - 2>();
    __syncthreads();
    fetcher.fetch_next(spent);
    warp.add_slab(ready);
    spent = ready;
    ready = ready == last ? ring : ready + Stage::kBytes;
  }

  TileExit<Math, Tile>::leave(product.finish, place, shared, warp.slab(),
                              [&](const auto& put) { warp.for_each_pair(put); });
}

}  // namespace twofour::cuda
