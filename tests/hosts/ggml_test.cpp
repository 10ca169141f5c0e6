// The plug-in against ggml's own CPU results, one operation at a time, through ggml's public API.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <random>

#include "ggml-cpp.h"

namespace {

using Floats = std::vector<float>;
using Bytes = std::vector<char>;

constexpr std::int64_t kDepth = 512;
constexpr std::int64_t kRows = 200;

ggml_backend_dev_t cpu() { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }

template <class Function>
Function cpu_function(const char* name) {
  return reinterpret_cast<Function>(
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu()), name));
}

// Found as llama.cpp finds it.
ggml_backend_buffer_type_t plugin_type() {
  static ggml_backend_buffer_type_t type = [] {
    if (ggml_backend_load(PLUGIN) == nullptr) throw std::runtime_error("the plug-in did not load");
    return *cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts")(
        cpu());
  }();
  return type;
}

Floats random_floats(std::int64_t count, bool is_sparse = false) {
  std::mt19937 random(count);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  for (std::int64_t group = 0; is_sparse && group < count; group += 4) {
    const unsigned first = random() % 4;
    values[group + first] = values[group + (first + 1 + random() % 3) % 4] = 0;
  }
  return values;
}

Bytes quantize(ggml_type type, const Floats& values) {
  const std::int64_t rows = std::ssize(values) / kDepth;
  Bytes bytes(ggml_row_size(type, kDepth) * rows);
  ggml_quantize_chunk(type, values.data(), bytes.data(), 0, rows, kDepth, nullptr);
  return bytes;
}

Floats dequantize(ggml_type type, const Bytes& bytes) {
  Floats values(bytes.size() / ggml_type_size(type) * ggml_blck_size(type));
  if (type == GGML_TYPE_F32) {
    std::memcpy(values.data(), bytes.data(), bytes.size());
  } else {
    ggml_get_type_traits(type)->to_float(bytes.data(), values.data(), std::ssize(values));
  }
  return values;
}

ggml_context_ptr new_context() { return ggml_context_ptr(ggml_init({1 << 20, nullptr, true})); }

using Operation = std::function<ggml_tensor*(ggml_context*, ggml_tensor* weights)>;

// One tensor in a buffer of its own.
struct Weights {
  Weights(ggml_backend_buffer_type_t where, ggml_type type, std::int64_t experts,
          bool has_view = false)
      : tensor(ggml_set_name(ggml_new_tensor_3d(context.get(), type, kDepth, kRows, experts), "w")),
        view(has_view ? ggml_view_2d(context.get(), tensor, kDepth, 8, tensor->nb[1], tensor->nb[1])
                      : nullptr),
        buffer(ggml_backend_alloc_ctx_tensors_from_buft(context.get(), where)) {
    ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  }

  // Gives what was logged.
  std::string load(const Bytes& bytes) const {
    testing::internal::CaptureStderr();
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    return testing::internal::GetCapturedStderr();
  }

  // Fills every other leaf: floats at random, and indices from 0 to 2, with a few on their own.
  Floats run(const Operation& operation, int threads) const {
    const ggml_context_ptr owner = new_context();
    ggml_tensor* result = operation(owner.get(), view != nullptr ? view : tensor);
    const ggml_backend_ptr backend(ggml_backend_dev_init(cpu(), nullptr));
    const ggml_backend_buffer_ptr memory(
        ggml_backend_alloc_ctx_tensors(owner.get(), backend.get()));
    for (ggml_tensor* leaf = ggml_get_first_tensor(owner.get()); leaf != nullptr;
         leaf = ggml_get_next_tensor(owner.get(), leaf)) {
      if (leaf->op != GGML_OP_NONE) continue;
      if (leaf->type == GGML_TYPE_F32) {
        std::ranges::copy(random_floats(ggml_nelements(leaf)), static_cast<float*>(leaf->data));
      } else {
        for (int i = 0; i < ggml_nelements(leaf); ++i)
          static_cast<int*>(leaf->data)[i] = i == 3 ? 4 : i % 3;
      }
    }
    EXPECT_TRUE(ggml_backend_supports_op(backend.get(), result));
    ggml_cgraph* graph = ggml_new_graph(owner.get());
    ggml_build_forward_expand(graph, result);
    cpu_function<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")(backend.get(),
                                                                             threads);
    EXPECT_EQ(ggml_backend_graph_compute(backend.get(), graph), GGML_STATUS_SUCCESS);
    const auto* first = static_cast<const float*>(result->data);
    return {first, first + ggml_nelements(result)};
  }

  ggml_context_ptr context = new_context();
  ggml_tensor* tensor;
  ggml_tensor* view;
  ggml_backend_buffer_ptr buffer;
};

Floats stock(ggml_type type, const Bytes& bytes, const Operation& operation,
             bool has_view = false) {
  const auto experts =
      static_cast<std::int64_t>(bytes.size() / ggml_row_size(type, kDepth)) / kRows;
  const Weights weights(ggml_backend_cpu_buffer_type(), type, experts, has_view);
  weights.load(bytes);
  return weights.run(operation, 1);
}

// The largest, in units of the wanted results' root mean square.
double error(const Floats& given, const Floats& wanted) {
  double largest = 0;
  double squares = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(given.at(i))) return INFINITY;
    largest = std::max<double>(largest, std::abs(given[i] - wanted[i]));
    squares += wanted[i] * wanted[i];
  }
  return largest / std::sqrt(squares / static_cast<double>(wanted.size()));
}

Operation times(std::int64_t tokens, std::int64_t sequences = 1) {
  return [=](ggml_context* context, ggml_tensor* weights) {
    return ggml_mul_mat(context, weights,
                        ggml_new_tensor_3d(context, GGML_TYPE_F32, kDepth, tokens, sequences));
  };
}

ggml_tensor* times_strided(ggml_context* context, ggml_tensor* weights) {
  ggml_tensor* inputs = ggml_new_tensor_3d(context, GGML_TYPE_F32, kDepth, 3, 7);
  return ggml_mul_mat(context, weights, ggml_permute(context, inputs, 0, 2, 1, 3));
}

Operation through_experts(std::int64_t inputs_of_a_token, std::int64_t tokens) {
  return [=](ggml_context* context, ggml_tensor* weights) {
    return ggml_mul_mat_id(
        context, weights,
        ggml_new_tensor_3d(context, GGML_TYPE_F32, kDepth, inputs_of_a_token, tokens),
        ggml_new_tensor_2d(context, GGML_TYPE_I32, 2, tokens));
  };
}

class EachType : public testing::TestWithParam<ggml_type> {
 protected:
  static ggml_type type() { return GetParam(); }

  // ggml rounds the inputs as the plug-in does for f32 and bf16. For f16 only ggml rounds them; for
  // the next two it rounds their scale too; for K types it has one scale to 256 inputs.
  static double tolerance() {
    if (type() == GGML_TYPE_F32 || type() == GGML_TYPE_BF16) return 1e-5;
    return ggml_blck_size(type()) <= 32 ? 3e-3 : 3e-2;
  }

  static void expect_stock_results(std::int64_t experts, const std::vector<Operation>& operations) {
    const Bytes bytes = quantize(type(), random_floats(experts * kRows * kDepth, true));
    const Weights weights(plugin_type(), type(), experts);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "took 1 of 1 ", weights.load(bytes));
    for (const Operation& operation : operations) {
      const Floats alone = weights.run(operation, 1);
      EXPECT_LT(error(alone, stock(type(), bytes, operation)), tolerance());
      for (const int threads : {2, 5}) EXPECT_TRUE(weights.run(operation, threads) == alone);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, EachType,
                         testing::Values(GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16,
                                         GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_Q6_K,
                                         GGML_TYPE_Q3_K),
                         [](const auto& test) { return ggml_type_name(test.param); });

TEST_P(EachType, ProductsAreGgmlsAtAnyThreadCount) {
  expect_stock_results(1, {times(1), times(5, 3), times(70), times_strided});
}

TEST_P(EachType, SoAreThoseOfExperts) {
  expect_stock_results(5, {through_experts(1, 1), through_experts(2, 1), through_experts(1, 40),
                           through_experts(2, 40)});
}

TEST_P(EachType, NoWeightIsRoundedAgain) {
  Floats values = random_floats(kRows * kDepth, true);
  std::fill_n(values.begin() + 32, 16, 0.0F);  // the K types give these any code
  std::fill_n(values.begin() + kDepth, kDepth, 0.0F);
  const Bytes bytes = quantize(type(), values);
  const Weights weights(plugin_type(), type(), 1);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "took 1 of 1 ", weights.load(bytes));
  Bytes held(bytes.size());
  ggml_backend_tensor_get(weights.tensor, held.data(), 0, held.size());
  EXPECT_TRUE(dequantize(type(), held) == dequantize(type(), bytes));
}

TEST_P(EachType, OneDenseGroupLeavesATensorToGgml) {
  for (const std::int64_t experts : {1, 5}) {
    Floats values = random_floats(experts * kRows * kDepth, true);
    std::fill(values.end() - 3, values.end(), 1.0F);
    const Bytes bytes = quantize(type(), values);
    const Weights weights(plugin_type(), type(), experts);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "; left 1 not 2:4 (w)\n", weights.load(bytes));
    EXPECT_NE(ggml_backend_buffer_get_type(weights.tensor->buffer), plugin_type());
    const Operation operation = experts == 1 ? times(9) : through_experts(2, 9);
    EXPECT_LT(error(weights.run(operation, 2), stock(type(), bytes, operation)), 1e-5);
  }
}

TEST_P(EachType, OtherOperationsSeeThePlainWeights) {
  const Bytes bytes = quantize(type(), random_floats(kRows * kDepth, true));
  const Operation looks_up = [](ggml_context* context, ggml_tensor* weights) {
    return ggml_get_rows(context, weights, ggml_new_tensor_1d(context, GGML_TYPE_I32, 6));
  };
  const Operation slices = [](ggml_context* context, ggml_tensor* weights) {
    return times(2)(context,
                    ggml_view_2d(context, weights, kDepth, 8, weights->nb[1], 3 * weights->nb[1]));
  };
  for (const Operation& operation : {looks_up, slices}) {
    const Weights weights(plugin_type(), type(), 1);
    weights.load(bytes);
    EXPECT_TRUE(weights.run(operation, 2) == stock(type(), bytes, operation));
  }
}

TEST(Plugin, SaysWhyItLeavesOtherTypesAndDamagedWeights) {
  Floats values = random_floats(kRows * kDepth, true);
  const Bytes bytes = quantize(GGML_TYPE_Q4_K, values);
  const Weights weights(plugin_type(), GGML_TYPE_Q4_K, 1);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "left 1 of type q4_K", weights.load(bytes));
  EXPECT_LT(error(weights.run(times(4), 2), stock(GGML_TYPE_Q4_K, bytes, times(4))), 1e-5);

  std::ranges::fill(values, 0);
  values[5] = NAN;
  EXPECT_PRED_FORMAT2(
      testing::IsSubstring, "left 1 not finite",
      Weights(plugin_type(), GGML_TYPE_F32, 1).load(quantize(GGML_TYPE_F32, values)));
}

TEST(Plugin, AViewThatIsMadeBeforeLoadingSeesTheData) {
  for (const bool is_sparse : {false, true}) {
    const Bytes bytes = quantize(GGML_TYPE_F32, random_floats(kRows * kDepth, is_sparse));
    const Weights weights(plugin_type(), GGML_TYPE_F32, 1, true);
    weights.load(bytes);
    EXPECT_TRUE(weights.run(times(3), 2) == stock(GGML_TYPE_F32, bytes, times(3), true));
  }
}

TEST(Plugin, ALaterWriteReachesTheProduct) {
  Bytes bytes = quantize(GGML_TYPE_F32, random_floats(kRows * kDepth, true));
  const Weights weights(plugin_type(), GGML_TYPE_F32, 1);
  weights.load(bytes);
  std::fill_n(&bytes[64], 32, 0x3F);
  ggml_backend_tensor_set(weights.tensor, &bytes[64], 64, 32);
  EXPECT_TRUE(weights.run(times(3), 2) == stock(GGML_TYPE_F32, bytes, times(3)));
  ggml_backend_buffer_clear(weights.buffer.get(), 0);
  EXPECT_TRUE(weights.run(times(1), 2) == Floats(kRows));
}

}  // namespace
