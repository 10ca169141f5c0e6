// tcgen05: sm_100's tensor cores, for one block and M = 128. One thread issues a product, whose
// sums and metadata are in tensor memory.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "isa/families.hpp"
#include "isa/mbarrier.hpp"
#include "isa/shared_matrix.hpp"
#include "isa/sparsity.hpp"
#include "isa/tensor_memory.hpp"

namespace twofour::emulator {
namespace {

using Area = TensorMemory::Area;

constexpr unsigned kRows = TensorMemory::kLanes;

// Products and copies are one thread's, and end at its commit. Loads and stores are a warp's, and
// end at its wait.
enum class Queue { kProducts, kLoads, kStores };

Agent& agent_of(Warp& warp, unsigned lane, Queue queue) {
  Block& block = warp.block();
  Agent& agent =
      block.state<std::map<std::pair<unsigned, Queue>, Agent>>()[{warp.thread(lane), queue}];
  if (agent.id == 0) agent = block.ordering().new_agent();
  return agent;
}

TensorMemory& memory_of(const Warp& warp) { return warp.block().state<TensorMemory>(); }

Word value_in(const Warp& warp, unsigned lane, const Source& source) {
  return warp.read_defined(source, lane_bit(lane), "a tcgen05 operand")[lane];
}

Word address_in(const Warp& warp, unsigned lane, const Address& address) {
  return field(warp.addresses(address, lane_bit(lane))[lane], 0, 32);
}

// As for wgmma, with 1 in bits 48-46, and the swizzle in bits 63-61.
SharedMatrix described(const Warp& warp, unsigned lane, Word descriptor, bool is_transposed) {
  if (field(descriptor, 46, 3) != 1)
    warp.fail(FaultKind::kIllegalOperand, lane, "bits 48-46 of a descriptor must hold 1");
  const Word mode = field(descriptor, 61, 3);
  if (mode % 2 != 0 || field(descriptor, 49, 4) != 0)
    warp.fail(FaultKind::kUnsupported, lane, "this descriptor's mode or offset is not emulated");
  return {descriptor, mode == 0 ? 0 : Word{256} >> (mode / 2), is_transposed};
}

// | 28-24 M / 16 | 22-17 N / 8 | 16-15 transpose | 14-13 negate | 12-10 B | 9-7 A | 5-4 D |
// | 3 saturate | 2 sparse | 1-0 selector |
struct Form {
  Form(const Warp& warp, unsigned lane, Word bits, std::string_view kind)
      : selector(field(bits, 0, 2)),
        saturates(field(bits, 3, 1) != 0),
        negates(field(bits, 13, 1) != field(bits, 14, 1)),
        a_is_transposed(field(bits, 15, 1) != 0),
        b_is_transposed(field(bits, 16, 1) != 0),
        n(field(bits, 17, 6) * 8) {
    const auto fail = [&](FaultKind fault, std::string_view what) {
      warp.fail(fault, lane, text("the instruction descriptor ", hex(bits), " ", what));
    };
    const auto type = [&](std::string_view names, Word number) {
      while (number-- > 0) take_word(names);
      const Type* found = find_type(take_word(names));
      if (!found) fail(FaultKind::kIllegalOperand, text("has no types of .", kind));
      return *found;
    };
    const bool is_integer = kind == "kind::i8";
    const std::string_view inputs = is_integer            ? "u8 s8"
                                    : kind == "kind::f16" ? "f16 bf16"
                                                          : "e4m3 e5m2";
    a = type(inputs, field(bits, 7, 3));
    b = type(inputs, field(bits, 10, 3));
    d = type(is_integer ? "- - s32" : "- f32", field(bits, 4, 2));
    if (field(bits, 2, 1) == 0) fail(FaultKind::kIllegalOperand, "is not for a sparse product");
    if (field(bits, 24, 5) * 16 != kRows) fail(FaultKind::kUnsupported, "has an M other than 128");
    if (n - 1 > 255 || n % 16 != 0)
      fail(FaultKind::kIllegalOperand, "has no N from 16 to 256 by 16");
    if (selector > (a.bits == 16 ? 1U : 0U))
      fail(FaultKind::kIllegalSelector, "has too large a selector");
  }

  unsigned selector;
  bool saturates;
  bool negates;
  bool a_is_transposed;
  bool b_is_transposed;
  unsigned n;
  Type a, b, d;
};

// For 8 bits, a row's sixteen nibbles are in two columns of its own lane. For 16, they fill one:
//
//   lane 16 s + 8 h + g   | row 16 s + 8 + g, chunks 4 h to 4 h + 3 | row 16 s + g, the same |
DenseColumns read_metadata(Warp& warp, unsigned lane, Word address, const Form& form,
                           const Agent& agent) {
  const bool is_halves = form.a.bits == 16;
  if (address % 2 != 0) warp.fail(FaultKind::kMisaligned, lane, "the metadata's column is odd");
  const Area area = Area::at(address + form.selector, kRows, is_halves ? 1 : 2);
  TensorMemory& memory = memory_of(warp);
  memory.check(warp, lane, area, {.pipelined = true}, agent);
  DenseColumns columns(form.a.bits, false);
  for (unsigned row = 0; row < kRows; ++row) {
    for (unsigned half = 0; half < 2; ++half) {
      const TensorMemory::Cell& cell =
          is_halves ? memory.at(row / 16 * 16 + 8 * half + row % 8, area.column)
                    : memory.at(row, area.column + half);
      if (!cell.is_defined) warp.fail_undefined(lane, warp.pc(), "the metadata of tcgen05.mma");
      const unsigned chunks = is_halves ? 4 : 8;
      columns.add_chunks(warp, lane, row, half * chunks, chunks,
                         cell.bits >> (is_halves ? row / 8 % 2 * 16 : 0));
    }
  }
  return columns;
}

// Operands: [d], a, b, [metadata], instruction descriptor [, {lanes left out}], adds
Action multiply(Decoder& decoder) {
  decoder.instruction().counter = &Class::async_mma;
  decoder.required("sp");
  const std::string_view kind = decoder.required("kind::f16 kind::f8f6f4 kind::i8");
  const Address sums_at = decoder.address(0, Space::kGeneric);
  const std::vector<Source> descriptors = decoder.sources(1, 2, kU64);
  const Address metadata_at = decoder.address(3, Space::kGeneric);
  const Source form_bits = decoder.source(4, kU32);
  const bool has_masks = decoder.operand_count() > 6;
  const std::vector<Source> masks =
      has_masks ? decoder.source_vector(5, 4, kU32) : std::vector<Source>();
  const Source adds = decoder.source(has_masks ? 6 : 5, kPredicate);

  return [=](Warp& warp, LaneMask lanes) {
    for (const unsigned lane : EachLane{lanes}) {
      const auto value = [&](const Source& source) { return value_in(warp, lane, source); };
      if (std::ranges::any_of(masks, value))
        warp.fail(FaultKind::kUnsupported, lane, "leaving lanes out is not emulated");
      const Form form(warp, lane, value(form_bits), kind);
      const Agent& agent = agent_of(warp, lane, Queue::kProducts);
      const unsigned depth = 512 / form.a.bits;
      Matrix a = described(warp, lane, value(descriptors[0]), form.a_is_transposed)
                     .read(warp, lane, {form.a, 0, kRows, depth / 2}, agent);
      if (form.negates) a.negate();
      const Matrix b = described(warp, lane, value(descriptors[1]), form.b_is_transposed)
                           .read(warp, lane, {form.b, 0, form.n, depth, true}, agent);

      TensorMemory& memory = memory_of(warp);
      const Area area = Area::at(address_in(warp, lane, sums_at), kRows, form.n);
      memory.check(warp, lane, area, {.kind = Access::Kind::kWrite, .pipelined = true}, agent);
      const auto cell = [&](unsigned i) -> auto& {
        return memory.at(i / form.n, area.column + i % form.n);
      };
      Matrix sums(form.d, kRows, form.n);
      const unsigned count = kRows * form.n;
      for (unsigned i = value(adds) != 0 ? 0 : count; i < count; ++i) {
        sums.set(i, cell(i).bits);
        if (!cell(i).is_defined) sums.spoil(i, warp.pc());
      }
      accumulate(sums, a, b,
                 read_metadata(warp, lane, address_in(warp, lane, metadata_at), form, agent));
      for (unsigned i = 0; i < count; ++i)
        cell(i) = {static_cast<std::uint32_t>(sums.bits(i, form.saturates)), !sums.is_spoilt(i)};
    }
  };
}

// From shared memory. Products follow it in order, but nothing makes it wait for earlier ones.
Action copy(Decoder& decoder) {
  decoder.instruction().counter = &Class::bulk_copy;
  const unsigned columns = decoder.required("128x128b 128x256b") == "128x128b" ? 4 : 8;
  const Address to = decoder.address(0, Space::kGeneric);
  const Source from = decoder.source(1, kU64);
  return [=](Warp& warp, LaneMask lanes) {
    for (const unsigned lane : EachLane{lanes}) {
      const Agent& agent = agent_of(warp, lane, Queue::kProducts);
      const Matrix words = described(warp, lane, value_in(warp, lane, from), false)
                               .read(warp, lane, {kU32, 0, kRows, columns}, agent);
      const Area area = Area::at(address_in(warp, lane, to), kRows, columns);
      memory_of(warp).check(warp, lane, area, {.kind = Access::Kind::kWrite}, agent);
      for (unsigned i = 0; i < kRows * columns; ++i) {
        memory_of(warp).at(i / columns, area.column + i % columns) = {
            static_cast<std::uint32_t>(words.bits(i, false)), !words.is_spoilt(i)};
      }
    }
  };
}

Action commit(Decoder& decoder) {
  decoder.required("mbarrier::arrive::one");
  decoder.type("b64");
  const Address address = decoder.address(0, decoder.space("shared"));
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes addresses = warp.addresses(address, lanes);
    for (const unsigned lane : EachLane{lanes}) {
      const Place place = locate_mbarrier(warp, lane, address.space, addresses[lane]);
      Mbarrier& barrier = mbarrier_at(warp, lane, *place.owner, place.offset);
      barrier.settle(warp, lane);
      warp.release(barrier.arrived, lane_bit(lane));
      release(barrier.arrived, agent_of(warp, lane, Queue::kProducts));
      barrier.arrive(warp, lane, 1);
    }
  };
}

// Between a warp's registers and its own quarter of the lanes. With .32x32b each thread has a lane,
// and with .16x256b sixteen lanes are held as the sums of mma are.
class Window {
 public:
  Window(Decoder& decoder, std::size_t address_position)
      : is_fragment_(decoder.required("32x32b 16x256b") == "16x256b"),
        repeats_(
            std::stoi(std::string(decoder.required("x1 x2 x4 x8 x16 x32 x64 x128").substr(1)))),
        address_(decoder.address(address_position, Space::kGeneric)) {
    decoder.require_whole_warp();
    decoder.type("b32");
  }

  unsigned registers() const { return is_fragment_ ? 4 * repeats_ : repeats_; }

  Area check(Warp& warp, Queue queue) const {
    const Word address =
        warp.read_uniform(address_.base, kAllLanes, "an address") + address_.offset;
    const Area area =
        Area::at(address, is_fragment_ ? 16 : 32, is_fragment_ ? 8 * repeats_ : repeats_);
    if (area.lane / kWarpSize != warp.index() % 4 || area.lane % area.lanes != 0) {
      warp.fail(FaultKind::kOutOfBounds, 0,
                text("lane ", area.lane, " of tensor memory does not start a part of this warp's"));
    }
    const auto kind = queue == Queue::kLoads ? Access::Kind::kRead : Access::Kind::kWrite;
    memory_of(warp).check(warp, 0, area, {.kind = kind, .pipelined = true},
                          agent_of(warp, 0, queue));
    return area;
  }

  TensorMemory::Cell& cell(TensorMemory& memory, const Area& area, unsigned lane,
                           unsigned r) const {
    if (!is_fragment_) return memory.at(area.lane + lane, area.column + r);
    const Fragment fragment = Fragment::accumulator(kU32, {area.lanes, area.columns});
    return memory.at(area.lane + fragment.row(lane, r), area.column + fragment.column(lane, r));
  }

 private:
  bool is_fragment_;
  unsigned repeats_;
  Address address_;
};

// Its registers are ready for any instruction that names them. Only the memory needs the wait.
Action load(Decoder& decoder) {
  decoder.instruction().counter = &Class::load;
  const Window window(decoder, 1);
  const std::vector<Destination> to = decoder.destination_vector(0, window.registers(), kU32);
  return [=](Warp& warp, LaneMask) {
    const Area area = window.check(warp, Queue::kLoads);
    TensorMemory& memory = memory_of(warp);
    for (unsigned r = 0; r < to.size(); ++r) {
      Lanes values;
      Undefined undefined;
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        const TensorMemory::Cell& cell = window.cell(memory, area, lane, r);
        values[lane] = cell.bits;
        if (cell.is_defined) continue;
        undefined.bits[lane] = low_bits(32);
        undefined.origin = warp.pc();
      }
      warp.registers().write(to[r], kAllLanes, values, undefined);
    }
  };
}

Action store_registers(Decoder& decoder) {
  decoder.instruction().counter = &Class::store;
  const Window window(decoder, 0);
  const std::vector<Source> from = decoder.source_vector(1, window.registers(), kU32);
  return [=](Warp& warp, LaneMask) {
    const Area area = window.check(warp, Queue::kStores);
    TensorMemory& memory = memory_of(warp);
    for (unsigned r = 0; r < from.size(); ++r) {
      const Lanes values = warp.read(from[r]);
      const Undefined undefined = warp.registers().undefined(from[r]);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        window.cell(memory, area, lane, r) = {static_cast<std::uint32_t>(values[lane]),
                                              undefined.bits[lane] == 0};
      }
    }
  };
}

Action wait(Decoder& decoder, Queue queue) {
  decoder.require_whole_warp();
  return [=](Warp& warp, LaneMask lanes) {
    Clock clock;
    release(clock, agent_of(warp, 0, queue));
    warp.acquire(clock, lanes);
  };
}

// One lane writes the address, in the name of all.
Action allocate(Decoder& decoder) {
  decoder.require_whole_warp();
  decoder.type("b32");
  const Address to = decoder.address(0, decoder.space("shared"));
  const Source count = decoder.source(1, kU32);
  return [=](Warp& warp, LaneMask lanes) {
    const unsigned first =
        memory_of(warp).allocate(warp, warp.read_uniform(count, lanes, "an allocation"));
    if (first == TensorMemory::kColumns)
      return warp.retry(lanes, "the block's tensor memory has no room for this allocation");
    Request request(warp, Request::Kind::kWrite, to.space, 4);
    Payload payload;
    payload.put(0, 4, first, 0, 0);
    store(warp, 0, request.locate(0, warp.addresses(to, lanes)[0]), 4, payload,
          {.collective = true});
  };
}

Action deallocate(Decoder& decoder) {
  decoder.require_whole_warp();
  decoder.type("b32");
  const std::vector<Source> operands = decoder.sources(0, 2, kU32);
  return [=](Warp& warp, LaneMask lanes) {
    memory_of(warp).release(warp, warp.read_uniform(operands[0], lanes, "an address"),
                            warp.read_uniform(operands[1], lanes, "an allocation"));
  };
}

// The barrier that a fence stands beside is taken to order as much by itself. CUTLASS relies on it.
Action tcgen05(Decoder& decoder) {
  decoder.require_specific(100);
  decoder.assembler().kernel().has_agents = true;
  if (decoder.flag("fence::before_thread_sync fence::after_thread_sync")) return do_nothing;
  if (decoder.flag("wait::ld")) return wait(decoder, Queue::kLoads);
  if (decoder.flag("wait::st")) return wait(decoder, Queue::kStores);
  if (decoder.flag("ld")) return load(decoder);
  if (decoder.flag("st")) return store_registers(decoder);
  decoder.required("cta_group::1");
  if (decoder.flag("mma")) return multiply(decoder);
  if (decoder.flag("cp")) return copy(decoder);
  if (decoder.flag("commit")) return commit(decoder);
  if (decoder.flag("alloc")) return allocate(decoder);
  if (decoder.flag("dealloc")) return deallocate(decoder);
  decoder.required("relinquish_alloc_permit");
  decoder.require_whole_warp();
  return [](Warp& warp, LaneMask) { memory_of(warp).forbid_allocations(); };
}

constexpr Opcode kOpcodes[] = {{"tcgen05", tcgen05, &Class::barrier}};

}  // namespace

Family tcgen05_family() { return kOpcodes; }

}  // namespace twofour::emulator
