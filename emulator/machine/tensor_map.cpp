#include "machine/tensor_map.hpp"

#include "base/text.hpp"

namespace twofour::emulator {

Word TensorMap::lines() const {
  Word count = 1;
  for (unsigned axis = 1; axis < axes; ++axis) count *= box[axis];
  return count;
}

std::string TensorMap::flaw() const {
  if (magic != kMagic || axes == 0 || axes > kMostAxes) return "it has no 1 to 5 axes";
  if (address % 16 != 0) return "the tensor does not start on 16 bytes";
  for (unsigned axis = 0; axis < axes; ++axis) {
    if (sizes[axis] - 1 > low_bits(32)) return text("size ", axis, " is not from 1 to 2^32");
    if (box[axis] - 1U > 255) return text("size ", axis, " of the box is not from 1 to 256");
    if (axis != 0 && (strides[axis] % 16 != 0 || strides[axis] > low_bits(40)))
      return text("the stride of axis ", axis, " is no multiple of 16 below 2^40");
  }
  if (line_bytes() % 16 != 0) return "a line of the box is no multiple of 16 bytes";
  if (swizzle_bytes != 0 && line_bytes() > swizzle_bytes)
    return "a line of the box is wider than the swizzle";
  return {};
}

}  // namespace twofour::emulator
