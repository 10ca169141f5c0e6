// A node's weights, packed once, and the product that both operators start with.
#pragma once

#include "runtime.hpp"

namespace twofour::ort {

// A node's inputs.
enum Input : std::size_t { kX, kValues, kMetadata, kScales, kBias, kResidual };

class Layer {
 public:
  // Throws unless the weights are whole and legal.
  explicit Layer(const Node& node);

  Index outputs() const { return weights_.rows(); }

  // `x` as [vectors, inputs].
  MatrixView vectors_of(const Tensor& x) const;

  // out [vectors, outputs] = activation(x transposed(weights) + bias + residual)
  void multiply(const MatrixView& x, const float* residual, float* out) const;

 private:
  SparseMatrix weights_;
  std::vector<float> bias_;
  Activation activation_;
  bool quantizes_inputs_;
};

// Such as "[2, 3]".
std::string to_string(const Shape& shape);

}  // namespace twofour::ort
