// Prune, check, compress and decompress on any GPU. <twofour/cuda.hpp> has the contract.
#pragma once

#include "gpu/device.hpp"

namespace twofour::gpu {

// Where a call runs.
struct Queue {
  FindDevice find_device;
  Stream stream;
};

void prune(const MatrixView& in, const MutableMatrixView& out, PruneMethod method, bool check,
           const Queue& queue);
void compress(const MatrixView& dense, const MutableSparseView& out, bool check,
              const Queue& queue);
void decompress(const SparseView& sparse, const MutableMatrixView& out, bool check,
                const Queue& queue);

// Runs a maker's own kernel from `dense` to `pruned`, on matrices that prune would take.
void map_elements(std::string_view operation, const void* kernel, const MatrixView& in,
                  const MutableMatrixView& out, const Queue& queue);

void validate(const SparseView& parts, const Queue& queue);
std::optional<Position> find_dense_group(const MatrixView& dense, const Queue& queue);
void flag_dense_group(const MatrixView& dense, int* flag, const Queue& queue);

}  // namespace twofour::gpu
