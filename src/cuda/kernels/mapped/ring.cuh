// The ring of stages that the copy engine fills, and the tiles that pass through it.
//
// It takes the compressed matrix as files hold it. A stage has one or more slabs (see maths.cuh).
// A row's positions for one slab are fewer bytes than the engine can move, so they come a round at
// a time, a whole sector for each row, with the round's first stage:
//
//   K ->      | round                                 | round
//   inputs    | slab    | slab    | slab    | slab    | slab    | ...     2 slabs for 8 bits
//   values    | slab    | slab    | slab    | slab    | slab    | ...
//   positions | 32 bytes                              | 32 bytes ...
//
//   shared memory   | barriers | exit | positions of some rounds | stage | stage | ...
//
// The engine fills what lies outside a matrix with zeros, which is all that these kernels know of
// ragged edges.
#pragma once

#include "cuda/kernels/mapped/ptx.cuh"
#include "cuda/kernels/maths.cuh"
#include "gpu/kernels/block.cuh"

namespace twofour::cuda {

inline constexpr unsigned kRoundPositionBytes = 32;
inline constexpr unsigned kSwizzleAlignment = 1024;
inline constexpr unsigned kMostSharedBytes = 227 * 1024;

// Turns the engine's zeros into 0x4, which is legal in every pattern. Of the legal nibbles, that is
// the only one without its top bit.
TWOFOUR_DEVICE Word with_legal_edges(Word positions) {
  return positions | (~(positions >> 1U) & 0x44444444U);
}

// Which of some buffers is next, and the parity of its barriers' phase.
struct Turn {
  unsigned index = 0;
  unsigned lap = 0;

  TWOFOUR_DEVICE void advance(unsigned buffers) {
    if (++index != buffers) return;
    index = 0;
    lap ^= 1U;
  }
};

// One thread's place in the ring.
template <class Math, class Tile>
class Ring {
 public:
  static constexpr int kSlabDepth = kSlabInputBytes / Math::kInputBytes;
  static constexpr int kRoundSlabs = 2 * Math::kSelectors;
  static constexpr int kRoundDepth = kRoundSlabs * kSlabDepth;
  static constexpr int kSlabs = std::min(Tile::kSlabs, kRoundSlabs);
  static constexpr int kSteps = kSlabs * Math::kSteps;
  static constexpr int kRoundStages = kRoundSlabs / kSlabs;

  // A stage:  | a box of inputs for each slab | boxes of values |
  static constexpr unsigned kValueSpan = kSlabs == 1 ? 64 : 128;
  static constexpr int kValueBoxes = kSlabs * 64 / kValueSpan;
  static constexpr unsigned kInputBoxBytes = Tile::kCols * kSlabInputBytes;
  static constexpr unsigned kValueBoxBytes = Tile::kRows * kValueSpan;
  static constexpr unsigned kValuesAt = kSlabs * kInputBoxBytes;
  static constexpr unsigned kStageBytes = kValuesAt + kValueBoxes * kValueBoxBytes;
  static constexpr unsigned kPositionBytes = Tile::kRows * kRoundPositionBytes;

  static constexpr unsigned kExitAt = kSwizzleAlignment;
  static constexpr unsigned kPositionsAt = kExitAt + Tile::kExitBytes;

  // As many stages as fit. A launch may ask for fewer.
  static constexpr int kMostStages = [] {
    int stages = 16;
    const auto rounds = [&] { return (stages - 1) / kRoundStages + 1; };
    while (kPositionsAt + rounds() * kPositionBytes + stages * kStageBytes > Tile::kSharedBytes)
      --stages;
    return stages;
  }();
  static constexpr int kRounds = (kMostStages - 1) / kRoundStages + 1;
  static constexpr unsigned kStagesAt = kPositionsAt + kRounds * kPositionBytes;
  static constexpr unsigned kRoundBarriersAt = 16 * kMostStages;
  static constexpr unsigned kOwnBarriersAt = kRoundBarriersAt + 8 * kRounds;  // for other uses

  TWOFOUR_DEVICE Ring(const void* shared, const MappedArguments& mapped)
      : start_(shared_address(shared)), stages_(mapped.stages) {}

  // For one warp. So many threads of each block of the cluster will release each stage.
  TWOFOUR_DEVICE void init(unsigned readers) const {
    if (const unsigned stage = threadIdx.x % kWarp; stage < stages_) {
      init_barrier(start_ + 16 * stage, 1);
      init_barrier(start_ + 16 * stage + 8, readers * Tile::kClusterTiles);
    }
    if (const unsigned round = threadIdx.x % kWarp; Tile::kMovesPositions && round < kRounds)
      init_barrier(start_ + kRoundBarriersAt + 8 * round, 1);
    publish_barriers();
  }

  TWOFOUR_DEVICE SharedAddress start() const { return start_; }
  TWOFOUR_DEVICE SharedAddress stage() const {
    return start_ + kStagesAt + stage_.index * kStageBytes;
  }
  TWOFOUR_DEVICE SharedAddress positions(unsigned row = 0) const {
    return start_ + kPositionsAt + round_.index * kPositionBytes + row * kRoundPositionBytes;
  }

  // The descriptors for one instruction.
  template <int kStep>
  TWOFOUR_DEVICE std::uint64_t values(unsigned row) const {
    constexpr unsigned kAt = kStep * 32 / kValueSpan * kValueBoxBytes + kStep * 32 % kValueSpan;
    return describe<kValueSpan>(stage() + row * kValueSpan) + (kValuesAt + kAt) / 16;
  }
  template <int kStep>
  TWOFOUR_DEVICE std::uint64_t inputs() const {
    return describe<kSlabInputBytes>(stage()) + (kStep / 2 * kInputBoxBytes + kStep % 2 * 64) / 16;
  }

  TWOFOUR_DEVICE SharedAddress filled() const { return start_ + 16 * stage_.index; }
  TWOFOUR_DEVICE SharedAddress emptied() const { return filled() + 8; }
  TWOFOUR_DEVICE void wait_until_filled() const { wait_for_phase(filled(), stage_.lap); }
  TWOFOUR_DEVICE void wait_until_emptied() const { wait_for_phase(emptied(), stage_.lap ^ 1U); }

  // Where warps of their own move the positions, those have a barrier apart from the stages'.
  TWOFOUR_DEVICE SharedAddress positions_filled() const {
    return Tile::kMovesPositions ? start_ + kRoundBarriersAt + 8 * round_.index : filled();
  }
  TWOFOUR_DEVICE void wait_for_positions() const { wait_for_phase(positions_filled(), round_.lap); }

  // Calls body(the round's first column) for each round of a tile.
  template <class Body>
  TWOFOUR_DEVICE void for_each_round(const Place& place, const Body& body) {
    TWOFOUR_NO_UNROLL
    for (int k = place.k_begin; k < place.k_end; k += kRoundDepth) {
      body(k);
      round_.advance(kRounds);
    }
  }

  // Calls body(the round's first column, the stage's number in it) for each stage of a tile.
  template <class Body>
  TWOFOUR_DEVICE void for_each_stage(const Place& place, const Body& body) {
    for_each_round(place, [&](int k) {
      for_each_constant<kRoundStages>([&](auto stage) {
        body(k, stage);
        stage_.advance(stages_);
      });
    });
  }

  TWOFOUR_DEVICE void wait_until_all_emptied() {
    TWOFOUR_NO_UNROLL
    for (unsigned i = 0; i < stages_; ++i, stage_.advance(stages_)) wait_until_emptied();
  }

 private:
  SharedAddress start_;
  unsigned stages_;
  Turn stage_;
  Turn round_;
};

// The blocks of a cluster have either tiles one above the other, or the splits of one tile.
template <class Tile>
TWOFOUR_DEVICE Place place_of(const MappedArguments& mapped, unsigned number) {
  const unsigned blocks = Tile::kPersists ? Tile::kClusterTiles : mapped.cluster_splits;
  const unsigned rank = number % blocks;
  TileIndex tile(mapped.product, Tile::kRows * Tile::kClusterTiles, Tile::kCols, number / blocks);
  if (Tile::kPersists) tile.row += rank * Tile::kRows;
  return {mapped.product, tile, Tile::kPersists ? 0 : static_cast<int>(rank)};
}

// Every role in a block goes through the same tiles, each at its own pace.
template <class Tile, class Body>
TWOFOUR_DEVICE void for_each_tile(const MappedArguments& mapped, const Body& body) {
  unsigned number = blockIdx.x;
  TWOFOUR_NO_UNROLL
  do {
    body(place_of<Tile>(mapped, number));
    number += gridDim.x;
  } while (Tile::kPersists && number < mapped.tiles);
}

}  // namespace twofour::cuda
