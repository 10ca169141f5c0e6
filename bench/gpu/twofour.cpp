#include "candidate.hpp"

namespace twofour::bench {
namespace {

Index value_bytes(const Case& problem) {
  return problem.m * value_cols(problem.k) * size_of(problem.dtype);
}

}  // namespace

Compressed::Compressed(const Case& problem) : problem_(problem) {
  const Index bytes = value_bytes(problem) + problem.m * metadata_cols(problem.k, problem.dtype);
  copies_ = problem.make_copies(bytes, [&](std::byte* to) {
    cuda::compress(row_major(problem.weights, problem.dtype, problem.m, problem.k), parts(to),
                   {.stream = problem.stream, .check = false});
  });
}

MutableSparseView Compressed::parts(std::byte* at) const {
  return sparse_view(at, at + value_bytes(problem_), problem_.dtype, problem_.m, problem_.k);
}

template <class Function>
auto Compressed::call(const Function& function, int copy,
                      const cuda::MatmulOptions& options) const {
  return function(row_major(problem_.inputs, problem_.dtype, problem_.n, problem_.k),
                  transposed(Operand(parts(copies_[copy].get()))),
                  row_major(problem_.outputs, problem_.output_type(), problem_.n, problem_.m), {},
                  options);
}

Candidate Compressed::planned(cuda::MatmulOptions options) const {
  options.stream = problem_.stream;
  const cuda::Plan plan = call(cuda::plan_matmul, 0, options);
  const Memory workspace = allocate(plan.workspace_bytes);
  return {[self = *this, plan, workspace](int copy) {
            self.call(
                cuda::matmul, copy,
                {.stream = self.problem_.stream,
                 .workspace = {workspace.get(), static_cast<std::size_t>(plan.workspace_bytes)},
                 .kernel = plan.kernel,
                 .splits = plan.splits,
                 .stages = plan.stages});
          },
          plan.kernel + "/" + std::to_string(plan.splits)};
}

Candidate Compressed::searched() const {
  call(cuda::search, 0, {.stream = problem_.stream});
  Candidate found = planned();
  cuda::forget_searches();
  return found;
}

}  // namespace twofour::bench
