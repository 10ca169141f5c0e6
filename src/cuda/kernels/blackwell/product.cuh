// Blackwell's product. The sums never enter a register until they are complete, so each job has
// warps of its own, and one tile is multiplied while the one before is finished:
//
//                     .-- values, inputs ------------------------.
//   producer --> ring                                             issuer --> sums --> finishers
//                     '-- positions --> movers --> tensor memory -'
//
//   tensor memory   | sums of one tile | sums of the next | positions of some rounds |
#pragma once

#include "cuda/kernels/blackwell/tcgen05.cuh"
#include "cuda/kernels/mapped/piece.cuh"
#include "cuda/kernels/mapped/producer.cuh"

namespace twofour::cuda::blackwell {

// The first warp of each role.
enum Role : unsigned { kFinishers = 0, kMovers = 4, kIssuer = 8, kProducer = 9, kWarps = 10 };

inline constexpr int kPieceCols = 32;

template <int kColCount>
struct Tile {
  static constexpr int kRows = 128;
  static constexpr int kCols = kColCount;
  static constexpr int kSlabs = 2;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr unsigned kSharedBytes = kMostSharedBytes;
  static constexpr unsigned kExitBytes = Piece<float, kRows, kPieceCols>::kBytes;
  static constexpr int kClusterTiles = 1;
  static constexpr bool kPersists = true;
  static constexpr bool kMovesPositions = true;
  static_assert(kExitBytes % kSwizzleAlignment == 0);
};

// clang-format off
struct Tile64  : Tile< 64> { static constexpr std::string_view kName = "blackwell128x64"; };
// Two tiles of 256 would leave the positions no tensor memory.
struct Tile192 : Tile<192> { static constexpr std::string_view kName = "blackwell128x192"; };
// clang-format on

template <class Math, class Tile>
class Block {
  using Ring = Ring<Math, Tile>;
  using Product = TensorProduct<Math::kWeights, Math::kInputs, Tile::kCols>;

  // A round's positions are in use until its last stage is, which takes one more than the ring has.
  static constexpr unsigned kRounds = Ring::kRounds + 1;
  static constexpr unsigned kRoundColumns = kRoundPositionBytes / sizeof(Word);
  static_assert(2 * Tile::kCols + kRounds * kRoundColumns <= kTensorColumns);

 public:
  TWOFOUR_DEVICE Block(const MappedArguments& mapped, std::byte* shared, unsigned warp)
      : mapped_(mapped), shared_(shared), warp_(warp), ring_(shared, mapped) {}

  TWOFOUR_DEVICE void open() {
    if (warp_ == kIssuer) allocate_tensor_memory(allocation());
    if (warp_ == kProducer) {
      const unsigned lane = threadIdx.x % kWarp;
      if (lane < 2) init_barrier(summed(lane), 1);
      if (lane < 2) init_barrier(drained(lane), kThreads);
      if (lane < kRounds) init_barrier(moved(lane), kThreads);
      ring_.init(1);
    }
    sync();
    tensor_memory_ = load_shared<4>(allocation());
  }

  TWOFOUR_DEVICE void close() const {
    sync();
    if (warp_ == kIssuer) free_tensor_memory(tensor_memory_);
  }

  TWOFOUR_DEVICE void produce() const { Producer(mapped_, ring_).run(); }

  // They release nothing: a round's first stage is emptied only after they have been there.
  TWOFOUR_DEVICE void move_positions(const Place& place) {
    const ProductArguments& product = mapped_.product;
    const int last_whole =
        place.row + Tile::kRows <= product.m ? product.k - Ring::kRoundDepth : -1;
    ring_.for_each_round(place, [&](int round) {
      Word words[kRoundColumns];
      ring_.wait_for_positions();
      load_positions(words);
      if (round > last_whole) transform(words, words, with_legal_edges);
      after_barrier();
      store_lane(own_lanes() + positions(), words);
      before_barrier();
      arrive(moved(round_.index));
      round_.advance(kRounds);
    });
  }

  TWOFOUR_DEVICE void issue_products(const Place& place) {
    wait_for_phase(drained(tile_.index), tile_.lap ^ 1U);
    ring_.for_each_stage(place, [&](int round, auto stage) {
      ring_.wait_until_filled();
      if (stage == 0) wait_for_phase(moved(round_.index), round_.lap);
      after_barrier();
      for_each_constant<Ring::kSteps>([&](auto step) {
        const int in_round = stage * Ring::kSteps + step;
        Product::issue(sums(), ring_.template values<step>(0), ring_.template inputs<step>(),
                       positions(), in_round * 2 / Math::kSelectors,
                       in_round != 0 || round != place.k_begin);
      });
      arrive_after_products(ring_.emptied());
      if (stage == Ring::kRoundStages - 1) round_.advance(kRounds);
    });
    arrive_after_products(summed(tile_.index));
    tile_.advance(2);
  }

  TWOFOUR_DEVICE void finish(const Place& place) {
    const Piece<typename Math::Sum, Tile::kRows, kPieceCols> piece(mapped_.product.finish,
                                                                   shared_ + Ring::kExitAt);
    wait_for_phase(summed(tile_.index), tile_.lap);
    after_barrier();
    TWOFOUR_NO_UNROLL
    for (int col = 0; col < min(Tile::kCols, mapped_.product.n - place.col); col += kPieceCols) {
      Word row[kPieceCols];
      load_lane(row, own_lanes() + sums() + col);
      sync_threads(1, kThreads);
      piece.put(threadIdx.x, 0, [&](const auto& put) {
        TWOFOUR_UNROLL
        for (int i = 0; i < kPieceCols; ++i) put(0, i, row[i]);
      });
      sync_threads(1, kThreads);
      piece.finish(place, 0, col);
      __syncwarp();
    }
    before_barrier();
    arrive(drained(tile_.index));
    tile_.advance(2);
  }

 private:
  TWOFOUR_DEVICE SharedAddress allocation() const { return ring_.start() + Ring::kOwnBarriersAt; }
  TWOFOUR_DEVICE SharedAddress summed(unsigned tile) const { return allocation() + 8 + 8 * tile; }
  TWOFOUR_DEVICE SharedAddress drained(unsigned tile) const { return summed(2 + tile); }
  TWOFOUR_DEVICE SharedAddress moved(unsigned round) const { return summed(4 + round); }

  TWOFOUR_DEVICE TensorAddress own_lanes() const { return warp_ % 4 * kWarp << 16U; }
  TWOFOUR_DEVICE TensorAddress sums() const { return tensor_memory_ + tile_.index * Tile::kCols; }
  TWOFOUR_DEVICE TensorAddress positions() const {
    return tensor_memory_ + 2 * Tile::kCols + round_.index * kRoundColumns;
  }

  TWOFOUR_DEVICE static void sync() {
    __syncwarp();
    before_barrier();
    __syncthreads();
    after_barrier();
  }

  // For 8 bits, a lane takes its row as it is. For 16, lane 16 s + 8 h + g takes half h of each
  // word of rows 16 s + g and 16 s + g + 8.
  TWOFOUR_DEVICE void load_positions(Word (&words)[kRoundColumns]) const {
    const unsigned lane = threadIdx.x % kThreads;
    const SharedAddress row = ring_.positions(Math::kSelectors == 2 ? lane & ~8U : lane);
    TWOFOUR_UNROLL
    for (int first = 0; first < kRoundColumns; first += 4) {
      Word upper[4];
      Word lower[4];
      load_shared(upper, row + 4 * first);
      if (Math::kSelectors == 2) load_shared(lower, row + 4 * first + 8 * kRoundPositionBytes);
      TWOFOUR_UNROLL
      for (int i = 0; i < 4; ++i) {
        words[first + i] = Math::kSelectors == 2
                               ? __byte_perm(upper[i], lower[i], lane & 8U ? 0x7632 : 0x5410)
                               : upper[i];
      }
    }
  }

  const MappedArguments& mapped_;
  std::byte* shared_;
  unsigned warp_;
  Ring ring_;
  TensorAddress tensor_memory_ = 0;
  Turn tile_;
  Turn round_;
};

template <class Math, class Tile>
__global__ __launch_bounds__(Tile::kThreads, 1) void sparse_product(
    const __grid_constant__ MappedArguments mapped) {
  extern __shared__ __align__(kSwizzleAlignment) std::byte ring_memory[];
  const unsigned warp = uniform_warp();
  Block<Math, Tile> block(mapped, ring_memory, warp);
  block.open();
  if (warp < kMovers) {
    wait_for_earlier_kernels();
    for_each_tile<Tile>(mapped, [&](const Place& place) { block.finish(place); });
  } else if (warp < kIssuer) {
    for_each_tile<Tile>(mapped, [&](const Place& place) { block.move_positions(place); });
  } else if (warp == kIssuer) {
    if (is_elected())
      for_each_tile<Tile>(mapped, [&](const Place& place) { block.issue_products(place); });
  } else if (is_elected()) {
    block.produce();
  }
  block.close();
}

}  // namespace twofour::cuda::blackwell
