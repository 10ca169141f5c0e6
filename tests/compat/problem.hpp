// A caller's matrices and objects, with a plain reference for the product.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <vector>

#include "api.h"
#ifdef TEST_CUSPARSELT
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#endif

// It also waits, so that the host can read the results.
inline void expect_success(SPARSE(Status_t) status, int line = __builtin_LINE()) {
  EXPECT_EQ(status, SPARSE_ENUM(STATUS_SUCCESS)) << "at line " << line;
  EXPECT_EQ(RUNTIME(DeviceSynchronize)(), RUNTIME(Success));
}

// An element type, through the conversions of the runtime's headers.
struct Type {
  DataType code;
  int size;
  double precision;  // relative; 0 for integers
  double (*load)(const void*);
  void (*store)(void*, double);
};

template <class T>
constexpr Type type_of(DataType code, double precision) {
  const auto store = [](void* to, double value) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      value = std::fmin(std::fmax(std::nearbyint(value), Limits::min()), Limits::max());
    }
    *static_cast<T*>(to) = static_cast<T>(value);
  };
  const auto load = [](const void* from) { return double(*static_cast<const T*>(from)); };
  return {code, sizeof(T), precision, load, store};
}

inline constexpr Type kF32 = type_of<float>(REAL(32F), 0x1p-20);
inline constexpr Type kF16 = type_of<__half>(REAL(16F), 0x1p-10);
inline constexpr Type kBf16 = type_of<BY_VENDOR(hip_bfloat16, __nv_bfloat16)>(REAL(16BF), 0x1p-7);
inline constexpr Type kI8 = type_of<int8_t>(REAL(8I), 0);
inline constexpr Type kI32 = type_of<int32_t>(REAL(32I), 0);
inline constexpr Type kFp8s[] = {
    type_of<BY_VENDOR(__hip_fp8_e4m3, __nv_fp8_e4m3)>(REAL(8F_E4M3), 0x1p-3),
    type_of<BY_VENDOR(__hip_fp8_e5m2, __nv_fp8_e5m2)>(REAL(8F_E5M2), 0x1p-2),
#ifndef TEST_CUSPARSELT
    type_of<__hip_fp8_e4m3_fnuz>(REAL(8F_E4M3_FNUZ), 0x1p-3),
    type_of<__hip_fp8_e5m2_fnuz>(REAL(8F_E5M2_FNUZ), 0x1p-2),
#endif
};

inline Type output_for(const Type& in) { return in.size == 1 && in.code != REAL(8I) ? kF32 : in; }

// Memory that both the host and the device reach.
template <class T>
struct Managed {
  using value_type = T;

  static T* allocate(size_t count) {
    void* memory = nullptr;
    EXPECT_EQ(RUNTIME(MallocManaged)(&memory, count * sizeof(T)), RUNTIME(Success));
    return static_cast<T*>(memory);
  }
  static void deallocate(T* memory, size_t /*count*/) { static_cast<void>(RUNTIME(Free)(memory)); }
  bool operator==(const Managed&) const = default;
};

#ifdef TWOFOUR_HIP
// On the CPU. The sanitizers know the exact size of what the standard allocator gives.
template <class T>
using Buffer = std::vector<T>;
#else
template <class T>
using Buffer = std::vector<T, Managed<T> >;
#endif

struct Layout {
  bool is_row_major = false;
  bool is_transposed = false;
  bool is_shared = false;  // by all batches
};

// op(X) as [rows, cols], filled with integers from -7 to 7, which every type holds exactly.
// There are gaps after its lines and its batches.
struct Matrix {
  Matrix(const Type& element, int height, int width, int count, Layout how = {})
      : type(element), layout(how), rows(height), cols(width), batches(count) {
    ld = (runs_along_rows() ? cols : rows) + 3;
    const int span = ld * (runs_along_rows() ? rows : cols);
    stride = layout.is_shared ? 0 : span + 5;
    bytes.resize(((batches - 1) * stride + span) * type.size);
    randomize();
  }

  void randomize() {
    static unsigned state = 1;
    for (size_t at = 0; at < bytes.size(); at += type.size) {
      state = state * 1664525 + 1013904223;
      type.store(&bytes[at], (state >> 16) % 15 - 7.0);
    }
  }

  bool runs_along_rows() const { return layout.is_row_major != layout.is_transposed; }
  size_t offset(int row, int col, int batch) const {
    return (batch * stride + (runs_along_rows() ? row * ld + col : col * ld + row)) * type.size;
  }
  double at(int row, int col, int batch = 0) const {
    return type.load(&bytes[offset(row, col, batch)]);
  }
  void set(int row, int col, double value) { type.store(&bytes[offset(row, col, 0)], value); }
  void* data() { return bytes.data(); }
  SPARSE(Operation_t) operation() const { return SPARSE(Operation_t)(layout.is_transposed); }

  LT(MatDescriptor_t) describe(const LT(Handle_t) * handle, bool is_sparse) const {
    LT(MatDescriptor_t) matrix;
    const int height = layout.is_transposed ? cols : rows;
    const int width = layout.is_transposed ? rows : cols;
    const auto order = layout.is_row_major ? SPARSE_ENUM(ORDER_ROW) : SPARSE_ENUM(ORDER_COL);
    expect_success(
        is_sparse
            ? LT(StructuredDescriptorInit)(handle, &matrix, height, width, ld, 16, type.code, order,
                                           LT_ENUM(SPARSITY_50_PERCENT))
            : LT(DenseDescriptorInit)(handle, &matrix, height, width, ld, 16, type.code, order));
    expect_success(LT(MatDescSetAttribute)(handle, &matrix, LT_ENUM(MAT_NUM_BATCHES), &batches,
                                           sizeof batches));
    expect_success(LT(MatDescSetAttribute)(handle, &matrix, LT_ENUM(MAT_BATCH_STRIDE), &stride,
                                           sizeof stride));
    return matrix;
  }

  Type type;
  Layout layout;
  int rows;
  int cols;
  int batches;
  int ld;
  int64_t stride;
  Buffer<uint8_t> bytes;
};

struct Shape {
  Type in = kF16;
  Type out = kF16;
  int m = 16;
  int n = 8;
  int k = 32;
  int batches = 1;
  bool is_a_sparse = true;
  Layout a = {};
  Layout b = {};
  Layout d = {};
  const Type* d_type = nullptr;  // if it is not that of C
};

// Either operand sparse, with each order and operation.
inline std::vector<Shape> every_layout(Shape shape) {
  std::vector<Shape> shapes;
  for (int bits = 0; bits < 64; ++bits) {
    const auto bit = [&](int index) { return (bits >> index & 1) != 0; };
    shape.is_a_sparse = bit(0);
    shape.a = {bit(1), bit(2)};
    shape.b = {bit(3), bit(4)};
    shape.d = {bit(5)};
    shapes.push_back(shape);
  }
  return shapes;
}

inline double gelu(double v) {
  return v / 2 * (1 + std::tanh(0.7978845608 * (v + 0.044715 * v * v * v)));
}

// The matrix descriptors are temporaries: copied, never destroyed, and gone before the plan.
struct Problem {
  explicit Problem(const Shape& given)
      : shape(given),
        a(shape.in, shape.m, shape.k, shape.batches, shape.a),
        b(shape.in, shape.k, shape.n, shape.batches, shape.b),
        c(shape.out, shape.m, shape.n, shape.batches, shape.d),
        d(shape.d_type != nullptr ? *shape.d_type : shape.out, shape.m, shape.n, shape.batches,
          shape.d) {
    expect_success(LT(Init)(&handle));
    const std::vector matrices{a.describe(&handle, shape.is_a_sparse),
                               b.describe(&handle, !shape.is_a_sparse), c.describe(&handle, false),
                               d.describe(&handle, false)};
    const auto compute = shape.in.code == REAL(8I) ? COMPUTE(32I) : COMPUTE(32F);
    expect_success(LT(MatmulDescriptorInit)(&handle, &matmul, a.operation(), b.operation(),
                                            &matrices[0], &matrices[1], &matrices[2], &matrices[3],
                                            compute));
  }

  Matrix& weights() { return shape.is_a_sparse ? a : b; }

  template <class T>
  void set(LT(MatmulDescAttribute_t) attribute, const T& value) {
    expect_success(LT(MatmulDescSetAttribute)(&handle, &matmul, attribute,
                                              static_cast<const void*>(&value), sizeof(T)));
  }

  void make_plan() {
    expect_success(LT(MatmulAlgSelectionInit)(&handle, &selection, &matmul, MATMUL(ALG_DEFAULT)));
    expect_success(LT(MatmulPlanInit)(&handle, &plan, &matmul, &selection));
  }

  void prune(LT(PruneAlg_t) method = LT_ENUM(PRUNE_SPMMA_STRIP)) {
    expect_success(
        LT(SpMMAPrune)(&handle, &matmul, weights().data(), weights().data(), method, nullptr));
  }

  int check() {
    Buffer<int> flag{-1};
    expect_success(LT(SpMMAPruneCheck)(&handle, &matmul, weights().data(), flag.data(), nullptr));
    return flag[0];
  }

  void compress() {
    make_plan();
    size_t size = 0;
    size_t scratch = 0;
    expect_success(LT(SpMMACompressedSize)(&handle, &plan, &size, &scratch));
    compressed.resize(size, 0xFF);
    expect_success(
        LT(SpMMACompress)(&handle, &plan, weights().data(), compressed.data(), nullptr, nullptr));
  }

  void multiply(const float* alpha, float beta, const void* from) {
    expect_success(launch(alpha, &beta, from));
  }

  SPARSE(Status_t)
  launch(const float* alpha, const float* beta, const void* from, void* workspace = nullptr,
         RUNTIME(Stream_t) stream = nullptr) {
    return LT(Matmul)(&handle, &plan, alpha, shape.is_a_sparse ? compressed.data() : a.data(),
                      shape.is_a_sparse ? b.data() : compressed.data(), beta, from, d.data(),
                      workspace, &stream, 1);
  }

  void run(float alpha = 1, float beta = 0) {
    prune();
    compress();
    multiply(&alpha, beta, c.data());
  }

  // The elements of D that are not `epilogue(sum, row, col, batch)`. With a slack, one rounding
  // error is allowed besides.
  template <class Epilogue>
  int differences(const Epilogue& epilogue, double slack = 0) const {
    int count = 0;
    for (int batch = d.stride == 0 ? shape.batches - 1 : 0; batch < shape.batches; ++batch) {
      for (int cell = 0; cell < shape.m * shape.n; ++cell) {
        const int row = cell / shape.n;
        const int col = cell % shape.n;
        double sum = 0;
        for (int k = 0; k < shape.k; ++k) sum += a.at(row, k, batch) * b.at(k, col, batch);
        alignas(float) char rounded[sizeof(float)];
        d.type.store(rounded, epilogue(sum, row, col, batch));
        const double expected = d.type.load(rounded);
        const double limit = slack == 0 ? 0 : slack + d.type.precision * std::abs(expected);
        count += !(std::abs(d.at(row, col, batch) - expected) <= limit);
      }
    }
    return count;
  }

  int errors(double alpha = 1, double beta = 0) const {
    return differences([&](double sum, int row, int col, int batch) {
      return alpha * sum + (beta != 0 ? beta * c.at(row, col, batch) : 0);
    });
  }

  Shape shape;
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  Buffer<uint8_t> compressed;
  LT(Handle_t) handle;
  LT(MatmulDescriptor_t) matmul;
  LT(MatmulAlgSelection_t) selection;
  LT(MatmulPlan_t) plan;
};

// Element k of row `line` of op(A), or of that column of op(B).
inline double weight(Problem& problem, int line, int k, int batch) {
  return problem.shape.is_a_sparse ? problem.a.at(line, k, batch) : problem.b.at(k, line, batch);
}
