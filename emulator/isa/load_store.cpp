// ld and st, and the hints to the caches.
#include <algorithm>

#include "isa/families.hpp"
#include "isa/lanewise.hpp"
#include "isa/memory_order.hpp"

namespace twofour::emulator {
namespace {

struct Transfer {
  explicit Transfer(Decoder& decoder, std::size_t address_position)
      : order(read_memory_order(decoder)),
        type(decoder.type("b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64")),
        address(
            decoder.address(address_position, decoder.space("global shared local const param"))) {
    const std::string_view vector = decoder.optional("v2 v4");
    count = vector.empty() ? 1 : vector.back() - '0';
    if (bytes() > Payload::kMostBytes) decoder.unsupported("more than 16 bytes");
    decoder.flag("ca cg cs lu cv wb wt");
    read_cache_hints(decoder, 2);
  }

  Word bytes() const { return count * type.bytes(); }

  MemoryOrder order;
  Type type;
  Address address;
  unsigned count;
};

// `volatile` makes no data safe to share, but it is how older code waits for a flag. A load that
// is compared at once is taken for that; any other of shared memory must be ordered like a plain
// one.
bool tests_a_flag(Decoder& decoder) {
  const ptx::Statement* next = decoder.next_statement();
  const std::string& loaded = decoder.operand(0).name;
  return next && next->name.starts_with("setp.") &&
         std::ranges::count(next->operands, loaded, &ptx::Operand::name) != 0;
}

Action load(Decoder& decoder) {
  const bool is_volatile = decoder.statement().name.find(".volatile") != std::string::npos;
  decoder.flag("nc");
  const Transfer transfer(decoder, 1);
  const std::vector<Destination> to = decoder.destination_vector(0, transfer.count, transfer.type);
  const bool is_plain_in_shared = is_volatile && !tests_a_flag(decoder);
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes addresses = warp.addresses(transfer.address, lanes);
    Request request(warp, Request::Kind::kRead, transfer.address.space, transfer.bytes());
    std::array<Place, kWarpSize> places;
    for (const unsigned lane : EachLane{lanes}) {
      places[lane] = request.locate(lane, addresses[lane]);
      const bool is_plain = is_plain_in_shared && places[lane].space == Space::kShared;
      check_read(warp, lane, places[lane], transfer.bytes(),
                 {.strong = transfer.order.strong && !is_plain});
      if (!transfer.order.strong) continue;
      observe(warp, lane, places[lane]);
      warp.poll(lane, {addresses[lane], load_word(places[lane].data, transfer.type.bytes())});
    }
    request.count();
    for (unsigned i = 0; i < transfer.count; ++i) {
      const Word bytes = transfer.type.bytes();
      Lanes values{};
      Undefined undefined;
      for (const unsigned lane : EachLane{lanes}) {
        load_lane(warp, lane, places[lane].advanced(i * bytes), bytes, values, undefined);
      }
      warp.registers().write(to[i], lanes, values, undefined);
    }
  };
}

Action store_registers(Decoder& decoder) {
  const Transfer transfer(decoder, 0);
  const std::vector<Source> from = decoder.source_vector(1, transfer.count, transfer.type);
  return [=](Warp& warp, LaneMask lanes) {
    const Lanes addresses = warp.addresses(transfer.address, lanes);
    std::array<Payload, kWarpSize> payloads;
    for (unsigned i = 0; i < transfer.count; ++i) {
      const Word bytes = transfer.type.bytes();
      const Lanes values = warp.read(from[i]);
      const Undefined undefined = warp.registers().undefined(from[i]);
      for (const unsigned lane : EachLane{lanes}) {
        payloads[lane].put(i * bytes, bytes, values[lane], undefined.bits[lane], undefined.origin);
      }
    }
    Request request(warp, Request::Kind::kWrite, transfer.address.space, transfer.bytes());
    for (const unsigned lane : EachLane{lanes}) {
      const Place place = request.locate(lane, addresses[lane]);
      store(warp, lane, place, transfer.bytes(), payloads[lane], {.strong = transfer.order.strong});
      if (transfer.order.strong) publish(warp, lane, place, transfer.order);
    }
    request.count();
  };
}

// A prefetch may name any address, and there is no cache to fill.
Action prefetch(Decoder& decoder) {
  decoder.address(0, decoder.space("global local const param"));
  decoder.required("tensormap L1 L2 L2::evict_last L2::evict_normal");
  return do_nothing;
}

// A policy is opaque, and only ever handed to a cache hint.
Action create_policy(Decoder& decoder) {
  decoder.require(80, 74);
  decoder.required("fractional range cvt");
  decoder.space("global");
  decoder.required("L2 L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged");
  decoder.flag("L2::evict_first L2::evict_unchanged");
  const Destination policy = decoder.destination(0, decoder.type("b64"));
  decoder.operand(decoder.operand_count() - 1);
  return lanewise({policy}, {Source{}}, [](Word zero) { return zero; });
}

constexpr Opcode kOpcodes[] = {
    {"ld ldu", load, &Class::load},
    {"st", store_registers, &Class::store},
    {"prefetch prefetchu", prefetch, &Class::load},
    {"createpolicy", create_policy, &Class::move},
};

}  // namespace

Family load_store_family() { return kOpcodes; }

}  // namespace twofour::emulator
