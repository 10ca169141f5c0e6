// Runs a kernel: block after block, and in a block, wave after wave from one barrier to the next.
#pragma once

#include "amd/lds.hpp"
#include "machine/global_memory.hpp"

namespace twofour::emulator::amd {

// What a kernel's descriptor tells the hardware.
struct Descriptor {
  U32 lds_bytes = 0;
  U32 scratch_bytes = 0;  // of one lane
  unsigned vector_registers = 0;
  // The first scalar registers hold those of these that it wants, in this order.
  bool wants_packet = false;
  bool wants_arguments = false;
  unsigned block_ids = 0;  // x, y and z
};

struct Launch {
  const Program& program;
  Descriptor descriptor;
  U32 blocks;
  U32 threads;
  U64 code = 0;  // where address 0 of the listing is loaded
  U64 arguments = 0;
  Counters* counters = nullptr;
};

struct Block {
  const Launch& launch;
  GlobalMemory& memory;
  Lds lds;
};

// A Fault gains the block, the wave and the instruction.
void run(const Launch& launch, GlobalMemory& memory);

}  // namespace twofour::emulator::amd
