// Between the blocks of a GGUF file and scaled panels, one row of one run at a time.
#include "twofour/blocks.hpp"

#include <atomic>

#include "core/block_formats.hpp"
#include "core/elements.hpp"
#include "core/groups.hpp"
#include "core/threads.hpp"
#include "twofour/runtime.hpp"

namespace twofour {
namespace {

using namespace core;

constexpr double kWeightsPerThread = 0x1p18;

// One row's share of a block in a panel: see Scaling. A word holds the four codes of a step.
template <Scaling kScaling, class Byte>
class RowOfBlock {
 public:
  using Steps = std::array<std::uint32_t, 4>;

  RowOfBlock(Byte* run, Index block, Index row)
      : block_(run + kScaling.block_at(block)), row_(row) {}

  // False if the 32 codes are not 2:4.
  bool set_codes(const std::int8_t* dense) const {
    std::uint32_t positions = 0;
    unsigned dropped = 0;
    Steps steps{};
#pragma GCC unroll 8
    for (int group = 0; group < 8; ++group, dense += 4) {
      const unsigned mask = nonzero_mask<Int8>(reinterpret_cast<const Int8::Bits*>(dense));
      const unsigned pair = positions_of_mask(mask, DType::i8);
      const auto biased = [&](unsigned position) -> std::uint32_t {
        return static_cast<std::uint8_t>(dense[position & 3U] + kScaling.bias());
      };
      dropped |= mask & ~(1U << (pair & 3U) | 1U << (pair >> 2));
      positions |= pair << 4 * group;
      steps[group / 2] |= (biased(pair) | biased(pair >> 2) << 8) << 16 * (group % 2);
    }
    put(0, deal_positions<4>(positions));
    put_plane<kScaling.low_bits()>(Scaling::kLowAt, steps, 0);
    put_plane<kScaling.high_bits()>(kScaling.high_at(), steps, kScaling.low_bits());
    return dropped == 0;
  }

  // Into zeros.
  void get_codes(std::int8_t* dense) const {
    const std::uint32_t positions = gather_positions<4>(get<std::uint32_t>(0));
    for (int kept = 0; kept < kBlockKept; ++kept) {
      const std::uint32_t step = get_plane<kScaling.low_bits()>(Scaling::kLowAt, kept / 4) |
                                 get_plane<kScaling.high_bits()>(kScaling.high_at(), kept / 4)
                                     << kScaling.low_bits();
      dense[kept / 2 * 4 + (positions >> 2 * kept & 3U)] =
          static_cast<std::int8_t>((step >> kept % 4 * 8) - kScaling.bias());
    }
  }

  Byte& multiplier(Index half) const { return block_[kScaling.multipliers_at(half) + row_]; }

 private:
  template <class Word>
  void put(Index at, Word word) const {
    std::memcpy(block_ + at + row_ * sizeof word, &word, sizeof word);
  }
  template <class Word>
  Word get(Index at) const {
    Word word;
    std::memcpy(&word, block_ + at + row_ * sizeof word, sizeof word);
    return word;
  }

  template <int kBits>
  void put_plane(Index at, const Steps& steps, int first_bit) const {
    Steps lines{};
    for (int step = 0; step < 4; ++step)
      lines[step * kBits / 8] |=
          (steps[step] >> first_bit & kInEachByte<kBits>) << step * kBits % 8;
    if (kBits == 1) put(at, static_cast<std::uint16_t>(lines[0] | lines[0] >> 12));
    for (int line = 0; line < kBits / 2; ++line) put(at + line * Scaling::kLineBytes, lines[line]);
  }

  template <int kBits>
  std::uint32_t get_plane(Index at, int step) const {
    if constexpr (kBits == 0) return 0;
    const std::uint32_t line =
        kBits == 1 ? unfold<std::uint32_t>(get<std::uint16_t>(at))
                   : get<std::uint32_t>(at + step * kBits / 8 * Scaling::kLineBytes);
    return line >> step * kBits % 8 & kInEachByte<kBits>;
  }

  Byte* block_;
  Index row_;
};

enum class Outcome { done, dense, not_finite };

// One block of the file, which is one row of a run.
template <FileBlock kFile>
struct Numbers {
  static constexpr Scaling kScaling = kFile.scaling;
  static constexpr Index kBlocks = kScaling.cols / kBlockCols;
  static constexpr Index kHalfCols = kBlockCols / 2;

  std::array<std::int8_t, kScaling.cols> codes{};
  std::array<std::int8_t, kScaling.has_multipliers() ? 2 * kBlocks : 0> multipliers{};

  Outcome compress(const std::uint8_t* file, std::byte* run, Index row) {
    std::uint16_t scale = 0;
    std::memcpy(&scale, file + kFile.scale_offset, sizeof scale);
    std::memcpy(run + row * sizeof scale, &scale, sizeof scale);
    if ((scale & 0x7C00U) == 0x7C00U) return Outcome::not_finite;
    // Quantizers leave any code under a factor of zero.
    if ((scale & 0x7FFFU) != 0) kFile.codes.read(file, codes);
    kFile.multipliers.read(file, multipliers);
    for (Index half = 0; half < std::ssize(multipliers); ++half) {
      if (multipliers[half] == 0) std::fill_n(&codes[half * kHalfCols], kHalfCols, 0);
      RowOfBlock<kScaling, std::byte>(run, half / 2, row).multiplier(half % 2) =
          static_cast<std::byte>(multipliers[half]);
    }
    for (Index block = 0; block < kBlocks; ++block) {
      if (!RowOfBlock<kScaling, std::byte>(run, block, row).set_codes(&codes[block * kBlockCols]))
        return Outcome::dense;
    }
    return Outcome::done;
  }

  void decompress(const std::byte* run, Index row, std::uint8_t* file) {
    using Row = RowOfBlock<kScaling, const std::byte>;
    for (Index block = 0; block < kBlocks; ++block)
      Row(run, block, row).get_codes(&codes[block * kBlockCols]);
    for (Index half = 0; half < std::ssize(multipliers); ++half)
      multipliers[half] = static_cast<std::int8_t>(Row(run, half / 2, row).multiplier(half % 2));
    std::memset(file, 0, kFile.bytes);
    std::memcpy(file + kFile.scale_offset, run + 2 * row, 2);
    kFile.codes.write(codes, file);
    kFile.multipliers.write(multipliers, file);
  }
};

template <class Body>
void for_each_panel(const PanelMatrix& matrix, const Body& body) {
  const double weights = static_cast<double>(matrix.rows()) * static_cast<double>(matrix.cols());
  parallel_for(matrix.cols() != 0 ? ceil_div(matrix.rows(), kPanelRows) : 0,
               threads_for(weights, kWeightsPerThread, get_num_threads()),
               [&](Index panel, int) { body(panel); });
}

template <FileBlock kFile>
Outcome compress_panel(const std::uint8_t* file, PanelMatrix& matrix, Index panel) {
  const MutablePanels panels = matrix.mutable_panels();
  std::byte* const start = panels.data + panel * panels.stride;
  const Index rows = std::min(kPanelRows, matrix.rows() - panel * kPanelRows);
  const Index runs = matrix.cols() / kFile.scaling.cols;
  if (rows < kPanelRows) std::memset(start, 0, panels.stride);
  file += panel * kPanelRows * runs * kFile.bytes;
  for (Index row = 0; row < rows; ++row) {
    for (Index run = 0; run < runs; ++run, file += kFile.bytes) {
      const Outcome outcome =
          Numbers<kFile>().compress(file, start + run * kFile.scaling.run_bytes(), row);
      if (outcome != Outcome::done) return outcome;
    }
  }
  return Outcome::done;
}

}  // namespace

std::optional<BlockMatrix> BlockMatrix::compress(BlockFormat format, const void* blocks, Index rows,
                                                 Index cols) {
  check_shape("compress: the blocks", rows, cols);
  if (blocks == nullptr && rows != 0 && cols != 0)
    fail(ErrorCode::invalid_argument, "compress: the blocks are null");
  return with_file_block(format, [&]<FileBlock kFile>() -> std::optional<BlockMatrix> {
    if (cols % kFile.scaling.cols != 0) {
      fail(ErrorCode::invalid_argument, "compress: ", cols, " columns are not whole blocks of ",
           kFile.scaling.cols);
    }
    const auto matrix = std::make_shared<PanelMatrix>(
        Encoding{.dtype = DType::i8, .scaling = kFile.scaling}, rows, cols);
    std::atomic<Outcome> fault = Outcome::done;
    for_each_panel(*matrix, [&](Index panel) {
      if (fault != Outcome::done) return;
      const Outcome outcome =
          compress_panel<kFile>(static_cast<const std::uint8_t*>(blocks), *matrix, panel);
      if (outcome != Outcome::done) fault = outcome;
    });
    if (fault == Outcome::not_finite)
      fail(ErrorCode::invalid_data, "compress: a block's scale is not finite");
    if (fault == Outcome::dense) return std::nullopt;
    return BlockMatrix(format, SparseMatrix(matrix));
  });
}

void BlockMatrix::decompress(void* blocks) const {
  if (blocks == nullptr && nbytes() != 0)
    fail(ErrorCode::invalid_argument, "decompress: the blocks are null");
  const Panels panels = codes_.panels().panels();
  with_file_block(format_, [&]<FileBlock kFile>() {
    const Index runs = cols() / kFile.scaling.cols;
    for_each_panel(codes_.panels(), [&](Index panel) {
      for (Index row = panel * kPanelRows; row < std::min(rows(), (panel + 1) * kPanelRows);
           ++row) {
        for (Index run = 0; run < runs; ++run) {
          Numbers<kFile>().decompress(
              panels.data + panel * panels.stride + run * kFile.scaling.run_bytes(),
              row % kPanelRows,
              static_cast<std::uint8_t*>(blocks) + (row * runs + run) * kFile.bytes);
        }
      }
    });
  });
}

Index BlockMatrix::nbytes() const noexcept {
  return codes_.panels().panels().stride / kPanelRows * rows();
}

}  // namespace twofour
