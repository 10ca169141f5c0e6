#include "amd/launch.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace twofour::emulator::amd {
namespace {

constexpr U64 kBudget = 100'000'000;  // instructions of one wave between two barriers

// The part of the queue's packet that has the sizes, in threads.
struct Packet {
  U32 header;
  std::array<U16, 4> block;
  std::array<U32, 3> grid;
};

void start(Wave& wave, U64 packet, U32 block_id) {
  const Launch& launch = wave.block.launch;
  const Descriptor& descriptor = launch.descriptor;
  unsigned next = 0;
  const auto give = [&](unsigned count, U64 bits) {
    wave.set_scalar({Operand::Kind::kScalar, next, count}, bits);
    next += count;
  };
  if (descriptor.wants_packet) give(2, packet);
  if (descriptor.wants_arguments) give(2, launch.arguments);
  for (unsigned axis = 0; axis < descriptor.block_ids; ++axis) give(1, axis == 0 ? block_id : 0);

  wave.set_scalar({Operand::Kind::kScalar, kExec, 2},
                  low_bits(launch.threads - kLanes * wave.index));
  PerLane<U32>& thread_ids = wave.words({Operand::Kind::kVector, 0, 1}, 0);
  std::iota(thread_ids.begin(), thread_ids.end(), kLanes * wave.index);
  wave.scratch.assign(std::size_t{kLanes} * descriptor.scratch_bytes, std::byte{0xFF});
}

void run_to_barrier(Wave& wave, U32 block_id) {
  const Launch& launch = wave.block.launch;
  const Instruction* instruction = nullptr;
  try {
    U64 count = 0;
    for (; wave.state == Wave::State::kRunning; ++count) {
      if (wave.next >= launch.program.size())
        throw Fault(FaultKind::kTrap, "ran off the kernel's end");
      if (count == kBudget) throw Fault(FaultKind::kBudget, "no barrier and no end");
      instruction = &launch.program[wave.next++];
      instruction->run(wave, *instruction);
    }
    if (launch.counters != nullptr) launch.counters->instructions += count;
  } catch (const Fault& fault) {
    const std::string_view words = fault.what();
    throw Fault(
        fault.kind(),
        text(words.substr(words.find(": ") + 2), "\n  block ", block_id, ", wave ", wave.index,
             instruction != nullptr
                 ? text("\n  at ", hex(instruction->address), ": ", instruction->text)
                 : ""));
  }
}

// A wave that has ended no longer counts at a barrier.
void run_block(const Launch& launch, GlobalMemory& memory, U64 packet, U32 block_id) {
  const unsigned count = (launch.threads + kLanes - 1) / kLanes;
  Block block{launch, memory, Lds(launch.descriptor.lds_bytes, count)};
  std::vector<Wave> waves;
  waves.reserve(count);
  for (unsigned index = 0; index < count; ++index)
    start(waves.emplace_back(block, index, launch.descriptor.vector_registers), packet, block_id);

  const auto is_running = [](const Wave& wave) { return wave.state == Wave::State::kRunning; };
  while (std::ranges::any_of(waves, is_running)) {
    for (Wave& wave : waves) run_to_barrier(wave, block_id);
    for (Wave& wave : waves) {
      block.lds.pass_barrier(wave);
      if (wave.state == Wave::State::kAtBarrier) wave.state = Wave::State::kRunning;
    }
  }
}

}  // namespace

void run(const Launch& launch, GlobalMemory& memory) {
  const Packet sizes{
      0, {static_cast<U16>(launch.threads), 1, 1}, {launch.blocks * launch.threads, 1, 1}};
  const Allocation& packet = memory.allocate(MemoryKind::kConstant, sizeof sizes);
  std::memcpy(packet.host, &sizes, sizeof sizes);
  for (U32 block_id = 0; block_id < launch.blocks; ++block_id)
    run_block(launch, memory, packet.address, block_id);
  if (launch.counters != nullptr) launch.counters->blocks += launch.blocks;
  memory.release(packet.address);
}

}  // namespace twofour::emulator::amd
