// The product on any GPU: check the arguments, plan, launch. <twofour/cuda.hpp> has the contract.
#pragma once

#include "gpu/plan.hpp"

namespace twofour::gpu {

inline constexpr Index kMaxProductSize = 1 << 28;

struct MatmulOptions {
  Index batches = 1;
  Stream stream = nullptr;
  std::span<std::byte> workspace = {};
  std::string_view kernel = {};
  int splits = 0;
  bool quantize_inputs = false;
  bool pin_weights = false;
  int stages = 0;
};

struct Plan {
  Schedule schedule;
  DType arithmetic;
  bool copies_weights;
  bool copies_inputs;
  Index workspace_bytes;
};

// Checks all that needs no device.
core::Problem make_problem(const Operand& a, const Operand& b, const MutableMatrixView& d,
                           const Epilogue& epilogue, const MatmulOptions& options);

Plan plan_matmul(const core::Problem& problem, const MatmulOptions& options, FindDevice find);
Plan search(const core::Problem& problem, const MatmulOptions& options, FindDevice find);

// `describe` puts the plan in the maker's words, for TWOFOUR_VERBOSE.
void matmul(const core::Problem& problem, const MatmulOptions& options, FindDevice find,
            std::string (*describe)(const Plan&));

// For a caller that knows its memory to be on the device. It does nothing, and returns false,
// unless the product is one launch on matrix units.
bool matmul_in_one_launch(const core::Problem& problem, Stream stream, const Device& device,
                          std::string (*describe)(const Plan&));

}  // namespace twofour::gpu
