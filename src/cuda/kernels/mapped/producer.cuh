// The one thread of a block that keeps its ring full.
#pragma once

#include "cuda/kernels/mapped/ring.cuh"

namespace twofour::cuda {

template <class Math, class Tile>
class Producer {
  using Ring = Ring<Math, Tile>;

 public:
  TWOFOUR_DEVICE Producer(const MappedArguments& mapped, const Ring& ring)
      : mapped_(mapped), ring_(ring) {}

  TWOFOUR_DEVICE void run() {
    prefetch_map(mapped_.inputs);
    prefetch_weights(place_of<Tile>(mapped_, blockIdx.x));
    wait_for_earlier_kernels();
    let_next_kernel_start();
    for_each_tile<Tile>(mapped_, [&](const Place& place) {
      ring_.for_each_stage(place, [&](int round, auto stage) { fill<stage>(place, round); });
    });
    // The other block's readers arrive at this one's barriers, so it stays until they have.
    if (Tile::kClusterTiles > 1) ring_.wait_until_all_emptied();
  }

 private:
  TWOFOUR_DEVICE static Corner corner(const Strided& matrix, int col, int row, const Place& place) {
    return {col, row, matrix.batch_stride != 0 ? place.batch : 0};
  }

  TWOFOUR_DEVICE Corner positions_at(const Place& place, int round) const {
    return corner(mapped_.product.metadata, round / (Ring::kRoundDepth / int{kRoundPositionBytes}),
                  place.row, place);
  }

  // Counting the boxes from the start of a round.
  TWOFOUR_DEVICE Corner values_at(const Place& place, int round, int box) const {
    constexpr int kBoxValues = Ring::kValueSpan / Math::kInputBytes;
    return corner(mapped_.product.values, round / 2 + box * kBoxValues, place.row, place);
  }

  // The kernel before this one may still be writing, so nothing can be read yet. But L2 stays
  // coherent, so it can fetch the first weights while that kernel's last blocks leave memory idle.
  TWOFOUR_DEVICE void prefetch_weights(const Place& place) const {
    constexpr int kRounds = 2;
    const int end = min(place.k_end, place.k_begin + kRounds * Ring::kRoundDepth);
    TWOFOUR_NO_UNROLL
    for (int round = place.k_begin; round < end; round += Ring::kRoundDepth) {
      prefetch_box(mapped_.metadata, positions_at(place, round));
      TWOFOUR_UNROLL
      for (int box = 0; box < Ring::kRoundStages * Ring::kValueBoxes; ++box)
        prefetch_box(mapped_.values, values_at(place, round, box));
    }
  }

  template <int kStage>
  TWOFOUR_DEVICE void fill(const Place& place, int round) const {
    const SharedAddress filled = ring_.filled();
    ring_.wait_until_emptied();
    constexpr bool kCountsPositions = kStage == 0 && !Tile::kMovesPositions;
    arrive_expecting(filled, Ring::kStageBytes + (kCountsPositions ? Ring::kPositionBytes : 0));
    if (kStage == 0) {
      if (!kCountsPositions) arrive_expecting(ring_.positions_filled(), Ring::kPositionBytes);
      load_box(ring_.positions(), mapped_.metadata, positions_at(place, round),
               ring_.positions_filled());
    }
    TWOFOUR_UNROLL
    for (int box = 0; box < Ring::kValueBoxes; ++box) {
      load_box(ring_.stage() + Ring::kValuesAt + box * Ring::kValueBoxBytes, mapped_.values,
               values_at(place, round, kStage * Ring::kValueBoxes + box), filled);
    }

    // Each block of a cluster loads a share of the inputs, for all of them.
    const int first = blockIdx.x % Tile::kClusterTiles * (Tile::kCols / Tile::kClusterTiles);
    TWOFOUR_UNROLL
    for (int slab = 0; slab < Ring::kSlabs; ++slab) {
      const SharedAddress to =
          ring_.stage() + slab * Ring::kInputBoxBytes + first * kSlabInputBytes;
      const int k = round + (kStage * Ring::kSlabs + slab) * Ring::kSlabDepth;
      const Corner at = corner(mapped_.product.inputs, k, place.col + first, place);
      if constexpr (Tile::kClusterTiles == 1) {
        load_box(to, mapped_.inputs, at, filled);
      } else {
        broadcast_box(to, mapped_.inputs, at, filled, (1U << Tile::kClusterTiles) - 1);
      }
    }
  }

  const MappedArguments& mapped_;
  Ring ring_;
};

}  // namespace twofour::cuda
