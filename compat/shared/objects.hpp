// The contents of the opaque objects. Callers copy those by assignment and often never destroy
// them, so each is plain data behind a tag: it owns nothing, and follows no pointer to another.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "shared/status.hpp"
#include "twofour/matrix.hpp"

namespace twofour::compat {

using Index = std::int64_t;

struct Handle {
  static constexpr std::uint64_t kTag = 0x24F0'9C3A'71D5'E801;
  static constexpr const char* kName = "the handle";

  bool is_strict;
};

struct Batches {
  int count;
  Index stride;  // in elements; 0 shares one matrix

  int stored() const { return stride == 0 ? 1 : count; }
};

struct Matrix {
  static constexpr std::uint64_t kTag = 0x24F0'9C3A'71D5'E802;
  static constexpr const char* kName = "a matrix descriptor";

  Index rows;
  Index cols;
  Index ld;
  DType dtype;
  bool is_row_major;
  bool is_structured;
  std::uint8_t alignment;  // that its pointers must have, in bytes
  Batches batches;
  std::uint64_t serial;  // tells apart the descriptors that one address has held

  Index span() const { return ld * (is_row_major ? rows : cols); }

  void check_pointer(const void* pointer, const char* name) const {
    require(reinterpret_cast<std::uintptr_t>(not_null(pointer, name)) % alignment == 0, name,
            " is not on a boundary of ", alignment, " bytes");
  }

  template <class Void>
  BasicMatrixView<Void> view(Void* data) const {
    const auto order = is_row_major ? row_major<Void> : col_major<Void>;
    return order(data, dtype, rows, cols, ld).batched(batches.stride);
  }
};

// A product's copy of a matrix descriptor. `origin` is only ever compared.
struct Attached : Matrix {
  const void* origin;
};

// Of those that are switched on, the last here applies.
enum class Nonlinearity { none, relu, gelu, abs, leaky_relu, sigmoid, tanh };

constexpr unsigned switch_of(Nonlinearity kind) { return 1U << static_cast<unsigned>(kind) >> 1U; }

struct Product {
  static constexpr std::uint64_t kTag = 0x24F0'9C3A'71D5'E803;
  static constexpr const char* kName = "the matmul descriptor";

  Attached a;
  Attached b;
  Attached c;
  Attached d;
  bool transposes_a;
  bool transposes_b;
  int compute;

  unsigned switches = 0;
  float relu_bound;
  float relu_threshold = 0;
  float gelu_scale = 1;
  float leaky_relu_slope = 1;
  float tanh_input_scale = 1;
  float tanh_output_scale = 1;

  int alpha_vector = 0;
  int beta_vector = 0;
  int bias_type_code = 0;
  Index bias_stride = 0;
  const void* bias_pointer = nullptr;
  const void* pruned_pointer = nullptr;  // a hint for tuning, with no effect on the result
  const void* gate_pointer = nullptr;
  Matrix gate = {};  // has no rows until it is set

  Nonlinearity nonlinearity() const { return static_cast<Nonlinearity>(std::bit_width(switches)); }
};

// The attributes that a search chooses.
struct Choice {
  int configuration = 0;
  int split_k = 1;
  int split_k_mode = 1;  // one kernel
  int split_k_buffers = 0;
};

struct Selection {
  static constexpr std::uint64_t kTag = 0x24F0'9C3A'71D5'E804;
  static constexpr const char* kName = "the algorithm selection";

  Choice choice;
  int search_iterations;
  std::uint64_t serial;
};

struct ProductPlan {
  static constexpr std::uint64_t kTag = 0x24F0'9C3A'71D5'E805;
  static constexpr const char* kName = "the plan";

  Product product;
  const void* selection;  // only ever compared
  std::uint64_t selection_serial;

  // The back end's, and zero if it has no use for them.
  std::array<char, 24> kernel = {};
  int splits = 0;
  std::size_t workspace_bytes = 0;
};

inline constexpr std::size_t kObjectBytes = 512;

template <class Object>
void store(void* opaque, const Object& object) {
  static_assert(std::is_trivially_copyable_v<Object>);
  static_assert(sizeof Object::kTag + sizeof object <= kObjectBytes);
  auto* bytes = static_cast<char*>(not_null(opaque, Object::kName));
  std::memcpy(bytes, &Object::kTag, sizeof Object::kTag);
  std::memcpy(bytes + sizeof Object::kTag, &object, sizeof object);
}

template <class Object>
bool holds(const void* opaque) {
  return std::memcmp(not_null(opaque, Object::kName), &Object::kTag, sizeof Object::kTag) == 0;
}

template <class Object>
Object load(const void* opaque) {
  require(holds<Object>(opaque), Object::kName, " is not initialised, or has been destroyed");
  Object object{};
  std::memcpy(&object, static_cast<const char*>(opaque) + sizeof Object::kTag, sizeof object);
  return object;
}

// Most calls name a handle, which must be alive, and then the object that they work on.
template <class Object>
Object load(const void* handle, const void* opaque) {
  load<Handle>(handle);
  return load<Object>(opaque);
}

// The vendors' destroy functions take a pointer to const, and write through it.
template <class Object>
void destroy(const void* opaque) {
  load<Object>(opaque);
  std::memset(const_cast<void*>(opaque), 0, sizeof Object::kTag);
}

}  // namespace twofour::compat
