// What the matrix instructions share: how a matrix is spread over a warp, and the product itself.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "isa/decoder.hpp"
#include "machine/registers.hpp"

namespace twofour::emulator {

struct Shape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
};

// From "m16n8k32".
Shape parse_shape(std::string_view name);

// Every operand has one layout. It is cut into tiles of 8 rows by 4 runs, which are numbered
// down the columns first. Each lane holds one run of each tile, tile after tile:
//
//             run     run     run     run
//   row 0   lane 0  lane 1  lane 2  lane 3        tile 0 | tile 2
//   row 1   lane 4  lane 5  lane 6  lane 7        -------+-------
//    ...                                          tile 1 | tile 3
//   row 7   lane 28 lane 29 lane 30 lane 31
//
// A run is one register of A or B, and two elements of C or D. B is held transposed, n by k.
struct Fragment {
  static Fragment multiplicand(const Type& element, unsigned rows, unsigned k);
  static Fragment accumulator(const Type& element, const Shape& shape);

  unsigned register_bits() const { return element.bits == 64 ? 64 : 32; }
  unsigned per_register() const { return register_bits() / element.bits; }
  unsigned registers() const { return rows * columns / kWarpSize / per_register(); }
  // Of a register. Where it holds one element, a literal in its place is a number of that type.
  Type operand_type() const {
    return per_register() == 1 && element.format != &kTf32 ? element : kU32;
  }

  // Of the `i`th element that `lane` holds.
  unsigned row(unsigned lane, unsigned i) const { return lane / 4 + 8 * (i / run % (rows / 8)); }
  unsigned column(unsigned lane, unsigned i) const {
    return run * (4 * (i / run / (rows / 8)) + lane % 4) + i % run;
  }

  Type element;
  unsigned rows = 0;
  unsigned columns = 0;
  unsigned run = 0;
};

// A row of an instruction's table of the types and shapes that it has.
struct MatrixForm {
  std::string_view inputs;  // A and B may be any of these
  std::string_view shapes;
  std::string_view accumulators;
  unsigned target;
  unsigned version;
};

// A whole operand. A double holds every element exactly, and any integer sum.
struct Matrix {
  Matrix(const Type& type, unsigned row_count, unsigned column_count)
      : element(type), rows(row_count), columns(column_count), values(rows * columns) {}

  void set(unsigned index, Word bits) {
    values[index] = element.is_real() ? decode(*element.format, bits)
                                      : static_cast<double>(as_signed(element.extend(bits)));
  }
  Word bits(unsigned index, bool saturates) const;
  void negate();

  void spoil(unsigned index, unsigned from);
  bool is_spoilt(unsigned index) const { return !spoilt.empty() && spoilt[index]; }

  Type element;
  unsigned rows;
  unsigned columns;
  std::vector<double> values;  // row-major
  std::vector<bool> spoilt;    // made of undefined bits; empty if none is
  unsigned origin = Undefined::kNowhere;
};

// From the lanes' registers, and back. `transposes` turns B's fragment into k by n.
Matrix gather(Warp& warp, const Fragment& fragment, std::span<const Source> from,
              bool transposes = false);
void scatter(Warp& warp, const Fragment& fragment, const Matrix& matrix,
             std::span<const Destination> to, bool saturates);

// Real sums are made in double precision, since PTX leaves their order and rounding open. The
// exception is fp8 on sm_89 and in wgmma, which keeps so few bits that kernels must allow for it.
struct Arithmetic {
  enum class Term { kMultiply, kFused, kExclusiveOr };

  Term term = Term::kMultiply;
  unsigned short_sum_terms = 0;  // how many products one such sum takes
};

// sums += a b. For each element of a sparse A, row by row, `dense_columns` has its column in the
// dense matrix. An undefined element of A spoils its row of the sums, and one of B its column.
void accumulate(Matrix& sums, const Matrix& a, const Matrix& b,
                std::span<const std::uint8_t> dense_columns, const Arithmetic& arithmetic = {});

// D = A B + C, all in one warp's registers.
struct Product {
  // Takes the shape, the types and their modifiers. `implied_input` is for the one spelling that
  // names no type for A and B. With `sparse`, A holds half of its columns.
  Product(Decoder& decoder, std::span<const MatrixForm> forms, bool sparse,
          std::string_view implied_input = "");

  // Takes operands 0 to 3. A and B may be given more registers than they need.
  void read_operands(Decoder& decoder, unsigned a_registers, unsigned b_registers);

  void run(Warp& warp, std::span<const std::uint8_t> dense_columns) const;

  Shape shape;
  Fragment a, b, c, d;
  Arithmetic::Term term = Arithmetic::Term::kMultiply;
  bool saturates = false;
  std::vector<Source> a_from, b_from, c_from;
  std::vector<Destination> d_to;
};

}  // namespace twofour::emulator
