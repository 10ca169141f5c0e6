// atom and red, and the fences that order other accesses around them.
#include <algorithm>

#include "isa/families.hpp"
#include "isa/memory_order.hpp"
#include "isa/real_mode.hpp"

namespace twofour::emulator {
namespace {

struct Operands {
  Type type;
  Space space;
  Word old;
  Word b;
  Word c;
};

// An f32 sum in global memory flushes subnormals; one in shared memory does not.
Word add(const Operands& x) {
  if (!x.type.is_real()) return x.old + x.b;
  const RealMode mode{x.type.format, x.type.format == &kF32 && x.space == Space::kGlobal};
  Word sum = 0;
  for (unsigned start = 0; start < x.type.bits; start += x.type.element_bits()) {
    sum |= mode.write(mode.read(x.old >> start) + mode.read(x.b >> start)) << start;
  }
  return sum;
}

struct Update {
  std::string_view name;
  std::string_view types;
  Word (*apply)(const Operands&);
};

constexpr std::string_view kOrdered = "u32 s32 u64 s64";

constexpr Update kUpdates[] = {
    {"add", "u32 s32 u64 f16 f16x2 bf16 bf16x2 f32 f64", add},
    {"and", "b32 b64", [](const Operands& x) { return x.old & x.b; }},
    {"or", "b32 b64", [](const Operands& x) { return x.old | x.b; }},
    {"xor", "b32 b64", [](const Operands& x) { return x.old ^ x.b; }},
    {"exch", "b32 b64", [](const Operands& x) { return x.b; }},
    {"cas", "b16 b32 b64", [](const Operands& x) { return x.old == x.b ? x.c : x.old; }},
    {"inc", "u32", [](const Operands& x) { return x.old >= x.b ? 0 : x.old + 1; }},
    {"dec", "u32", [](const Operands& x) { return x.old == 0 || x.old > x.b ? x.b : x.old - 1; }},
    {"min", kOrdered, [](const Operands& x) { return x.type.less(x.old, x.b) ? x.old : x.b; }},
    {"max", kOrdered, [](const Operands& x) { return x.type.less(x.old, x.b) ? x.b : x.old; }},
};

struct Atomic {
  const Update* update = nullptr;
  MemoryOrder order;
  Type type;
  Destination to;
  Address address;
  Source b;
  Source c;

  void operator()(Warp& warp, LaneMask lanes) const {
    const Lanes addresses = warp.addresses(address, lanes);
    const Lanes b_values = warp.read_defined(b, lanes, "an atomic operation");
    const Lanes c_values = warp.read_defined(c, lanes, "an atomic operation");
    Request request(warp, Request::Kind::kUpdate, address.space, type.bytes());
    Lanes olds{};
    Undefined undefined;
    for (const unsigned lane : EachLane{lanes}) {
      const Place place = request.locate(lane, addresses[lane]);
      if (place.space == Space::kLocal) {
        warp.fail(FaultKind::kIllegalOperand, lane, "an atomic needs global or shared memory");
      }
      load_lane(warp, lane, place, type.bytes(), olds, undefined);
      const Word old = type.extend(olds[lane]);
      const Word updated =
          type.extend(update->apply({type, place.space, old, b_values[lane], c_values[lane]}));
      const bool spoilt = undefined.bits[lane] != 0 && update->name != "exch";
      Payload payload;
      payload.put(0, type.bytes(), updated, spoilt ? ~Word{0} : 0, warp.pc());
      observe(warp, lane, place);
      check_read(warp, lane, place, type.bytes(), {.strong = true});
      store(warp, lane, place, type.bytes(), payload,
            {.strong = true, .compares = update->name == "cas"});
      publish(warp, lane, place, order);
      if (updated == old) warp.poll(lane, {addresses[lane], old, b_values[lane]});
    }
    request.count();
    warp.registers().write(to, lanes, olds, undefined);
  }
};

Action atomic(Decoder& decoder) {
  Atomic result;
  result.update = std::ranges::find(
      kUpdates, decoder.required("add and or xor exch cas inc dec min max"), &Update::name);
  result.order = {true, read_memory_order(decoder).releases};
  result.type = decoder.type(result.update->types);
  if (result.type.element_bits() == 16 && result.type.is_real()) decoder.required("noftz");
  if (result.type.format == &kBf16) decoder.require(90);
  std::size_t next = 0;
  if (decoder.opcode() == "atom") result.to = decoder.destination(next++, result.type);
  result.address = decoder.address(next++, decoder.space("global shared"));
  result.b = decoder.source(next++, result.type);
  if (result.update->name == "cas") result.c = decoder.source(next++, result.type);
  read_cache_hints(decoder, next);
  return result;
}

Action memory_fence(Decoder& decoder) {
  if (decoder.flag("proxy")) {
    decoder.required("async");
    const bool covers_shared = decoder.space("global shared") != Space::kGlobal;
    return [=](Warp& warp, LaneMask lanes) {
      if (covers_shared) warp.block().ordering().fence_proxy(warp.id(), lanes);
    };
  }
  decoder.flag("mbarrier_init");
  decoder.flag("sc acq_rel acquire release");
  decoder.required("cta cluster gl gpu sys");
  return fence;
}

constexpr Opcode kOpcodes[] = {
    {"atom red", atomic, &Class::atomic},
    {"fence membar", memory_fence, &Class::barrier},
};

}  // namespace

Family atomic_family() { return kOpcodes; }

}  // namespace twofour::emulator
