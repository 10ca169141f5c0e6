// A layer with random weights and inputs, on the GPU, and candidates timed on it.
#pragma once

#include "candidate.hpp"

namespace twofour::bench {

class Layer {
 public:
  // Unless `stays_in_l2`, there are enough copies of the weights to push one another out.
  Layer(DType dtype, int m, int n, int k, bool stays_in_l2 = false);

  const Case& problem() const { return problem_; }

  // Throws unless the first, the middle and the last output vector are the CPU's.
  void check(const Candidate& candidate) const;

 private:
  std::vector<int> checked_vectors() const { return {0, problem_.n / 2, problem_.n - 1}; }

  Memory weights_;
  Memory inputs_;
  Memory outputs_;
  Case problem_;
  std::vector<float> expected_;  // of one period of the weights and the inputs
  double typical_ = 0;
};

// A candidate that has been checked, and captured in a graph that goes through its copies of the
// weights for about a millisecond or more.
class Timed {
 public:
  Timed(Candidate candidate, const Layer& layer);

  void take_turn();

  // In microseconds for one call.
  double quartile(std::size_t which) const {
    return microseconds_[which * (microseconds_.size() - 1) / 4];
  }
  double median() const { return quartile(2); }
  const std::string& plan() const { return candidate_.plan; }

 private:
  Candidate candidate_;
  cudaStream_t stream_;
  int calls_;
  std::shared_ptr<CUgraphExec_st> graph_;
  std::vector<double> microseconds_;
};

const cudaDeviceProp& device();

// There the programs only show that they run, so they take the least work that they can.
bool is_emulated();

}  // namespace twofour::bench
