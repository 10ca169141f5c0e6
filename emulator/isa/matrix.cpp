#include "isa/matrix.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "machine/block.hpp"

namespace twofour::emulator {
namespace {

constexpr unsigned kStrip = 8;  // every n is a multiple
constexpr int kShortSumBits = 13;

// Calls visit(lane, lowest bit, index in the matrix) for the elements of register `r`.
template <class Visit>
void for_each_element(const Fragment& fragment, unsigned r, bool transposes, const Visit& visit) {
  const unsigned row_step = transposes ? 1 : fragment.columns;
  const unsigned column_step = transposes ? fragment.rows : 1;
  for (unsigned j = 0; j < fragment.per_register(); ++j) {
    const unsigned i = r * fragment.per_register() + j;
    const unsigned first = fragment.row(0, i) * row_step + fragment.column(0, i) * column_step;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      visit(lane, j * fragment.element.bits,
            first + lane / 4 * row_step + lane % 4 * fragment.run * column_step);
    }
  }
}

// The row of B that element `i` of A meets.
const double* opposite(const Matrix& a, const Matrix& b,
                       std::span<const std::uint8_t> dense_columns, unsigned i) {
  return &b.values[(dense_columns.empty() ? i % a.columns : dense_columns[i]) * b.columns];
}

template <class AddTerm>
void multiply(Matrix& sums, const Matrix& a, const Matrix& b,
              std::span<const std::uint8_t> dense_columns, AddTerm add_term) {
  for (unsigned i = 0; i < a.values.size(); ++i) {
    const double factor = a.values[i];
    const double* __restrict from = opposite(a, b, dense_columns, i);
    double* __restrict to = &sums.values[i / a.columns * sums.columns];
    for (unsigned first = 0; first < sums.columns; first += kStrip, from += kStrip, to += kStrip) {
      for (unsigned j = 0; j < kStrip; ++j) to[j] = add_term(factor, from[j], to[j]);
    }
  }
}

// The power of two that a number's exponent field stands for.
double unit_of(double value, const RealFormat& format) {
  const double unit = std::bit_cast<double>(std::bit_cast<Word>(value) & kF64.overflow());
  const auto least = std::bit_cast<double>((kF64.bias() + 1 - format.bias()) << kF64.fraction_bits);
  return value == 0 ? 0 : std::max(unit, least);
}

double cut_below(double value, double unit) {
  const double step = unit / (1 << kShortSumBits);
  return static_cast<double>(static_cast<std::int64_t>(value / step)) * step;
}

// The old sum and some products are aligned to the largest exponent among them. Each is cut off
// kShortSumBits below it, and so is their total, below its own.
void multiply_shortly(Matrix& sums, const Matrix& a, const Matrix& b,
                      std::span<const std::uint8_t> dense_columns, unsigned terms) {
  for (unsigned first = 0; first < a.values.size(); first += terms) {
    for (unsigned column = 0; column < sums.columns; ++column) {
      double& sum = sums.values[first / a.columns * sums.columns + column];
      const auto for_each_term = [&](const auto& visit) {
        for (unsigned i = first; i < first + terms; ++i)
          visit(a.values[i], opposite(a, b, dense_columns, i)[column]);
      };
      double exact = sum;
      double unit = unit_of(sum, kF32);
      for_each_term([&](double x, double y) {
        exact += x * y;
        unit = std::max(unit, unit_of(x, *a.element.format) * unit_of(y, *b.element.format));
      });
      if (!std::isfinite(exact) || unit == 0) {
        sum = exact;
        continue;
      }
      sum = cut_below(sum, unit);
      for_each_term([&](double x, double y) { sum += cut_below(x * y, unit); });
      if (sum != 0) sum = cut_below(sum, unit_of(sum, kF32));
    }
  }
}

void spread_spoilage(Matrix& sums, const Matrix& a, const Matrix& b) {
  for (unsigned i = 0; i < a.spoilt.size(); ++i) {
    for (unsigned column = 0; a.spoilt[i] && column < sums.columns; ++column)
      sums.spoil(i / a.columns * sums.columns + column, a.origin);
  }
  for (unsigned i = 0; i < b.spoilt.size(); ++i) {
    for (unsigned row = 0; b.spoilt[i] && row < sums.rows; ++row)
      sums.spoil(row * sums.columns + i % b.columns, b.origin);
  }
}

}  // namespace

Word Matrix::bits(unsigned index, bool saturates) const {
  if (element.is_real()) return encode(*element.format, values[index]);
  const auto exact = static_cast<Word>(static_cast<std::int64_t>(values[index]));
  return field(saturates ? kS32.clamp(exact, kS64) : exact, 0, element.bits);
}

void Matrix::negate() {
  for (double& value : values) value = -value;
}

void Matrix::spoil(unsigned index, unsigned from) {
  spoilt.resize(values.size());
  spoilt[index] = true;
  origin = from;
}

Matrix gather(Warp& warp, const Fragment& fragment, std::span<const Source> from, bool transposes) {
  Matrix matrix(fragment.element, fragment.rows, fragment.columns);
  if (transposes) std::swap(matrix.rows, matrix.columns);
  for (unsigned r = 0; r < fragment.registers(); ++r) {
    const Lanes words = warp.read(from[r]);
    for_each_element(fragment, r, transposes, [&](unsigned lane, unsigned shift, unsigned index) {
      matrix.set(index, words[lane] >> shift);
    });
    if (warp.registers().is_defined(from[r])) continue;
    const Undefined undefined = warp.registers().undefined(from[r]);
    for_each_element(fragment, r, transposes, [&](unsigned lane, unsigned shift, unsigned index) {
      if (field(undefined.bits[lane], shift, fragment.element.bits) != 0)
        matrix.spoil(index, undefined.origin);
    });
  }
  return matrix;
}

void scatter(Warp& warp, const Fragment& fragment, const Matrix& matrix,
             std::span<const Destination> to, bool saturates) {
  for (unsigned r = 0; r < fragment.registers(); ++r) {
    Lanes words{};
    Undefined undefined{{}, matrix.origin};
    for_each_element(fragment, r, false, [&](unsigned lane, unsigned shift, unsigned index) {
      words[lane] |= matrix.bits(index, saturates) << shift;
      if (matrix.is_spoilt(index)) undefined.bits[lane] |= low_bits(fragment.element.bits) << shift;
    });
    warp.registers().write(to[r], kAllLanes, words, undefined);
  }
}

void accumulate(Matrix& sums, const Matrix& a, const Matrix& b,
                std::span<const std::uint8_t> dense_columns, const Arithmetic& arithmetic) {
  const auto add_terms = [&](auto add_term) { multiply(sums, a, b, dense_columns, add_term); };
  if (arithmetic.short_sum_terms != 0) {
    multiply_shortly(sums, a, b, dense_columns, arithmetic.short_sum_terms);
  } else if (arithmetic.term == Arithmetic::Term::kMultiply) {
    add_terms([](double x, double y, double sum) { return sum + x * y; });
  } else if (arithmetic.term == Arithmetic::Term::kFused) {
    add_terms([](double x, double y, double sum) { return std::fma(x, y, sum); });
  } else {
    add_terms([](double x, double y, double sum) { return sum + std::abs(x - y); });
  }
  spread_spoilage(sums, a, b);
}

Shape parse_shape(std::string_view name) {
  Shape shape;
  const char* next = name.data();
  for (unsigned* extent : {&shape.m, &shape.n, &shape.k}) {
    next = std::from_chars(next + 1, name.data() + name.size(), *extent).ptr;
  }
  return shape;
}

Fragment Fragment::multiplicand(const Type& element, unsigned rows, unsigned k) {
  return {element, rows, k, std::max(32 / element.bits, 1U)};
}

Fragment Fragment::accumulator(const Type& element, const Shape& shape) {
  return {element, shape.m, shape.n, 2};
}

Product::Product(Decoder& decoder, std::span<const MatrixForm> forms, bool sparse,
                 std::string_view implied_input) {
  constexpr std::string_view kSums = "f16 f32 f64 s32";
  constexpr std::string_view kInputs = "f16 bf16 tf32 f64 e4m3 e5m2 s8 u8 s4 u4 b1";
  const auto input = [&] {
    return implied_input.empty() ? decoder.type_name(kInputs) : implied_input;
  };
  const std::string_view d_name = decoder.type_name(kSums);
  const std::string_view a_name = input();
  const std::string_view b_name = input();
  const std::string_view c_name = decoder.type_name(kSums);
  for (const MatrixForm& form : forms) {
    if (!is_among(a_name, form.inputs) || !is_among(b_name, form.inputs) ||
        !is_among(c_name, form.accumulators) || !is_among(d_name, form.accumulators)) {
      continue;
    }
    if (const std::string_view name = decoder.optional(form.shapes); !name.empty()) {
      decoder.require(form.target, form.version);
      shape = parse_shape(name);
      break;
    }
  }
  if (shape.m == 0) decoder.unsupported("no such shape for these types");

  a = Fragment::multiplicand(*find_type(a_name), shape.m, sparse ? shape.k / 2 : shape.k);
  b = Fragment::multiplicand(*find_type(b_name), shape.n, shape.k);
  c = Fragment::accumulator(*find_type(c_name), shape);
  d = Fragment::accumulator(*find_type(d_name), shape);
  if (a_name == "b1") {
    decoder.required("popc");
    if (decoder.required("and xor") == "xor") term = Arithmetic::Term::kExclusiveOr;
  } else if (a_name == "f64") {
    decoder.flag("rn");
    term = Arithmetic::Term::kFused;
  } else if (d_name == "s32") {
    saturates = decoder.flag("satfinite");
  }
  decoder.require_whole_warp();
}

void Product::read_operands(Decoder& decoder, unsigned a_registers, unsigned b_registers) {
  d_to = decoder.destination_vector(0, d.registers(), d.operand_type());
  a_from = decoder.source_vector(1, a_registers, a.operand_type());
  b_from = decoder.source_vector(2, b_registers, b.operand_type());
  c_from = decoder.source_vector(3, c.registers(), c.operand_type());
}

void Product::run(Warp& warp, std::span<const std::uint8_t> dense_columns) const {
  const bool sums_shortly =
      a.element.is_real() && a.element.bits == 8 && warp.block().launch().device == 89;
  Matrix sums = gather(warp, c, c_from);
  sums.element = d.element;
  accumulate(sums, gather(warp, a, a_from), gather(warp, b, b_from, true), dense_columns,
             {term, sums_shortly ? std::min(a.columns, 16U) : 0});
  scatter(warp, d, sums, d_to, saturates);
}

}  // namespace twofour::emulator
