// The container that nvcc embeds in a program: PTX and machine code for several targets.
// NVIDIA does not document it; the layout here is what CUDA 13 writes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace twofour::emulator {

struct Image {
  bool is_ptx = false;  // else machine code, an ELF file
  unsigned target = 0;
  std::string_view stored;
  std::size_t unpacked_bytes = 0;  // 0 if it is stored as it is
  mutable std::string unpacked = {};

  // Empty if it is compressed with anything but zstd.
  std::string_view bytes() const;
};

// From the wrapper that a program registers. Empty if its layout is not the known one.
std::vector<Image> read_fatbin(const void* wrapper);

// The registers that a thread of `kernel` uses, as its machine code records. Zero if unknown.
unsigned register_count(std::string_view elf, std::string_view kernel);

}  // namespace twofour::emulator
