// How a stage gets into shared memory, and how a thread finds its place there.
#pragma once

#include "cuda/kernels/ptx.cuh"
#include "gpu/kernels/layouts.cuh"

namespace twofour::cuda {

struct Spot {
  unsigned row;
  unsigned byte;
};

// A thread's own spot in a Layout, worked out once. Every other that it visits is a constant away,
// which the machine code folds into the access.
template <class Layout>
class Cursor {
 public:
  // `start` is that of the Layout within a stage.
  TWOFOUR_DEVICE Cursor(unsigned start, const Spot& spot)
      : offset_(start + Layout::offset(spot.row, spot.byte)) {
    asm volatile("" : "+r"(offset_));  // or the compiler would work it out again for every stage
  }

  // `rows` and `bytes` have no bit in common with the spot's.
  TWOFOUR_DEVICE SharedAddress at(SharedAddress stage, unsigned rows, unsigned bytes) const {
    return Layout::add(stage + offset_, Layout::offset(rows, bytes));
  }

 private:
  unsigned offset_;
};

// What stands for the part of a stage that lies outside its matrix. This is all that the main loop
// knows of ragged edges.
enum class Edge {
  none,
  zeros,
  empty_groups,  // for metadata, in which zeros are illegal
};

// One thread's share of the copies that fill a Layout: the same piece of every few rows, so that a
// warp takes whole sectors.
template <class Layout>
class Feed {
  static constexpr int kPieceBytes = Layout::kPieceBytes;
  static constexpr unsigned kPiecesInRow = Layout::kRowBytes / kPieceBytes;
  static constexpr unsigned kRowsAtOnce = kThreads / kPiecesInRow;

 public:
  TWOFOUR_DEVICE Feed(unsigned start, const Strided& matrix, int first_row, int rows, int batch)
      : to_(start, {row(), byte()}),
        from_(matrix.at(first_row + row(), 0, batch)),
        stride_(kRowsAtOnce * matrix.row_stride),
        rows_left_(rows - first_row - static_cast<int>(row())) {}

  // Of this thread's piece, within a stage's row.
  TWOFOUR_DEVICE static unsigned byte() { return threadIdx.x % kPiecesInRow * kPieceBytes; }

  // Takes stage `index` of rows that end at byte `end`.
  template <Edge kEdge>
  TWOFOUR_DEVICE void fetch(SharedAddress stage, int index, int end) const {
    const unsigned offset = index * Layout::kRowBytes + byte();
    fetch_piece<kEdge>(stage, offset, min(max(end - static_cast<int>(offset), 0), kPieceBytes));
  }

  // Takes the piece at `offset` in each row, of which `valid` bytes exist.
  template <Edge kEdge>
  TWOFOUR_DEVICE void fetch_piece(SharedAddress stage, Index offset, int valid) const {
    if (kRowsAtOnce > Layout::kRows && row() >= Layout::kRows) return;
    const std::byte* from = from_ + offset;
    TWOFOUR_UNROLL
    for (int ahead = 0; ahead < Layout::kRows; ahead += kRowsAtOnce, from += stride_) {
      const SharedAddress to = to_.at(stage, ahead, 0);
      const int count = ahead < rows_left_ ? valid : 0;
      if constexpr (kEdge == Edge::zeros) {
        copy_async<kPieceBytes>(to, from, count);
      } else if (kEdge == Edge::none || count == kPieceBytes) {
        copy_async<kPieceBytes>(to, from);
      } else {
        store_shared(to, with_empty_groups(from, count));
      }
    }
  }

 private:
  TWOFOUR_DEVICE static unsigned row() { return threadIdx.x / kPiecesInRow; }

  // 0x4 is legal in every pattern.
  TWOFOUR_DEVICE static std::uint64_t with_empty_groups(const std::byte* from, int count) {
    std::uint64_t piece = 0x4444444444444444;
    TWOFOUR_NO_UNROLL
    while (count > 0) piece = piece << 8U | static_cast<std::uint64_t>(from[--count]);
    return piece;
  }

  Cursor<Layout> to_;
  const std::byte* from_;
  Index stride_;
  int rows_left_;
};

}  // namespace twofour::cuda
