// MUL_MAT and MUL_MAT_ID, on ggml's own threads.
#pragma once

#include "weight.hpp"

struct ggml_compute_params;

namespace twofour::ggml {

// Whether `op` is a product of the kind that `multiply` computes, with its weights in src[0].
bool is_plain_product(const ggml_tensor& op);

// Of ggml's work buffer.
inline constexpr std::size_t kWorkBytes = 64;

// Every thread of the team calls it.
void multiply(const ggml_compute_params& thread, const Weight& weight, const ggml_tensor& op);

}  // namespace twofour::ggml
