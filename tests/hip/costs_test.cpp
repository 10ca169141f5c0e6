// What the kernels cost, by the emulator's counters. `ctest -V -R hip_costs` prints the figures.
#include <algorithm>

#include "amd/counters.hpp"
#include "layer.hpp"

namespace twofour::test {
namespace {

using emulator::amd::Counters;
using enum DType;

// The first run of a kernel checks it, so this counts the second.
Counters count(const Layer& layer, const hip::MatmulOptions& options, Counters counters = {}) {
  layer.plan(options);
  emulator::amd::count_into(&counters);
  EXPECT_TRUE(layer.passes(options));
  emulator::amd::count_into(nullptr);
  return counters;
}

// A DeviceMatrix has its metadata right behind its values.
void expect_one_read_of_each_weight_byte(const Layer& layer,
                                         const hip::MatmulOptions& options = {}) {
  const auto parts = std::get<SparseView>(Operand(layer.weights).matrix);
  std::vector<std::uint8_t> reads(
      parts.values.rows * (parts.values.cols * size_of(parts.values.dtype) + parts.metadata.cols));
  const Counters counters = count(layer, options, {.watched = parts.values.data, .reads = reads});
  std::cout << to_string(layer.plan(options)) << ": " << std::ranges::count(reads, 1) << " of "
            << reads.size() << " weight bytes read once; " << counters.bytes_loaded_in_128_bits
            << " of all " << counters.bytes_loaded << " in loads of 128 bits\n";
  EXPECT_EQ(std::ranges::count(reads, 1), std::ssize(reads));
}

TEST(Narrow, EveryComputeUnitStreamsItsShareOfALayerOnce) {
  for (const Index n : {1, 16}) {
    const Layer layer({4096, n, 4096});
    EXPECT_GE(layer.plan().blocks, layer.plan().multiprocessors);
    expect_one_read_of_each_weight_byte(layer);
  }
}

TEST(Narrow, EveryKernelReadsEachWeightByteOnce) {
  for (const DType dtype : {f16, bf16, i8, e4m3_fnuz}) {
    for (const Index n : {8, 16, 32})
      expect_one_read_of_each_weight_byte(Layer({64, n, 2048, dtype, dtype}), {.splits = 2});
  }
}

// Two products that differ only in K differ only in turns of the main loop.
Counters count_one_turn(DType weights, DType inputs, std::string_view kernel) {
  const hip::MatmulOptions options{.kernel = kernel, .splits = 1};
  const hip::Plan tile = Layer({1, 1, 1, weights, inputs}).plan(options);
  const auto with_stages = [&](Index stages) {
    return count(Layer({tile.tile_rows, tile.tile_cols, stages * tile.tile_depth, weights, inputs}),
                 options);
  };
  Counters turn = with_stages(3);
  const Counters rest = with_stages(2);
  for (const auto counter :
       {&Counters::instructions, &Counters::matrix_instructions, &Counters::matrix_cycles,
        &Counters::lds_cycles, &Counters::lds_conflict_cycles, &Counters::bytes_loaded,
        &Counters::bytes_loaded_in_128_bits})
    turn.*counter -= rest.*counter;

  // Only the positions, two bits for each value, come in smaller loads.
  EXPECT_EQ(turn.bytes_loaded - turn.bytes_loaded_in_128_bits,
            tile.tile_rows * tile.tile_depth / 8);
  return turn;
}

TEST(Narrow, LoadsAre128BitsWide) {
  for (const DType dtype : {f16, i8}) {
    for (const std::string_view kernel : {"narrow8", "narrow16", "narrow32"})
      EXPECT_GT(count_one_turn(dtype, dtype, kernel).bytes_loaded_in_128_bits, 0);
  }
}

// A wave issues one instruction in four cycles. This charges that to every other instruction, waits
// too, and charges each matrix instruction twice that.
TEST(Wide, TheMainLoopHasNoConflictAndFitsUnderItsMatrixInstructions) {
  constexpr int kWaves = 4;
  for (const auto [weights, inputs] : {std::array{f16, f16},
                                       {bf16, bf16},
                                       {i8, i8},
                                       {e4m3_fnuz, e4m3_fnuz},
                                       {e4m3_fnuz, e5m2_fnuz},
                                       {e5m2_fnuz, e4m3_fnuz},
                                       {e5m2_fnuz, e5m2_fnuz}}) {
    for (const std::string_view kernel : {"wide64", "wide128"}) {
      if (kernel == "wide64" && (weights == e5m2_fnuz || inputs == e5m2_fnuz)) continue;
      const Counters turn = count_one_turn(weights, inputs, kernel);
      const auto others = turn.instructions - turn.matrix_instructions;
      const auto issue_cycles = 4 * others + 8 * turn.matrix_instructions;
      std::cout << kernel << " " << name_of(weights) << " x " << name_of(inputs)
                << ", a wave's turn: " << turn.matrix_instructions / kWaves << " v_smfmac of "
                << turn.matrix_cycles / kWaves << " cycles, " << others / kWaves << " others; "
                << issue_cycles / kWaves << " cycles to issue. The block's LDS: " << turn.lds_cycles
                << " cycles, " << turn.lds_conflict_cycles << " from conflicts\n";
      EXPECT_GT(turn.lds_cycles, 0);
      EXPECT_EQ(turn.lds_conflict_cycles, 0);
      EXPECT_LE(issue_cycles, turn.matrix_cycles);
    }
  }
}

}  // namespace
}  // namespace twofour::test
