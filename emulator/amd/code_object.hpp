// A code object for gfx942: an ELF library with a note that describes its kernels.
#pragma once

#include <map>
#include <span>

#include "amd/launch.hpp"

namespace twofour::emulator::amd {

struct KernelFacts {
  std::string name;
  Descriptor descriptor;
  // From the note.
  U64 argument_bytes = 0;
  U64 most_threads = 0;
  U64 registers = 0;
  U64 spills = 0;  // of scalar and vector registers
};

class CodeObject {
 public:
  // The image tells its own size. Throws a Fault at one that the emulator could not run rightly.
  explicit CodeObject(const void* image);

  // Its segments, each at its own address.
  const std::vector<std::byte>& loaded() const { return loaded_; }
  const std::map<std::string, KernelFacts>& kernels() const { return kernels_; }

  // From llvm-objdump.
  std::string listing(const std::string& kernel) const;

 private:
  template <class T>
  T read(U64 offset) const;
  std::map<std::string, U64> symbols() const;
  void read_note(U64 offset);

  std::vector<std::byte> file_;
  std::vector<std::byte> loaded_;
  std::map<std::string, KernelFacts> kernels_;
};

}  // namespace twofour::emulator::amd
