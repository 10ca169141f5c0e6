#include "machine/request.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace twofour::emulator {
namespace {

static_assert(std::endian::native == std::endian::little,
              "memory is shared with the host as it is");

constexpr Word kSectorBytes = 32;
constexpr Word kBanks = 32;
constexpr Word kBankBytes = 4;

// The distinct values of `offsets[lane] / unit`, at the front of `units`.
unsigned distinct_units(const Lanes& offsets, LaneMask lanes, Word unit, Lanes& units) {
  const unsigned shift = std::countr_zero(unit);
  unsigned count = 0;
  Word highest = 0;
  for (const unsigned lane : EachLane{lanes}) {
    const Word value = offsets[lane] >> shift;
    if (value <= highest && std::count(units.begin(), units.begin() + count, value) != 0) continue;
    highest = std::max(highest, value);
    units[count++] = value;
  }
  return count;
}

template <class Unsigned>
Word load_as(const std::byte* from) {
  Unsigned value = 0;
  std::memcpy(&value, from, sizeof value);
  return value;
}

void check_access(Warp& warp, unsigned lane, const Place& place, Word length, Access access) {
  access.pc = warp.pc();
  if (place.space == Space::kShared) {
    place.owner->shared().accesses().check(warp, lane, place.offset, length, access);
  } else if (place.space == Space::kGlobal) {
    warp.block().cluster().global_log().check(warp, lane, place.offset, length, access);
  }
}

}  // namespace

Place Request::locate(unsigned lane, Word address, Word length) {
  Space space = space_;
  if (space == Space::kGeneric) {
    space = space_of(address);
    address -= window_of(space);
  }
  const Place place = find(space, lane, address, length);
  if (!place.data) fail(FaultKind::kOutOfBounds, space, lane, address, length);
  if ((address & (bytes_ - 1)) != 0) fail(FaultKind::kMisaligned, space, lane, address, bytes_);
  if (kind_ != Kind::kRead && (place.space == Space::kConstant || space == Space::kParameter)) {
    warp_.fail(FaultKind::kIllegalOperand, lane, "constants and kernel parameters are read-only");
  }
  offsets_[lane] = place.offset;
  if (place.space == Space::kShared) shared_lanes_ |= lane_bit(lane);
  if (place.space == Space::kGlobal) {
    if (!lock_) lock_ = warp_.block().cluster().global_log().lock();
    global_lanes_ |= lane_bit(lane);
    global_bytes_ += length;
  }
  return place;
}

// The place has no data if the range is out of bounds.
Place Request::find(Space space, unsigned lane, Word address, Word length) {
  Block& block = warp_.block();
  const auto within = [&](Word size) { return address < size && length <= size - address; };
  if (space == Space::kShared) {
    const Word rank = rank_of(address, block.rank());
    const Word offset = block.shared().locate(without_rank(address), length);
    if (offset == SharedMemory::kOutside || rank >= block.cluster().blocks().size()) return {};
    Block& owner = block.cluster().blocks()[rank];
    if (&owner != &block) owner.note_visit(warp_, lane);
    TrackedBytes& bytes = owner.shared().bytes();
    return {space, offset, &bytes.data[offset], &bytes.undefined[offset], &owner};
  }
  if (space == Space::kLocal) {
    const Word frame = block.kernel().local_bytes;
    if (!within(frame)) return {};
    const Word offset = warp_.thread(lane) * frame + address;
    return {space, address, &block.local().data[offset], &block.local().undefined[offset]};
  }
  if (space == Space::kParameter) {
    const std::vector<std::byte>& parameters = block.launch().parameters;
    if (!within(parameters.size())) return {};
    return {space, address, const_cast<std::byte*>(&parameters[address])};  // never written
  }
  if (!allocation_ || !allocation_->holds(address, length)) {
    allocation_ = block.launch().memory->find(address);
    if (!allocation_ || !allocation_->holds(address, length)) return {};
  }
  const bool constant = allocation_->kind == MemoryKind::kConstant;
  if (space == Space::kConstant && !constant) return {};
  return {constant ? Space::kConstant : Space::kGlobal, address, allocation_->at(address)};
}

void Request::fail(FaultKind kind, Space space, unsigned lane, Word address, Word length) const {
  Block& block = warp_.block();
  const auto offset_in = [&](std::string_view name, Word size) {
    return text("offset ", as_signed(address), " of ", name, " (", size, " bytes)");
  };
  std::string place;
  if (space == Space::kShared) {
    place = block.shared().describe_address(without_rank(address));
    if (address != without_rank(address))
      place += text(" in the block of rank ", rank_of(address, 0));
  } else if (space == Space::kLocal) {
    place = offset_in("the thread's local memory", block.kernel().local_bytes);
  } else if (space == Space::kParameter) {
    place = offset_in("the parameters", block.kernel().parameter_bytes);
  } else {
    place = block.launch().memory->describe(address);
  }
  warp_.fail(kind, lane,
             text(kind_ == Kind::kRead ? "reads " : "writes ", length, " bytes at ", place));
}

void Request::count() {
  if (global_lanes_ != 0) count_sectors();
  if (shared_lanes_ != 0) count_wavefronts();
}

void Request::count_sectors() {
  Lanes distinct;
  const unsigned sectors = distinct_units(offsets_, global_lanes_, kSectorBytes, distinct);
  Counters::Global& counters = warp_.block().counters().global;
  if (kind_ != Kind::kWrite) {
    counters.bytes_read += global_bytes_;
    counters.sectors_read += sectors;
  }
  if (kind_ != Kind::kRead) {
    counters.bytes_written += global_bytes_;
    counters.sectors_written += sectors;
  }
}

// The banks deliver 128 bytes a pass, so a warp's 8-byte accesses go in two phases of 16 lanes
// and its 16-byte accesses in four of 8. A phase takes as many passes as its busiest bank has
// distinct words.
void Request::count_wavefronts() {
  const Word unit = std::max(bytes_, kBankBytes);
  const Word phase_lanes = kBanks * kBankBytes / unit;
  Counters& counters = warp_.block().counters();
  for (Word first = 0; first < kWarpSize; first += phase_lanes) {
    const auto lanes = static_cast<LaneMask>(shared_lanes_ & (low_bits(phase_lanes) << first));
    Lanes distinct;
    std::array<unsigned, kBanks> words_in_bank{};
    unsigned passes = 0;
    for (unsigned i = distinct_units(offsets_, lanes, unit, distinct); i-- > 0;) {
      passes = std::max(passes, ++words_in_bank[distinct[i] & (phase_lanes - 1)]);
    }
    counters.shared.wavefronts += passes;
    if (passes > 1) {
      counters.shared.bank_conflicts += passes - 1;
      counters.bank_conflicts_by_line[warp_.line_of(warp_.pc())] += passes - 1;
    }
  }
}

void Payload::put(Word offset, Word length, Word value, Word undefined_bits, unsigned from) {
  std::memcpy(&data[offset], &value, length);
  if (undefined_bits == 0) return;
  std::memcpy(&undefined[offset], &undefined_bits, length);
  origin = from;
}

Word load_word(const std::byte* from, Word length) {
  if (!from) return 0;
  switch (length) {
    case 1: return load_as<std::uint8_t>(from);
    case 2: return load_as<std::uint16_t>(from);
    case 4: return load_as<std::uint32_t>(from);
    default: return load_as<std::uint64_t>(from);
  }
}

void load_lane(const Warp& warp, unsigned lane, const Place& place, Word length, Lanes& values,
               Undefined& undefined, unsigned shift) {
  values[lane] = (shift == 0 ? 0 : values[lane]) | (load_word(place.data, length) << shift);
  if (const Word marks = load_word(place.undefined, length)) {
    undefined.bits[lane] |= marks << shift;
    undefined.origin = warp.pc();
  }
}

void check_read(Warp& warp, unsigned lane, const Place& place, Word length, Access access) {
  check_access(warp, lane, place, length, access);
}

void store(Warp& warp, unsigned lane, const Place& place, Word length, const Payload& payload,
           Access access) {
  if (!place.undefined && payload.undefined != decltype(payload.undefined){}) {
    warp.fail_undefined(lane, payload.origin, "global memory");
  }
  const bool redundant =
      std::memcmp(place.data, payload.data.data(), length) == 0 &&
      (!place.undefined || std::memcmp(place.undefined, payload.undefined.data(), length) == 0);
  access.kind = Access::Kind::kWrite;
  access.redundant = redundant;
  check_access(warp, lane, place, length, access);
  if (place.space != Space::kLocal) {
    warp.note_store(lane);
    if (!redundant) warp.block().note_progress();
  }
  std::memcpy(place.data, payload.data.data(), length);
  if (place.undefined) std::memcpy(place.undefined, payload.undefined.data(), length);
}

}  // namespace twofour::emulator
