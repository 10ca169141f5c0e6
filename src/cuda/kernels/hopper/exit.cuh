// The ways out for a warpgroup's sums.
#pragma once

#include "cuda/kernels/hopper/wgmma.cuh"
#include "cuda/kernels/mapped/piece.cuh"
#include "cuda/kernels/mapped/ring.cuh"

namespace twofour::cuda::hopper {

// A thread's place in the strips of its warpgroup.
template <class Tile>
struct Seat {
  static constexpr int kStrips = Tile::kRows / Tile::kGroups / kWgmmaRows;
  using Sums = Word[kStrips][Tile::kCols / 2];

  unsigned group;
  unsigned warp = threadIdx.x / kWarp % 4;
  Lane lane = {};

  TWOFOUR_DEVICE int first_row(int strip) const { return (group * kStrips + strip) * kWgmmaRows; }
  TWOFOUR_DEVICE unsigned row_in_strip() const { return warp * kMmaRows + lane.g; }
  TWOFOUR_DEVICE void sync_group() const {
    group == 0 ? sync_threads(1, kThreads) : sync_threads(2, kThreads);
  }
};

template <class Math, class Tile>
class Exit {
  using Ring = Ring<Math, Tile>;
  using Seat = Seat<Tile>;
  using Sum = typename Math::Sum;
  using Sums = typename Seat::Sums;
  static constexpr int kPieceCols = Tile::kPersists ? 32 : Tile::kCols;
  using Piece = Piece<Sum, kWgmmaRows, kPieceCols>;

 public:
  static constexpr int kBufferBytes = Tile::kPersists ? 4096 : 0;
  static constexpr int kOverlaidBytes = Tile::kPersists ? 0 : Tile::kGroups * Piece::kBytes;
  static_assert(!Tile::kPersists || Tile::kGroups * Piece::kBytes <= Tile::kExitBytes);

  TWOFOUR_DEVICE Exit(const MappedArguments& mapped, const Seat& seat, std::byte* shared)
      : mapped_(mapped),
        finish_(mapped.product.finish),
        seat_(seat),
        room_(shared + (Tile::kPersists
                            ? Ring::kExitAt + seat.group * (Tile::kExitBytes / Tile::kGroups)
                            : Ring::kStagesAt + seat.group * Piece::kBytes)) {}

  TWOFOUR_DEVICE void leave(const Place& place, Sums& sums) const {
    if constexpr (!Tile::kPersists) {
      leave_whole(place, sums);
    } else if (mapped_.has_out_map) {
      leave_by_engine(place, sums);
    } else {
      leave_in_pieces(place, sums);
    }
  }

  // Before the block ends.
  TWOFOUR_DEVICE void close() const {
    if (Tile::kPersists) wait_for_stored_boxes();
  }

 private:
  TWOFOUR_DEVICE void put(const Piece& piece, const Word* sums) const {
    piece.put(seat_.row_in_strip(), 2 * seat_.lane.t, [&](const auto& put) {
      TWOFOUR_UNROLL
      for (int i = 0; i < kPieceCols / 2; ++i) put(i / 2 % 2 * 8, i / 4 * 8 + i % 2, sums[i]);
    });
  }

  TWOFOUR_DEVICE void leave_whole(const Place& place, const Sums& sums) const {
    const Piece piece(finish_, room_);
    const int blocks = mapped_.cluster_splits;
    if (Tile::kGroups > 1) sync_threads(3, Tile::kGroups * kThreads);  // the ring has been read
    put(piece, sums[0]);
    blocks == 1 ? seat_.sync_group() : sync_cluster();
    piece.finish_share(place, seat_.first_row(0), blocks);
    if (blocks != 1) sync_cluster();  // the others have read this block's sums
  }

  // The loop is not unrolled, so that there is one copy of the epilogue's code.
  TWOFOUR_DEVICE void leave_in_pieces(const Place& place, const Sums& sums) const {
    constexpr int kAcross = Tile::kCols / kPieceCols;
    const Piece piece(finish_, room_);
    TWOFOUR_NO_UNROLL
    for (int index = 0; index < Seat::kStrips * kAcross; ++index) {
      seat_.sync_group();
      for_each_constant<Seat::kStrips * kAcross>([&](auto each) {
        if (each == index) put(piece, sums[each / kAcross] + each % kAcross * kPieceCols / 2);
      });
      seat_.sync_group();
      piece.finish(place, seat_.first_row(index / kAcross), index % kAcross * kPieceCols);
    }
  }

  // For a plain layer, whose terms are those of the weights' rows. Its outputs are finished where
  // they are, and the warpgroup goes on to the next tile while the engine stores the last of them.
  TWOFOUR_DEVICE void leave_by_engine(const Place& place, Sums& sums) const {
    if (!finish_.is_exact) apply_formula(place, sums);
    if (finish_.out.dtype == DType::f16) return send_halves<DType::f16>(place, sums);
    if (finish_.out.dtype == DType::bf16) return send_halves<DType::bf16>(place, sums);
    send_words(place, sums);
  }

  TWOFOUR_DEVICE void apply_formula(const Place& place, Sums& sums) const {
    if (!std::is_integral_v<Sum> && !finish_.has_formula) return;
    TWOFOUR_UNROLL
    for (int strip = 0; strip < Seat::kStrips; ++strip) {
      const int row = place.row + seat_.first_row(strip) + seat_.row_in_strip();
      Formula formula(finish_);
      TWOFOUR_NO_UNROLL
      for (int i = 0; i < finish_.term_count; ++i) {
        Term term = finish_.terms[i];
        term.view.data = term.view.at(0, row);
        term.view.col_stride *= 8;
        formula.load(term, 0, 0, place.layer, min((finish_.cols - row + 7) / 8, 2));
      }
      TWOFOUR_UNROLL
      for (int i = 0; i < Tile::kCols / 2; ++i) {
        const auto sum = static_cast<float>(std::bit_cast<Sum>(sums[strip][i]));
        sums[strip][i] = __float_as_uint(formula.apply(sum, i / 2 % 2));
      }
    }
  }

  // Two buffers take turns. Each has a line of 128 swizzled bytes for each input vector: of all 64
  // rows for 16 bits, and otherwise of 32, in one box for each half.
  template <int kSize, class Put>
  TWOFOUR_DEVICE void send(const Place& place, const Sums& sums, const Put& put) const {
    constexpr int kCols = kBufferBytes / kWgmmaRows / kSize;
    constexpr int kBoxes = kSize / 2;
    const bool is_sender = threadIdx.x % kThreads == 0;
    TWOFOUR_UNROLL
    for (int index = 0; index < Seat::kStrips * Tile::kCols / kCols; ++index) {
      const int strip = index * kCols / Tile::kCols;
      const int col = index * kCols % Tile::kCols;
      const SharedAddress buffer = shared_address(room_) + index % 2 * kBufferBytes;
      put(buffer, sums[strip] + col / 2);
      publish_to_engine();
      if (is_sender) wait_for_stored_boxes();  // so the barrier also frees the other buffer
      seat_.sync_group();
      TWOFOUR_UNROLL
      for (int box = 0; is_sender && box < kBoxes; ++box) {
        const int row = place.row + seat_.first_row(strip) + box * kWgmmaRows / kBoxes;
        store_box(mapped_.out, {row, place.col + col, place.layer},
                  buffer + box * kBufferBytes / kBoxes);
      }
    }
  }

  template <DType kType>
  TWOFOUR_DEVICE void send_halves(const Place& place, const Sums& sums) const {
    using Lines = Swizzled<32, 128>;
    const unsigned lane = seat_.lane.index;
    const unsigned mine =
        Lines::offset(lane / 16 * 8 + lane % 8, 32 * seat_.warp + lane / 8 % 2 * 16);
    send<2>(place, sums, [&](SharedAddress buffer, const Word* from) {
      TWOFOUR_UNROLL
      for (int line = 0; line < Lines::kRows; line += 16, from += 8) {
        Word pairs[4];
        TWOFOUR_UNROLL
        for (int i = 0; i < 4; ++i) pairs[i] = narrow_pair<kType>(from[2 * i], from[2 * i + 1]);
        store_transposed(buffer + mine + line * Lines::kRowBytes, pairs);
      }
    });
  }

  TWOFOUR_DEVICE void send_words(const Place& place, const Sums& sums) const {
    using Lines = Swizzled<16, 128>;
    const unsigned row = seat_.row_in_strip();
    send<4>(place, sums, [&](SharedAddress buffer, const Word* from) {
      TWOFOUR_UNROLL
      for (int i = 0; i < Lines::kRows / 2; ++i) {
        const unsigned at = Lines::offset(2 * seat_.lane.t + i % 2, (row % 32 + i / 2 % 2 * 8) * 4);
        store_shared(buffer + row / 32 * Lines::kBytes + at + i / 4 * 8 * Lines::kRowBytes,
                     from[i]);
      }
    });
  }

  const MappedArguments& mapped_;
  const Finish& finish_;
  Seat seat_;
  std::byte* room_;
};

}  // namespace twofour::cuda::hopper
