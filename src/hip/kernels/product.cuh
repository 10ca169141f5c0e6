// The product on Matrix Cores: one main loop for every type and tile.
//
// It reads the compressed matrix as files hold it. While the waves multiply one stage of K, the
// loads of the next are under way:
//
//          global_load                 ds_write             ds_read             v_smfmac
//   memory -----------> [ stage i+1 ] ---------> [ stage i ] -------> registers ---------> sums
//                         registers                  LDS
#pragma once

#include "hip/kernels/stage.cuh"

namespace twofour::hip {

// A wave's part of the tile, with its sums in registers.
//
// A sum does not care in which order it meets K. So each group of lanes takes one stretch of the
// slab, and a single read of LDS brings the values for two instructions. With four groups:
//
//   an input vector    | group 0         | group 1         | group 2         | group 3         |
//                      | step 0 | step 1 | step 0 | step 1 | step 0 | step 1 | step 0 | step 1 |
template <class Tile, DType kWeights, DType kInputs>
class WaveProduct {
  using Stage = Stage<Tile, kInputs>;
  using Instruction = Smfmac<kWeights, kInputs, Tile::kSide>;
  static constexpr int kSide = Tile::kSide;
  static constexpr int kGroups = kWarp / kSide;
  static constexpr int kSteps = kSlabInputBytes / 16 / kGroups;
  static constexpr int kStepPositionBytes = 2 * Stage::kDepth / Tile::kInputBytes;
  static constexpr int kStepsInWord = std::min(kSteps, 4 / kStepPositionBytes);
  static constexpr int kDown = Tile::kWaveRows / kSide;
  static constexpr int kAcross = ceil_div(Tile::kWaveCols, kSide);

 public:
  using Sum = typename Instruction::Sum;

  TWOFOUR_DEVICE static unsigned wave() { return threadIdx.x / kWarp; }
  TWOFOUR_DEVICE static unsigned first_row(unsigned wave) {
    return Tile::kIsNarrow ? 0 : wave / 2 * Tile::kWaveRows;
  }
  TWOFOUR_DEVICE static unsigned first_col(unsigned wave) {
    return Tile::kIsNarrow ? 0 : wave % 2 * Tile::kWaveCols;
  }

  TWOFOUR_DEVICE void add_slab(const std::byte* stage) {
    const Slab slab = read_slab(stage);
    // Or the compiler would put each read just ahead of its use, where its whole latency shows.
    __builtin_amdgcn_sched_barrier(0);
    for_each_constant<kSteps>([&](auto step) {
      TWOFOUR_UNROLL
      for (int square = 0; square < kDown * kAcross; ++square) {
        const int i = square % kDown;
        const int j = square / kDown;
        const Vector<Word, 4> values = slab.values[step / 2][i];
        sums_[i][j] = Instruction::template run<step % kStepsInWord>(
            sums_[i][j], step % 2 == 0 ? values.lo : values.hi, slab.inputs[step][j],
            slab.positions[step / kStepsInWord][i]);
      }
    });
  }

  // Calls put(row, column, the sums of that row and the next three), within the wave's part.
  template <class Put>
  TWOFOUR_DEVICE void for_each_run(const Put& put) const {
    if (lane() % kSide >= Tile::kWaveCols) return;
    TWOFOUR_UNROLL
    for (int square = 0; square < kDown * kAcross; ++square) {
      const auto& sums = sums_[square / kAcross][square % kAcross];
      TWOFOUR_UNROLL
      for (int run = 0; run < kSide / kGroups / kRun; ++run) {
        put(square / kAcross * kSide + row_of_run<kSide>(lane(), run),
            square % kAcross * kSide + lane() % kSide,
            Run<Sum>{sums[4 * run], sums[4 * run + 1], sums[4 * run + 2], sums[4 * run + 3]});
      }
    }
  }

 private:
  TWOFOUR_DEVICE static unsigned lane() { return threadIdx.x % kWarp; }

  struct Slab {
    Vector<Word, 4> inputs[kSteps][kAcross];
    Vector<Word, 4> values[kSteps / 2][kDown];
    Word positions[kSteps / kStepsInWord][kDown];
  };

  TWOFOUR_DEVICE static Slab read_slab(const std::byte* stage) {
    using Positions = std::conditional_t<kStepsInWord * kStepPositionBytes == 4, Word, uint16_t>;
    const unsigned row = first_row(wave()) + lane() % kSide;
    // A tile of eight columns gives the instruction each of them twice.
    const unsigned col = first_col(wave()) + lane() % std::min(kSide, Tile::kWaveCols);
    Slab slab;
    TWOFOUR_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      TWOFOUR_UNROLL
      for (int i = 0; i < kDown; ++i) {
        if (step % kStepsInWord == 0) {
          slab.positions[step / kStepsInWord][i] = read<typename Stage::Positions, Positions>(
              stage + Stage::kPositionsAt, row + i * kSide, step);
        }
        if (step % 2 == 0) {
          slab.values[step / 2][i] =
              read<typename Stage::Values>(stage + Stage::kValuesAt, row + i * kSide, step);
        }
      }
      TWOFOUR_UNROLL
      for (int j = 0; j < kAcross; ++j)
        slab.inputs[step][j] = read<typename Stage::Inputs>(stage, col + j * kSide, step);
    }
    return slab;
  }

  // This lane's part of a row, from `step` on.
  template <class Layout, class Piece = Vector<Word, 4>>
  TWOFOUR_DEVICE static Piece read(const std::byte* layout, unsigned row, unsigned step) {
    constexpr unsigned kStepBytes = Layout::kRowBytes / (Tile::kSlabs * kGroups * kSteps);
    const unsigned stretch = wave() % Tile::kSlabs * kGroups + lane() / kSide;
    return *reinterpret_cast<const Piece*>(
        layout + Layout::offset(row, (stretch * kSteps + step) * kStepBytes));
  }

  typename Instruction::Sums sums_[kDown][kAcross] = {};
};

// Sums pass through LDS, where they are laid out the way that the output is. A narrow tile's four
// slices go together. A wide tile's sums would fill the LDS, so its waves take turns.
template <class Tile, class Wave>
struct WaveExit {
  using Sum = typename Wave::Sum;
  static constexpr unsigned kRows = Tile::kWaveRows;
  static constexpr unsigned kCols = Tile::kWaveCols;
  static constexpr unsigned kSliceSize = kRows * kCols + kRun * std::max(kRows, kCols);
  static constexpr unsigned kBytes = Tile::kSlabs * kSliceSize * sizeof(Sum);

  TWOFOUR_DEVICE static void leave(const Finish& finish, const Place& place, const Wave& wave,
                                   std::byte* lds) {
    Sum* const sums = reinterpret_cast<Sum*>(lds);
    Sum* const mine = sums + Wave::wave() % Tile::kSlabs * kSliceSize;
    const bool is_turned = finish.is_turned;
    const unsigned width = is_turned ? kRows : kCols;
    const unsigned stride = width + kRun;
    // The epilogue is for kThreads, so each half of the block finishes half of the lines.
    const unsigned lines = (is_turned ? kCols : kRows) * kThreads / kProductThreads;
    const unsigned first_line = threadIdx.x / kThreads * lines;

    TWOFOUR_NO_UNROLL
    for (unsigned turn = 0; turn < kWaves / Tile::kSlabs; ++turn) {
      __syncthreads();  // what was here has been read
      if (Wave::wave() / Tile::kSlabs == turn) put(wave, mine, is_turned);
      __syncthreads();
      const unsigned row = place.row + Wave::first_row(turn);
      const unsigned col = place.col + Wave::first_col(turn);
      finish_tile(finish,
                  Sums<Sum, unsigned>{sums + first_line * stride, stride, kSliceSize, Tile::kSlabs},
                  {static_cast<int>((is_turned ? col : row) + first_line),
                   static_cast<int>(is_turned ? row : col), place.layer, lines, width});
    }
  }

 private:
  TWOFOUR_DEVICE static void put(const Wave& wave, Sum* to, bool is_turned) {
    if (is_turned) {
      return wave.for_each_run([&](unsigned row, unsigned col, const Run<Sum>& run) {
        *reinterpret_cast<Run<Sum>*>(to + col * (kRows + kRun) + row) = run;
      });
    }
    wave.for_each_run([&](unsigned row, unsigned col, const Run<Sum>& run) {
      TWOFOUR_UNROLL
      for (int i = 0; i < kRun; ++i) to[(row + i) * (kCols + kRun) + col] = run.at[i];
    });
  }
};

// MI300X deals blocks in turn to its eight chiplets, each with an L2 of its own. This gives each
// chiplet tiles that are neighbours, and so share operands.
template <class Tile>
TWOFOUR_DEVICE unsigned tile_number(const ProductArguments& product) {
  if (Tile::kIsNarrow) return blockIdx.x;  // it shares no weights, and all share its inputs
  constexpr unsigned kChiplets = 8;
  // gridDim would be read from the queue, which may be in the host's memory.
  const unsigned splits = max(product.k - 1, 0) / product.split_depth + 1;
  const unsigned blocks = ceil_div(product.m, Tile::kRows) * ceil_div(product.n, Tile::kCols) *
                          product.batches * splits;
  const unsigned chiplet = blockIdx.x % kChiplets;
  return chiplet * (blocks / kChiplets) + min(chiplet, blocks % kChiplets) + blockIdx.x / kChiplets;
}

template <class Tile, DType kWeights, DType kInputs>
TWOFOUR_DEVICE void sparse_product(const ProductArguments& product) {
  using Stage = Stage<Tile, kInputs>;
  using Wave = WaveProduct<Tile, kWeights, kInputs>;
  using Exit = WaveExit<Tile, Wave>;
  // LDS is allocated in units of 512 bytes, which the compiler's occupancy leaves out.
  alignas(kBankBytes)
      __shared__ std::byte lds[round_up(std::max(Stage::kBytes, Exit::kBytes), 512)];

  const Place place(product, {product, Tile::kRows, Tile::kCols, tile_number<Tile>(product)});
  Fetcher<Stage> fetcher(product, place);
  Wave wave;

  // Only the last stage can be ragged. It goes first, which leaves the loop with no edge at all.
  const unsigned last = max(place.k_end - 1, 0) / Stage::kDepth;
  fetcher.fetch_ragged(last, place.k_end);

  TWOFOUR_NO_UNROLL
  for (unsigned next = place.k_begin / Stage::kDepth; next < last; ++next) {
    fetcher.deposit(lds);
    fetcher.fetch(next);
    __syncthreads();
    wave.add_slab(lds);
    __syncthreads();
  }
  fetcher.deposit(lds);
  __syncthreads();
  wave.add_slab(lds);

  Exit::leave(product.finish, place, wave, lds);
}

}  // namespace twofour::hip
