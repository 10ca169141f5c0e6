// The epilogue of every kernel: a tile of sums becomes a tile of the output.
//
// A thread keeps to one run of kRun columns and walks down the rows. So a warp's stores are
// contiguous, and a term that is the same in every row, as a layer's bias is, is loaded once.
#pragma once

#include "core/activations.hpp"
#include "gpu/kernels/elements.cuh"

namespace twofour::gpu {

struct OneFloat {
  using F32 = float;
  using U32 = Word;
  TWOFOUR_ANYWHERE static float fma(float a, float b, float c) { return fmaf(a, b, c); }
};

template <class T>
struct alignas(kRun * sizeof(T)) Run {
  T at[kRun];

  TWOFOUR_DEVICE static Run filled(T value) { return {value, value, value, value}; }
};

// Zeros stand for the elements from `count` on.
TWOFOUR_DEVICE Run<float> load_run(const Strided& view, int row, int col, int batch, int count) {
  const std::byte* from = view.at(row, col, batch);
  Word bits[kRun];
  with_size(view.size, [&]<class Bits>(Bits) {
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun; ++i) {
      bits[i] = i < count ? *reinterpret_cast<const Bits*>(from + i * view.col_stride) : 0;
    }
  });
  Run<float> run;
  widen(view.dtype, bits, run.at);
  return run;
}

// Where a tile lies in the output, and its shape. `cols` divides kRun * kThreads.
struct OutputTile {
  int row;
  int col;
  int batch;
  unsigned rows;
  unsigned cols;
};

// The block's tile, in a grid that goes along rows, then down them, then through the batches.
TWOFOUR_DEVICE OutputTile tile_of_block(int rows, int cols, unsigned tile_rows,
                                        unsigned tile_cols) {
  const unsigned across = (cols + tile_cols - 1) / tile_cols;
  const unsigned down = (rows + tile_rows - 1) / tile_rows;
  return {static_cast<int>(blockIdx.x / across % down * tile_rows),
          static_cast<int>(blockIdx.x % across * tile_cols),
          static_cast<int>(blockIdx.x / across / down), tile_rows, tile_cols};
}

// A tile whose every sum is still in `slices` parts. Strides count elements.
template <class Sum, class Stride>
struct Sums {
  const Sum* data;
  Stride row_stride;
  Stride slice_stride;
  int slices;

  // Always in the same order, so that results repeat.
  TWOFOUR_DEVICE Run<Sum> total(unsigned row, unsigned col) const {
    const Sum* part = data + row * row_stride + col;
    Run<Sum> run = *reinterpret_cast<const Run<Sum>*>(part);
    for (int slice = 1; slice < slices; ++slice) {
      const Run<Sum> more = *reinterpret_cast<const Run<Sum>*>(part + slice * slice_stride);
      TWOFOUR_UNROLL
      for (int i = 0; i < kRun; ++i) run.at[i] += more.at[i];
    }
    return run;
  }
};

// What a product with splits or quantized inputs left for a tile.
template <class Sum>
TWOFOUR_DEVICE Sums<Sum, Index> raw_sums(const ReduceArguments& reduce, const OutputTile& tile) {
  constexpr Index kSize = sizeof(Sum);
  const Strided& sums = reduce.sums;
  return {reinterpret_cast<const Sum*>(sums.at(tile.row, tile.col, tile.batch)),
          sums.row_stride / kSize, reduce.batches * sums.batch_stride / kSize, reduce.splits};
}

// The epilogue's operands for one run. Those that are absent change nothing, not even a zero's
// sign.
class Formula {
 public:
  TWOFOUR_DEVICE explicit Formula(const Finish& finish)
      : alpha_(Run<float>::filled(finish.alpha)),
        beta_(Run<float>::filled(finish.beta)),
        bias_(Run<float>::filled(finish.is_exact ? 0.0F : -0.0F)) {}

  TWOFOUR_DEVICE void load(const Term& term, int row, int col, int batch, int count) {
    const Run<float> run = load_run(term.view, row, col, batch, count);
    // A store through a pointer to the member would push all of them out of registers.
    const auto take_if = [&](Role role, Run<float>& member) {
      transform({0, 1, 2, 3}, member.at, [&](int i) {
        const float old = member.at[i];
        const float loaded = run.at[i];
        return term.role == role ? loaded : old;
      });
    };
    take_if(Role::weight_scale, weight_scale_);
    take_if(Role::input_scale, input_scale_);
    take_if(Role::alpha, alpha_);
    take_if(Role::beta, beta_);
    take_if(Role::c, c_);
    take_if(Role::bias, bias_);
  }

  TWOFOUR_DEVICE float apply(float sum, int i) const {
    const float scaled = sum * weight_scale_.at[i] * input_scale_.at[i] * alpha_.at[i];
    return (beta_.at[i] != 0 ? fmaf(beta_.at[i], c_.at[i], scaled) : scaled) + bias_.at[i];
  }

  TWOFOUR_DEVICE int add_exactly(int sum, int i, bool wrap) const {
    const Index total = Index{sum} + __float_as_int(c_.at[i]) + __float_as_int(bias_.at[i]);
    return static_cast<int>(wrap ? total : min(max(total, Index{INT32_MIN}), Index{INT32_MAX}));
  }

 private:
  Run<float> weight_scale_ = Run<float>::filled(1);
  Run<float> input_scale_ = Run<float>::filled(1);
  Run<float> alpha_;
  Run<float> beta_;
  Run<float> c_ = Run<float>::filled(0);
  Run<float> bias_;
};

// The choices that a run goes through. Where they are constants, the branches on them vanish.
struct Way {
  DType dtype;
  int size;
  bool is_exact;
  bool activates;
  bool is_one_store;
};

template <class Sum>
TWOFOUR_DEVICE void to_output_bits(const Finish& finish, const Way& way, const Formula& formula,
                                   const Run<Sum>& sums, Word (&bits)[kRun]) {
  if constexpr (std::is_integral_v<Sum>) {
    if (way.is_exact) {
      transform(sums.at, bits, [](int sum) { return sum; });
      if (!finish.has_formula) return;
      TWOFOUR_UNROLL
      for (int i = 0; i < kRun; ++i) bits[i] = formula.add_exactly(sums.at[i], i, finish.wrap);
      return;
    }
  }
  float values[kRun];
  transform(sums.at, values, [](Sum sum) { return static_cast<float>(sum); });
  if (finish.has_formula) {
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun; ++i) values[i] = formula.apply(values[i], i);
  }
  if (way.activates) {
    core::Activations<OneFloat>::apply(finish.activation,
                                       [&](auto function) { transform(values, values, function); });
  }
  narrow(way.dtype, values, bits);
}

TWOFOUR_DEVICE void store_run(const Way& way, std::byte* to, Index stride, const Word (&bits)[kRun],
                              int count) {
  with_size(way.size, [&]<class Bits>(Bits) {
    Run<Bits> run;
    transform(bits, run.at, [](Word word) { return static_cast<Bits>(word); });
    if (way.is_one_store) {
      *reinterpret_cast<Run<Bits>*>(to) = run;
      return;
    }
    TWOFOUR_UNROLL
    for (int i = 0; i < kRun; ++i) {
      if (i < count) *reinterpret_cast<Bits*>(to + i * stride) = run.at[i];
    }
  });
}

// For kThreads threads in a row. `sums` is like a Sums.
template <class Totals>
TWOFOUR_DEVICE void finish_tile(const Finish& finish, const Totals& sums, const OutputTile& tile) {
  constexpr bool kAreIntegers = std::is_same_v<decltype(sums.total(0, 0)), Run<int>>;
  const unsigned thread = threadIdx.x % kThreads;
  const unsigned runs = tile.cols / kRun;
  const int col = static_cast<int>(thread % runs * kRun);
  const int count = finish.cols - tile.col - col;
  const int rows = min(static_cast<int>(tile.rows), finish.rows - tile.row);
  const int rows_at_once = static_cast<int>(kThreads / runs);
  if (count <= 0) return;

  Formula formula(finish);
  int row = static_cast<int>(thread / runs);
  std::byte* to = finish.out.at(tile.row + row, tile.col + col, tile.batch);
  const auto finish_row = [&](const Way& way) {
    Word bits[kRun];
    to_output_bits(finish, way, formula, sums.total(row, col), bits);
    store_run(way, to, finish.out.col_stride, bits, count);
    row += rows_at_once;
    to += rows_at_once * finish.out.row_stride;
  };
  // Choosing costs more than a plain layer's arithmetic, so its outputs have loops of their own.
  const auto finish_plain_rows = [&](DType dtype, int size) {
    TWOFOUR_NO_UNROLL
    while (row < rows) finish_row({dtype, size, dtype == DType::i32, false, true});
  };

  const Way way{finish.out.dtype, finish.out.size, finish.is_exact, finish.activates,
                finish.is_packed && count >= kRun};
  const bool is_plain =
      way.is_one_store && !way.activates && finish.first_varying == finish.term_count;
  TWOFOUR_NO_UNROLL
  for (int first_term = 0; row < rows; first_term = finish.first_varying) {
    TWOFOUR_NO_UNROLL
    for (int term = first_term; term < finish.term_count; ++term) {
      formula.load(finish.terms[term], tile.row + row, tile.col + col, tile.batch, count);
    }
    if (is_plain) {
      if (kAreIntegers && way.is_exact) return finish_plain_rows(DType::i32, 4);
      if (way.dtype == DType::f32) return finish_plain_rows(DType::f32, 4);
      if (way.dtype == DType::f16) return finish_plain_rows(DType::f16, 2);
      if (way.dtype == DType::bf16) return finish_plain_rows(DType::bf16, 2);
    }
    finish_row(way);
  }
}

}  // namespace twofour::gpu
