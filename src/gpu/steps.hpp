// A scheduled product as the launches that compute it:
//
//   copies of what the kernel cannot read where it lies  ->  quantize  ->  product  ->  reduce
//
// Usually there is only the product. What passes between the steps is in the workspace.
#pragma once

#include <optional>
#include <vector>

#include "gpu/plan.hpp"

namespace twofour::gpu {

inline constexpr Index kWorkspaceAlignment = 16;

class Steps {
 public:
  // With a null workspace they cannot run, but tell its size.
  Steps(const core::Problem& problem, const Schedule& schedule, std::byte* workspace);

  Index workspace_bytes() const { return used_; }
  bool copies_weights() const { return copies_weights_; }
  bool copies_inputs() const { return copies_inputs_; }

  void load_kernels(const Device& device) const;
  void run(const Device& device, Stream stream, const std::optional<Window>& window) const;

 private:
  struct Copy {
    CopyArguments arguments;
    Index batches;
  };

  MatrixView reserve(DType dtype, Index rows, Index cols, Index batches);
  MatrixView copy_of(const MatrixView& view);
  Strided readable(const MatrixView& view, Index alignment, bool& was_copied);
  MatrixView quantize(const MatrixView& inputs);
  Finish make_finish();
  Finish store_raw_sums(const Finish& finish);

  MappedArguments mapped_arguments(const Device& device, const Mapping& mapping) const;
  void launch_product(const Device& device, Stream stream,
                      const std::optional<Window>& window) const;

  template <class Visit>
  void for_each_launch(const KernelTable& kernels, const Visit& visit) const;

  const core::Problem& problem_;
  const Schedule& schedule_;
  std::uintptr_t workspace_;
  Index used_ = 0;
  bool copies_weights_ = false;
  bool copies_inputs_ = false;
  std::optional<MatrixView> input_scales_;

  std::vector<Copy> copies_;
  std::optional<QuantizeArguments> quantize_;
  ProductArguments product_;
  std::optional<ReduceArguments> reduce_;
};

}  // namespace twofour::gpu
