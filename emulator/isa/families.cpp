#include "isa/families.hpp"

#include <map>

#include "base/text.hpp"

namespace twofour::emulator {
namespace {

// Opcodes and modifiers that came with sm_90. An older target is told so, as ptxas would.
constexpr std::string_view kHopperWords =
    "wgmma stmatrix elect mapa setmaxnreg griddepcontrol getctarank multimem tensormap tcgen05 "
    "bulk cluster shared::cluster expect_tx complete_tx proxy";

using Index = std::multimap<std::string_view, const Opcode*>;

Index index_opcodes() {
  Index index;
  for (const Family family :
       {integer_family(),    bitwise_family(),     floating_family(),   comparison_family(),
        conversion_family(), move_family(),        load_store_family(), atomic_family(),
        control_family(),    system_call_family(), barrier_family(),    warp_exchange_family(),
        async_copy_family(), mbarrier_family(),    ldmatrix_family(),   mma_family(),
        wmma_family(),       cluster_family(),     wgmma_family(),      tcgen05_family()}) {
    for (const Opcode& opcode : family) {
      for (std::string_view rest = opcode.names; !rest.empty();) {
        index.emplace(take_word(rest), &opcode);
      }
    }
  }
  return index;
}

}  // namespace

Instruction decode_instruction(Decoder& decoder) {
  static const Index& index = *new Index(index_opcodes());  // kernels may run during exit
  if (is_among(decoder.opcode(), kHopperWords) || decoder.has(kHopperWords)) decoder.require(90);
  const auto types = decoder.has_real_type() ? Opcode::Types::kReal : Opcode::Types::kInteger;
  const auto [first, last] = index.equal_range(decoder.opcode());
  for (auto entry = first; entry != last; ++entry) {
    const Opcode& opcode = *entry->second;
    if (opcode.types != Opcode::Types::kAny && opcode.types != types) continue;
    decoder.instruction().counter = opcode.counter;
    return decoder.finish(opcode.decode(decoder));
  }
  decoder.unsupported();
}

}  // namespace twofour::emulator
