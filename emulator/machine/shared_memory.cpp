#include "machine/shared_memory.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "machine/addresses.hpp"

namespace twofour::emulator {

SharedMemory::SharedMemory(const Kernel& kernel, Word dynamic_bytes)
    : slots_{{"", 0, 0}, {"dynamic shared memory", kernel.dynamic_offset, dynamic_bytes}},
      accesses_(std::max(kernel.shared_bytes, kernel.dynamic_offset + dynamic_bytes),
                FaultKind::kRace, [this](Word offset) { return describe_offset(offset); }) {
  slots_.insert(slots_.end(), kernel.shared_variables.begin(), kernel.shared_variables.end());
  const Word total = std::max(kernel.shared_bytes, kernel.dynamic_offset + dynamic_bytes);
  bytes_.data.assign(total, std::byte{0xFF});
  bytes_.undefined.assign(total, std::byte{0xFF});
}

Word SharedMemory::locate(Word address, Word length) const {
  if (address / kSharedSlotBytes >= slots_.size()) return kOutside;
  const Region& slot = slots_[address / kSharedSlotBytes];
  const Word offset = address % kSharedSlotBytes;
  return offset < slot.offset || offset - slot.offset + length > slot.bytes ? kOutside : offset;
}

std::string SharedMemory::describe_address(Word address) const {
  const Word nearest = (address + kSharedSlotBytes / 2) / kSharedSlotBytes;
  if (nearest == 0 || nearest >= slots_.size()) {
    return text("shared address ", hex(address), ", which is in no variable");
  }
  const Region& slot = slots_[nearest];
  return text("offset ", as_signed(address - nearest * kSharedSlotBytes - slot.offset), " of ",
              demangle(slot.name), " (", slot.bytes, " bytes)");
}

std::string SharedMemory::describe_offset(Word offset) const {
  const auto slot = std::ranges::find_if(
      slots_, [&](const Region& each) { return offset - each.offset < each.bytes; });
  return describe_address(
      slot == slots_.end() ? offset : (slot - slots_.begin()) * kSharedSlotBytes + offset);
}

}  // namespace twofour::emulator
