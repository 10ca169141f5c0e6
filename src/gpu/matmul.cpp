#include "gpu/matmul.hpp"

#include <algorithm>

#include "core/checks.hpp"
#include "gpu/search.hpp"
#include "gpu/steps.hpp"
#include "gpu/trust.hpp"

namespace twofour::gpu {
namespace {

using core::fail;
using core::Problem;

void check_memory(const Problem& problem, const Device& device) {
  if (problem.batches == 0) return;
  const auto check_view = [&](std::string_view what, const std::optional<MatrixView>& view) {
    if (view) check_usable(what, *view, device);
  };
  check_view("matmul: the sparse operand", problem.weights.view.values);
  check_view("matmul: the metadata", problem.weights.view.metadata);
  check_view("matmul: the matrix of scales", problem.weights.scales);
  check_view("matmul: the dense operand", problem.inputs);
  check_view("matmul: D", MatrixView(problem.out));
  check_view("matmul: alphas", problem.epilogue.alphas);
  check_view("matmul: betas", problem.epilogue.betas);
  check_view("matmul: C", problem.epilogue.c);
  check_view("matmul: bias", problem.epilogue.bias);
}

void check_workspace(std::span<std::byte> workspace, Index needed, const Device& device) {
  if (std::ssize(workspace) < needed) {
    fail(ErrorCode::invalid_argument, "matmul: the workspace has ", workspace.size(),
         " bytes, but the plan needs ", needed);
  }
  if (reinterpret_cast<std::uintptr_t>(workspace.data()) % kWorkspaceAlignment != 0) {
    fail(ErrorCode::invalid_argument, "matmul: the workspace is not on a 16-byte boundary");
  }
  device.check_pointer("matmul: the workspace", workspace.data());
}

// Where the weights outgrow what is set aside, pinning only a share of them avoids thrashing it.
std::optional<Window> window_for(const Problem& problem, const Device& device,
                                 const MatmulOptions& options) {
  if (!options.pin_weights || problem.m * problem.k * problem.batches == 0) return {};
  const std::size_t set_aside = device.set_aside_bytes();
  if (set_aside == 0) {
    fail(ErrorCode::invalid_argument,
         "matmul: pin_weights needs part of L2; call set_aside_l2 first");
  }
  const auto [begin, end] = core::range_of(problem.weights.view.values, problem.batches);
  const auto bytes = std::min<std::size_t>(end - begin, device.most_window_bytes);
  const float share = static_cast<float>(set_aside) / static_cast<float>(bytes);
  return Window{begin, bytes, std::min(1.0F, share)};
}

// A kernel that fails its check is no longer on offer.
Schedule schedule_for(const Problem& problem, const Device& device, const MatmulOptions& options) {
  const bool is_free = options.kernel.empty() && options.splits == 0 && options.stages == 0;
  for (;;) {
    const Schedule schedule = choose_schedule(
        problem, device,
        is_free ? remembered_choice(problem, device)
                : Choice{std::string(options.kernel), options.splits, options.stages});
    if (schedule.blocks == 0 || is_trusted(*schedule.kernel, device)) return schedule;
  }
}

Plan plan_of(const Problem& problem, const Schedule& schedule, const Steps& steps) {
  const Kernel& kernel = *schedule.kernel;
  const DType plain_type = kernel.sums_integers ? DType::i32 : DType::f32;
  return {.schedule = schedule,
          .arithmetic = kernel.is_plain() ? plain_type : types_of(problem).inputs,
          .copies_weights = steps.copies_weights(),
          .copies_inputs = steps.copies_inputs(),
          .workspace_bytes = steps.workspace_bytes()};
}

}  // namespace

Problem make_problem(const Operand& a, const Operand& b, const MutableMatrixView& d,
                     const Epilogue& epilogue, const MatmulOptions& options) {
  Problem problem = core::make_problem(a, b, d, epilogue, options.batches, options.quantize_inputs);
  if (!problem.weights.matrices.empty()) {
    fail(ErrorCode::invalid_argument,
         "matmul: a SparseMatrix is in host memory; make a DeviceMatrix of it");
  }
  if (const Index size = std::max({problem.m, problem.n, problem.k, problem.batches});
      size > kMaxProductSize) {
    fail(ErrorCode::too_large, "matmul: a size is ", size, ", but on a GPU the limit is ",
         kMaxProductSize);
  }
  if (options.splits < 0 || options.splits > kMaxSplits) {
    fail(ErrorCode::invalid_argument, "matmul: ", options.splits, " splits, expected 0 to ",
         kMaxSplits);
  }
  if (options.stages < 0) fail(ErrorCode::invalid_argument, "matmul: ", options.stages, " stages");
  return problem;
}

Plan plan_matmul(const Problem& problem, const MatmulOptions& options, FindDevice find) {
  const Device& device = find();
  const Schedule schedule = schedule_for(problem, device, options);
  const Steps steps(problem, schedule, nullptr);
  steps.load_kernels(device);
  return plan_of(problem, schedule, steps);
}

void matmul(const Problem& problem, const MatmulOptions& options, FindDevice find,
            std::string (*describe)(const Plan&)) {
  const Device& device = find();
  check_memory(problem, device);
  const Schedule schedule = schedule_for(problem, device, options);
  const auto window = window_for(problem, device, options);
  const Steps steps(problem, schedule, options.workspace.data());
  core::announce(problem, [&] { return describe(plan_of(problem, schedule, steps)); });

  const Index needed = steps.workspace_bytes();
  if (needed != 0 && options.workspace.empty()) {
    const StreamBuffer workspace(device, needed, options.stream);
    return Steps(problem, schedule, workspace.data()).run(device, options.stream, window);
  }
  if (needed != 0) check_workspace(options.workspace, needed, device);
  steps.run(device, options.stream, window);
}

bool matmul_in_one_launch(const Problem& problem, Stream stream, const Device& device,
                          std::string (*describe)(const Plan&)) {
  const Schedule schedule = schedule_for(problem, device, {});
  const Steps steps(problem, schedule, nullptr);
  if (steps.workspace_bytes() != 0 || schedule.kernel->is_plain()) return false;
  core::announce(problem, [&] { return describe(plan_of(problem, schedule, steps)); });
  steps.run(device, stream, {});
  return true;
}

Plan search(const Problem& problem, const MatmulOptions& options, FindDevice find) {
  if (!options.kernel.empty() || options.splits != 0 || options.stages != 0) {
    fail(ErrorCode::invalid_argument, "search: the kernel and the splits are for it to choose");
  }
  const Device& device = find();
  check_memory(problem, device);
  search_and_remember(problem, device, options.stream, window_for(problem, device, options));
  return plan_matmul(problem, options, find);
}

}  // namespace twofour::gpu
