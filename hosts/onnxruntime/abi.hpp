// The part of ONNX Runtime's C interface that this library uses. No package on PyPI has its header.
//
// The interface is one table of functions, which later versions only lengthen, so a function is
// known by its slot. tests/hosts/onnxruntime_abi.cpp compares all this with the real header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace twofour::ort {

// Of release 1.17, the first that lends its threads.
inline constexpr std::uint32_t kVersion = 17;

struct Status;  // null is success
struct SessionOptions;
struct Domain;
struct KernelInfo;
struct KernelContext;
struct Value;
struct TypeAndShape;

using Table = void (*const*)();

struct Entrance {
  Table (*table_of)(std::uint32_t version);  // null if the runtime is older
  const char* (*release)();
};

// ONNX's numbers.
enum class Element : int { any = 0, f32 = 1, u8 = 2, i8 = 3, f16 = 10, bf16 = 16 };
enum class Presence : int { required = 0, optional = 1 };
enum class Failure : int { general = 1 };

struct Operator {
  std::uint32_t version = kVersion;
  void* create_without_status = nullptr;
  const char* (*name)(const Operator*);
  const char* (*provider)(const Operator*);
  Element (*input_type)(const Operator*, std::size_t);
  std::size_t (*inputs)(const Operator*);
  Element (*output_type)(const Operator*, std::size_t);
  std::size_t (*outputs)(const Operator*);
  void* compute_without_status = nullptr;
  void (*destroy)(void* kernel);
  Presence (*input_presence)(const Operator*, std::size_t);
  Presence (*output_presence)(const Operator*, std::size_t);
  int (*input_memory)(const Operator*, std::size_t);
  void* for_variadic_lists[4] = {};
  Status* (*create)(const Operator*, Table, const KernelInfo*, void** kernel);
  Status* (*compute)(void* kernel, KernelContext*);
  void* infer_shapes = nullptr;
  int (*first_opset)(const Operator*);
  int (*last_opset)(const Operator*);
};

template <std::size_t kIndex, class Signature>
struct Function {
  static constexpr std::size_t kSlot = kIndex;

  static Signature* in(Table table) { return reinterpret_cast<Signature*>(table[kSlot]); }
};

// clang-format off
using CreateStatus                      = Function<  0, Status*(Failure, const char*)>;
using GetErrorMessage                   = Function<  2, const char*(const Status*)>;
using CreateCustomOpDomain              = Function< 26, Status*(const char*, Domain**)>;
using CustomOpDomain_Add                = Function< 27, Status*(Domain*, const Operator*)>;
using AddCustomOpDomain                 = Function< 28, Status*(SessionOptions*, Domain*)>;
using GetTensorMutableData              = Function< 51, Status*(const Value*, void**)>;
using GetTensorElementType              = Function< 60, Status*(const TypeAndShape*, Element*)>;
using GetDimensionsCount                = Function< 61, Status*(const TypeAndShape*, std::size_t*)>;
using GetDimensions                     = Function< 62, Status*(const TypeAndShape*, std::int64_t*, std::size_t)>;
using GetTensorTypeAndShape             = Function< 65, Status*(const Value*, TypeAndShape**)>;
using KernelInfoGetAttribute_int64      = Function< 86, Status*(const KernelInfo*, const char*, std::int64_t*)>;
using KernelInfoGetAttribute_string     = Function< 87, Status*(const KernelInfo*, const char*, char*, std::size_t*)>;
using KernelContext_GetInput            = Function< 90, Status*(const KernelContext*, std::size_t, const Value**)>;
using KernelContext_GetOutput           = Function< 91, Status*(KernelContext*, std::size_t, const std::int64_t*, std::size_t, Value**)>;
using ReleaseStatus                     = Function< 93, void(Status*)>;
using ReleaseTensorTypeAndShapeInfo     = Function< 99, void(TypeAndShape*)>;
using KernelInfo_GetInputCount          = Function<230, Status*(const KernelInfo*, std::size_t*)>;
using KernelInfo_GetInputName           = Function<232, Status*(const KernelInfo*, std::size_t, char*, std::size_t*)>;
using KernelInfo_GetNodeName            = Function<244, Status*(const KernelInfo*, char*, std::size_t*)>;
using KernelInfoGetConstantInput_tensor = Function<249, Status*(const KernelInfo*, std::size_t, int*, const Value**)>;
using KernelContext_ParallelFor         = Function<274, Status*(const KernelContext*, void (*)(void*, std::size_t), std::size_t, std::size_t, void*)>;
// clang-format on

}  // namespace twofour::ort
