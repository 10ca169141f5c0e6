// Loads, stores and atomics. Where an opcode has several widths, its variant is the bytes.
#include <cstring>

#include "amd/launch.hpp"
#include "amd/opcodes.hpp"

namespace twofour::emulator::amd {
namespace {

using Op = const Instruction&;
using Use = Lds::Use;
using Places = PerLane<std::byte*>;  // of the active lanes

constexpr unsigned kSigned = 256;  // added to a variant

unsigned bytes_of(Op op) { return op.variant % kSigned; }
bool is_off(const Operand& operand) { return operand.kind == Operand::Kind::kOff; }

// ---- Between registers and memory ----

void load(Wave& wave, const Operand& to, unsigned first_word, const Places& from, Op op,
          const Ticket& ticket) {
  const unsigned bytes = bytes_of(op);
  for (unsigned at = 0; at < bytes; at += 4) {
    PerLane<U32>& words = wave.load_into(to, first_word + at / 4, ticket);
    for_each_lane(wave.exec(), [&](unsigned lane) {
      U32 word = 0;
      std::memcpy(&word, from[lane] + at, std::min(bytes, 4U));
      words[lane] = op.variant >= kSigned ? sign_extend(word, 8 * bytes) : word;
    });
  }
}

void store(Wave& wave, const Operand& from, const Places& to, unsigned bytes) {
  for (unsigned at = 0; at < bytes; at += 4) {
    const PerLane<U32>& words = wave.words(from, at / 4);
    for_each_lane(wave.exec(), [&](unsigned lane) {
      std::memcpy(to[lane] + at, &words[lane], std::min(bytes, 4U));
    });
  }
}

// ---- Global memory ----

// `last` is where the lane before was, which usually spares the search.
std::byte* reach(const GlobalMemory& memory, const Allocation*& last, U64 address, unsigned bytes,
                 Use use) {
  if (last == nullptr || !last->holds(address, bytes)) last = memory.find(address);
  const auto place = [&] {
    return text(use == Use::kRead ? "reads " : "writes ", bytes, " bytes at ",
                memory.describe(address));
  };
  if (last == nullptr || !last->holds(address, bytes))
    throw Fault(FaultKind::kOutOfBounds, place());
  if (use != Use::kRead && last->kind == MemoryKind::kConstant)
    throw Fault(FaultKind::kOutOfBounds, place() + ", which is read-only");
  return last->at(address);
}

void count_load(Counters& counters, U64 address, unsigned bytes) {
  counters.bytes_loaded += bytes;
  counters.bytes_loaded_in_128_bits += bytes == 16 ? bytes : 0;
  const U64 start = address - reinterpret_cast<U64>(counters.watched);
  for (U64 at = start; at != start + bytes; ++at) {
    if (at < counters.reads.size()) ++counters.reads[at];
  }
}

// With a scalar base, each lane gives only 32 bits. A flat access is taken for a global one: no
// kernel that the emulator accepts can make an address in LDS or in scratch memory.
Places in_global(Wave& wave, const Operand& address, const Operand& base, Op op, Use use) {
  PerLane<U64> addresses{};
  if (is_off(base)) {
    addresses = wave.lanes<U64>(address);
  } else {
    addresses.fill(wave.scalar<U64>(base));
    const PerLane<U32>& offsets = wave.words(address, 0);
    for (unsigned lane = 0; lane < kLanes; ++lane) addresses[lane] += offsets[lane];
  }
  Places places{};
  const Allocation* last = nullptr;
  Counters* const counters = use == Use::kRead ? wave.block.launch.counters : nullptr;
  for_each_lane(wave.exec(), [&](unsigned lane) {
    places[lane] = reach(wave.block.memory, last, addresses[lane] + op.offset, bytes_of(op), use);
    if (counters != nullptr && last->kind != MemoryKind::kConstant)
      count_load(*counters, addresses[lane] + op.offset, bytes_of(op));
  });
  return places;
}

Places in_scratch(Wave& wave, const Operand& address, const Operand& base, Op op, Use /*use*/) {
  const PerLane<U32> offsets = is_off(address) ? PerLane<U32>{} : wave.words(address, 0);
  const U32 start = (is_off(base) ? 0 : wave.scalar<U32>(base)) + op.offset;
  const U64 size = wave.scratch.size() / kLanes;
  Places places{};
  for_each_lane(wave.exec(), [&](unsigned lane) {
    const U64 at = U32{start + offsets[lane]};
    if (at + bytes_of(op) > size)
      throw Fault(FaultKind::kOutOfBounds,
                  text("byte ", at, " of scratch memory, which has ", size));
    places[lane] = &wave.scratch[lane * size + at];
  });
  return places;
}

template <auto kLocate>
void add_accesses(Opcodes& opcodes, std::string_view space) {
  const Handler loading = [](Wave& wave, Op op) {
    const Places from = kLocate(wave, op.operands[1], op.operands[2], op, Use::kRead);
    load(wave, op.operands[0], 0, from, op, wave.draw(kVectorMemory));
  };
  const Handler storing = [](Wave& wave, Op op) {
    wave.draw(kVectorMemory);
    store(wave, op.operands[1], kLocate(wave, op.operands[0], op.operands[2], op, Use::kWrite),
          bytes_of(op));
  };
  using Width = std::pair<std::string_view, unsigned>;
  for (const auto& [name, bytes] :
       {Width("dword", 4), {"dwordx2", 8}, {"dwordx3", 12}, {"dwordx4", 16}}) {
    opcodes.emplace(text(space, "_load_", name), Opcode(loading, bytes));
    opcodes.emplace(text(space, "_store_", name), Opcode(storing, bytes));
  }
  for (const auto& [name, bytes] : {Width("byte", 1), {"short", 2}}) {
    opcodes.emplace(text(space, "_load_u", name), Opcode(loading, bytes));
    opcodes.emplace(text(space, "_load_s", name), Opcode(loading, bytes + kSigned));
    opcodes.emplace(text(space, "_store_", name), Opcode(storing, bytes));
  }
}

// The form that returns nothing.
void keep_least(Wave& wave, Op op) {
  wave.draw(kVectorMemory);
  const Places places = in_global(wave, op.operands[0], op.operands[2], op, Use::kAtomic);
  const PerLane<U64> values = wave.lanes<U64>(op.operands[1]);
  for_each_lane(wave.exec(), [&](unsigned lane) {
    U64 held = 0;
    std::memcpy(&held, places[lane], sizeof held);
    std::memcpy(places[lane], &std::min(held, values[lane]), sizeof held);
  });
}

// It ignores the two low bits of its address.
void load_scalars(Wave& wave, Op op) {
  const U64 address =
      wave.scalar<U64>(op.operands[1]) + op.offset +
      (op.operands[2].kind == Operand::Kind::kInteger ? op.operands[2].integer
                                                      : wave.scalar<U32>(op.operands[2]));
  const Allocation* last = nullptr;
  const std::byte* from = reach(wave.block.memory, last, address & ~U64{3}, op.variant, Use::kRead);
  const Ticket ticket = wave.draw(kScalarMemory);
  for (unsigned word = 0; word < op.variant / 4; ++word) {
    U32 bits = 0;
    std::memcpy(&bits, from + 4 * word, 4);
    wave.load_scalar(op.operands[0].first + word, bits, ticket);
  }
}

// ---- LDS ----

Places in_lds(Wave& wave, PerLane<U32> addresses, U32 offset, Op op, Use use,
              const Ticket& ticket) {
  Places places{};
  for_each_lane(wave.exec(), [&](unsigned lane) {
    addresses[lane] += offset;
    places[lane] = wave.block.lds.reach(wave, ticket, addresses[lane], bytes_of(op), use);
  });
  if (Counters* const counters = wave.block.launch.counters)
    count_banks(addresses, wave.exec(), bytes_of(op), use, *counters);
  return places;
}

// An instruction with two parts counts their offsets in units of `kStride` parts.
template <unsigned kParts, unsigned kStride>
U32 offset_of_part(Op op, unsigned part) {
  return kParts == 1 ? op.offset : (part == 0 ? op.offset0 : op.offset1) * kStride * bytes_of(op);
}

template <unsigned kParts, unsigned kStride = 1>
void read_lds(Wave& wave, Op op) {
  const PerLane<U32> addresses = wave.words(op.operands[1], 0);
  const Ticket ticket = wave.draw(kLds);
  for (unsigned part = 0; part < kParts; ++part) {
    const Places from =
        in_lds(wave, addresses, offset_of_part<kParts, kStride>(op, part), op, Use::kRead, ticket);
    load(wave, op.operands[0], part * bytes_of(op) / 4, from, op, ticket);
  }
}

template <unsigned kParts, unsigned kStride = 1>
void write_lds(Wave& wave, Op op) {
  const Ticket ticket = wave.draw(kLds);
  for (unsigned part = 0; part < kParts; ++part) {
    const Places to = in_lds(wave, wave.words(op.operands[0], 0),
                             offset_of_part<kParts, kStride>(op, part), op, Use::kWrite, ticket);
    store(wave, op.operands.at(1 + part), to, bytes_of(op));
  }
}

void add_in_lds(Wave& wave, Op op) {
  const Ticket ticket = wave.draw(kLds);
  const Places places =
      in_lds(wave, wave.words(op.operands[1], 0), op.offset, op, Use::kAtomic, ticket);
  const PerLane<U32> values = wave.words(op.operands[2], 0);
  PerLane<U32>& before = wave.load_into(op.operands[0], 0, ticket);
  for_each_lane(wave.exec(), [&](unsigned lane) {
    std::memcpy(&before[lane], places[lane], 4);
    const U32 sum = before[lane] + values[lane];
    std::memcpy(places[lane], &sum, 4);
  });
}

// Each lane names another by its byte in the register. One that is not active gives 0.
void read_other_lanes(Wave& wave, Op op) {
  const PerLane<U32> addresses = wave.words(op.operands[1], 0);
  const PerLane<U32> values = wave.words(op.operands[2], 0);
  PerLane<U32>& results = wave.load_into(op.operands[0], 0, wave.draw(kLds));
  for_each_lane(wave.exec(), [&](unsigned lane) {
    const unsigned other = (addresses[lane] + op.offset) / 4 % kLanes;
    results[lane] = (wave.exec() >> other & 1U) != 0 ? values[other] : 0;
  });
}

}  // namespace

void add_memory(Opcodes& opcodes) {
  add_accesses<in_global>(opcodes, "global");
  add_accesses<in_global>(opcodes, "flat");
  add_accesses<in_scratch>(opcodes, "scratch");
  opcodes.insert({{"global_atomic_umin_x2", {keep_least, 8}},
                  {"flat_atomic_umin_x2", {keep_least, 8}},
                  {"s_load_dword", {load_scalars, 4}},
                  {"ds_read_u8", {read_lds<1>, 1}},
                  {"ds_read_u16", {read_lds<1>, 2}},
                  {"ds_write_b8", {write_lds<1>, 1}},
                  {"ds_write_b16", {write_lds<1>, 2}},
                  {"ds_add_rtn_u32", {add_in_lds, 4}},
                  {"ds_bpermute_b32", read_other_lanes}});
  for (const unsigned words : {2, 4, 8, 16})
    opcodes.emplace(text("s_load_dwordx", words), Opcode(load_scalars, 4 * words));
  for (const unsigned bytes : {4, 8, 16}) {
    opcodes.insert({{text("ds_read_b", 8 * bytes), {read_lds<1>, bytes}},
                    {text("ds_write_b", 8 * bytes), {write_lds<1>, bytes}}});
  }
  for (const unsigned bytes : {4, 8}) {
    opcodes.insert({{text("ds_read2_b", 8 * bytes), {read_lds<2>, bytes}},
                    {text("ds_read2st64_b", 8 * bytes), {read_lds<2, 64>, bytes}},
                    {text("ds_write2_b", 8 * bytes), {write_lds<2>, bytes}},
                    {text("ds_write2st64_b", 8 * bytes), {write_lds<2, 64>, bytes}}});
  }
}

}  // namespace twofour::emulator::amd
