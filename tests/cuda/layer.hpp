// A linear layer in managed memory, with data on which any order of summing is exact. So the GPU
// must give the CPU's very bits.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <functional>

#include "harness/random.hpp"
#include "twofour/cuda.hpp"
#include "twofour/twofour.hpp"

namespace twofour::test {

// Starts as all ones. Copies share it.
class Managed {
 public:
  explicit Managed(Index bytes);
  // Row-major, with each row padded to a multiple of `alignment` bytes, except the last.
  Managed(DType dtype, Index rows, Index cols, Index alignment = 1);

  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(memory_.get()), size_}; }
  // These wait for the device.
  std::vector<std::byte> copy() const;
  void poison() const;

  MutableMatrixView view;

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_;
};

struct LayerShape {
  Index m;
  Index n;
  Index k;
  DType weights = DType::f16;
  DType inputs = DType::f16;
  std::optional<Quantization> quantization = {};  // of i8 weights
  Index alignment = 16;                           // of the inputs' rows
  std::optional<DType> output = {};               // by default, that of the sums
  bool has_bias = false;
  bool is_positive = false;  // so that the sums only grow
};

// out [n, m] = inputs [n, k] transposed(weights [m, k])
struct Layer {
  explicit Layer(const LayerShape& shape);

  template <class Function>
  auto call(const Function& function, const cuda::MatmulOptions& options = {}) const {
    return function(inputs.view, transposed(weights), out.view, epilogue, options);
  }
  cuda::Plan plan(const cuda::MatmulOptions& options = {}) const {
    return call(cuda::plan_matmul, options);
  }
  void run(const cuda::MatmulOptions& options = {}) const { call(cuda::matmul, options); }

  // Poisons the output for the next run.
  testing::AssertionResult has_the_cpus_result() const;
  testing::AssertionResult passes(const cuda::MatmulOptions& options = {}) const;

  SparseMatrix host_weights;
  cuda::DeviceMatrix weights;
  Managed inputs;
  Managed bias;
  Epilogue epilogue;
  Managed out;
  std::vector<std::byte> expected;
};

// "CODE: message" of the Error that `call` throws; empty if it throws none.
std::string refusal(const std::function<void()>& call);

}  // namespace twofour::test
