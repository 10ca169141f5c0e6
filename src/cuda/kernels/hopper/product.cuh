// Hopper's product: one main loop for every type and tile.
//
// A producer keeps the copy engine at work, and the tensor cores read both operands where it puts
// them. Only the positions pass through the consumers' registers, once in each round.
//
//            TMA, by one thread                                wgmma.sp, by each warpgroup
//   global ----------------------> [ stage | stage | stage ] ------------------------------> sums
//                                 filled -->       <-- emptied
#pragma once

#include "cuda/kernels/hopper/exit.cuh"
#include "cuda/kernels/mapped/producer.cuh"

namespace twofour::cuda::hopper {

template <class Math, class Tile>
class Consumer {
  using Ring = Ring<Math, Tile>;
  using Seat = Seat<Tile>;
  using Types = WgmmaTypes<Math::kWeights, Math::kInputs>;
  using Strip = Word[Tile::kCols / 2];
  static constexpr int kStrips = Seat::kStrips;

 public:
  TWOFOUR_DEVICE Consumer(const Ring& ring, const Seat& seat) : ring_(ring), seat_(seat) {}

  TWOFOUR_DEVICE void multiply(const Place& place, typename Seat::Sums& sums) {
    TWOFOUR_UNROLL
    for (Strip& strip : sums) {
      transform(strip, strip, [](Word) { return 0; });
      pin(strip);
    }
    ring_.for_each_stage(place, [&](int, auto stage) {
      ring_.wait_until_filled();
      if (stage == 0) load_positions();
      if constexpr (Math::kHasShortSums) {
        add_stage_apart<stage>(sums);
      } else {
        add_stage<stage>(sums);
      }
    });
    TWOFOUR_UNROLL
    for (Strip& strip : sums) pin(strip);
  }

 private:
  // A stage's products run while the next one's are issued. The round's last are waited for, since
  // they hold the positions; meanwhile the tensor cores have another warpgroup's.
  template <int kStage>
  TWOFOUR_DEVICE void add_stage(typename Seat::Sums& sums) {
    begin_products();
    for_each_constant<Ring::kSteps>([&](auto step) {
      TWOFOUR_UNROLL
      for (int strip = 0; strip < kStrips; ++strip) issue<kStage, step>(sums[strip], strip);
    });
    commit_products();
    if (kStage != 0) {
      wait_for_products<1>();
      release(in_use_);
    }
    in_use_ = ring_.emptied();
    if (kStage == Ring::kRoundStages - 1) {
      wait_for_products<0>();
      release(in_use_);
    }
  }

  template <int kStage>
  TWOFOUR_DEVICE void add_stage_apart(typename Seat::Sums& sums) {
    TWOFOUR_UNROLL
    for (int strip = 0; strip < kStrips; ++strip) {
      for_each_constant<Ring::kSlabs>([&](auto slab) {
        Strip part;
        TWOFOUR_UNROLL
        for (Word& word : part) asm volatile("" : "=r"(word));  // the first step ignores them
        begin_products();
        issue<kStage, 2 * slab, false>(part, strip);
        issue<kStage, 2 * slab + 1>(part, strip);
        commit_products();
        wait_for_products<0>();
        pin(part);
        if (strip == kStrips - 1 && slab == Ring::kSlabs - 1) release(ring_.emptied());
        TWOFOUR_UNROLL
        for (int i = 0; i < Tile::kCols / 2; ++i)
          sums[strip][i] =
              __float_as_uint(__uint_as_float(sums[strip][i]) + __uint_as_float(part[i]));
      });
    }
  }

  template <int kStage, int kStep, bool kAdds = true>
  TWOFOUR_DEVICE void issue(Strip& sums, int strip) const {
    constexpr int kInRound = kStage * Ring::kSteps + kStep;
    const std::uint64_t values = ring_.template values<kStep>(seat_.first_row(0)) +
                                 strip * kWgmmaRows * Ring::kValueSpan / 16;
    multiply_async<Types, kInRound / 4, kAdds>(sums, values, ring_.template inputs<kStep>(),
                                               positions_[strip][kInRound % 4]);
  }

  // One lane of the warp tells each block of the cluster.
  TWOFOUR_DEVICE void release(SharedAddress emptied) const {
    if (seat_.lane.index >= Tile::kClusterTiles) return;
    Tile::kClusterTiles == 1 ? arrive(emptied) : arrive_in_block(seat_.lane.index, emptied);
  }

  TWOFOUR_DEVICE void load_positions() {
    TWOFOUR_UNROLL
    for (int strip = 0; strip < kStrips; ++strip) {
      Word(&words)[4] = positions_[strip];
      const SharedAddress row = ring_.positions(seat_.first_row(strip) + seat_.row_in_strip());
      Math::kSelectors == 2 ? load_halves(words, row) : load_words(words, row);
      transform(words, words, with_legal_edges);
      pin(words);
    }
  }

  // A step takes half a word of rows g and g + 8 from each of two lanes. Lanes 0 and 1 of a four
  // hold the round's first four steps, under selector 0, and the other two hold the rest.
  TWOFOUR_DEVICE void load_halves(Word (&words)[4], SharedAddress row) const {
    const unsigned t = seat_.lane.t;
    Word upper[4];
    Word lower[4];
    load_shared(upper, row + t / 2 * 16);
    load_shared(lower, row + t / 2 * 16 + 8 * kRoundPositionBytes);
    TWOFOUR_UNROLL
    for (int i = 0; i < 4; ++i) words[i] = __byte_perm(upper[i], lower[i], t % 2 ? 0x7632 : 0x5410);
  }

  // A step takes word t / 2 of row g + 8 (t % 2). The two rows share banks, so the odd lanes read
  // their halves in the other order.
  TWOFOUR_DEVICE void load_words(Word (&words)[4], SharedAddress row) const {
    const unsigned odd = seat_.lane.t % 2;
    Word halves[2][4];
    TWOFOUR_UNROLL
    for (unsigned i = 0; i < 2; ++i)
      load_shared(halves[i], row + odd * 8 * kRoundPositionBytes + (i ^ odd) * 16);
    TWOFOUR_UNROLL
    for (int step = 0; step < 2; ++step) {
      const Word first = seat_.lane.t < 2 ? halves[0][2 * step] : halves[0][2 * step + 1];
      const Word second = seat_.lane.t < 2 ? halves[1][2 * step] : halves[1][2 * step + 1];
      words[step] = odd != 0 ? second : first;
      words[step + 2] = odd != 0 ? first : second;
    }
  }

  Ring ring_;
  Seat seat_;
  Word positions_[kStrips][4];
  SharedAddress in_use_ = 0;  // the `emptied` of the stage before
};

template <class Math, class Tile>
__global__ __launch_bounds__(Tile::kThreads, Tile::kResident) void sparse_product(
    const __grid_constant__ MappedArguments mapped) {
  constexpr unsigned kConsumerWarps = 4 * Tile::kGroups;
  extern __shared__ __align__(kSwizzleAlignment) std::byte ring_memory[];
  const Ring<Math, Tile> ring(ring_memory, mapped);
  const unsigned warp = uniform_warp();
  if (warp == 0) ring.init(kConsumerWarps);
  Tile::kClusterTiles > 1 ? sync_cluster() : __syncthreads();

  if (warp >= kConsumerWarps) {
    if constexpr (Tile::kPersists) give_up_registers<40>();
    if (warp == kConsumerWarps && is_elected()) Producer(mapped, ring).run();
    return;
  }
  if constexpr (Tile::kPersists) take_registers<232>();
  const Seat<Tile> seat{warp / 4};
  Consumer consumer(ring, seat);
  const Exit<Math, Tile> exit(mapped, seat, ring_memory);
  wait_for_earlier_kernels();
  for_each_tile<Tile>(mapped, [&](const Place& place) {
    typename Seat<Tile>::Sums sums;
    consumer.multiply(place, sums);
    exit.leave(place, sums);
  });
  exit.close();
}

}  // namespace twofour::cuda::hopper
