// cp.async.bulk: the copy engine (TMA), between global and shared memory.
//
// A load writes in the name of its mbarrier, and a store reads in that of its thread's groups.
#include <algorithm>
#include <cstring>
#include <map>

#include "base/text.hpp"
#include "isa/families.hpp"
#include "isa/mbarrier.hpp"
#include "isa/memory_order.hpp"
#include "machine/tensor_map.hpp"

namespace twofour::emulator {
namespace {

constexpr Word kChunkBytes = 16;
constexpr Word kSectorBytes = 32;

// What one copy moves, as lines that follow one another in shared memory.
struct Transfer {
  // Of a line, only the bytes from `begin` to `end` lie in the tensor.
  struct Line {
    Word address = 0;  // of its byte 0
    Word begin = 0;
    Word end = 0;
  };

  std::vector<Line> lines;
  Word line_bytes = 0;
  Word alignment = kChunkBytes;
  Word swizzle_bytes = 0;
  Word swizzle_chunk = kChunkBytes;
  bool rounds_to_tf32 = false;

  Word bytes() const { return lines.size() * line_bytes; }

  // Calls visit(offset in shared memory, offset among the lines).
  template <class Visit>
  void for_each_chunk(Word start, const Visit& visit) const {
    for (Word at = 0; at < bytes(); at += kChunkBytes)
      visit(swizzle(start + at, swizzle_bytes, swizzle_chunk), at);
  }
};

// The global side of a copy: `[map, {coordinates}]`, or an address and a size.
class GlobalSide {
 public:
  GlobalSide(Decoder& decoder, std::size_t position, std::size_t size_position) {
    if (!decoder.flag("tensor")) {
      address_ = decoder.address(position, Space::kGlobal);
      numbers_ = {decoder.source(size_position, kU32)};
      return;
    }
    decoder.flag("tile");
    axes_ = decoder.required("1d 2d 3d 4d 5d").front() - '0';
    const std::vector<ptx::Operand>& parts = decoder.operand(position).items;
    if (parts.size() != 2 || parts[1].items.size() != axes_)
      decoder.malformed(text("expected a tensor map and ", axes_, " coordinates"));
    address_ = decoder.variable_address(parts[0], Space::kGeneric);
    for (const ptx::Operand& each : parts[1].items) numbers_.push_back(decoder.source(each, kS32));
  }

  bool is_tensor() const { return axes_ != 0; }

  Transfer transfer(Warp& warp, unsigned lane) const {
    const Word address = warp.addresses(address_, lane_bit(lane))[lane];
    std::vector<Word> numbers(numbers_.size());
    std::ranges::transform(numbers_, numbers.begin(), [&](const Source& number) {
      return warp.read_defined(number, lane_bit(lane), "a bulk copy")[lane];
    });
    if (is_tensor()) return box_at(warp, lane, read_map(warp, lane, address), numbers);
    if (numbers[0] % kChunkBytes != 0 || address % kChunkBytes != 0) {
      warp.fail(FaultKind::kMisaligned, lane,
                text("a bulk copy moves whole chunks of 16 bytes, not ", numbers[0], " at ",
                     hex(address)));
    }
    return {{{address, 0, numbers[0]}}, numbers[0]};
  }

 private:
  TensorMap read_map(Warp& warp, unsigned lane, Word address) const {
    Request request(warp, Request::Kind::kRead, address_.space, 64);
    const Place place = request.locate(lane, address, 128);
    TensorMap map;
    std::memcpy(&map, place.data, sizeof map);
    if (place.space == Space::kShared || place.space == Space::kLocal) {
      warp.fail(FaultKind::kIllegalOperand, lane,
                "a tensor map must be a __grid_constant__ parameter, a constant or global");
    }
    if (!map.flaw().empty() || map.axes != axes_)
      warp.fail(FaultKind::kIllegalOperand, lane, text("this is no map of ", axes_, " axes"));
    return map;
  }

  static Transfer box_at(Warp& warp, unsigned lane, const TensorMap& map,
                         const std::vector<Word>& corner) {
    if (map.swizzle_bytes != 0 && map.line_bytes() != map.swizzle_bytes)
      warp.fail(FaultKind::kUnsupported, lane, "a box that is narrower than its swizzle");
    const Word element = map.strides[0];
    if (corner[0] * element % kChunkBytes != 0)
      warp.fail(FaultKind::kMisaligned, lane, "the box does not start on 16 bytes");
    const auto within_line = [&](Word column) {
      return std::clamp<std::int64_t>(as_signed(column - corner[0]), 0, map.box[0]) * element;
    };
    Transfer transfer{std::vector<Transfer::Line>(map.lines()),
                      map.line_bytes(),
                      128,
                      map.swizzle_bytes,
                      map.swizzle_chunk,
                      map.rounds_to_tf32};
    for (Word index = 0; Transfer::Line& line : transfer.lines) {
      line = {map.address + corner[0] * element, within_line(0), within_line(map.sizes[0])};
      for (Word axis = 1, rest = index++; axis < map.axes; rest /= map.box[axis++]) {
        const Word at = corner[axis] + rest % map.box[axis];
        line.address += at * map.strides[axis];
        if (at >= map.sizes[axis]) line.end = line.begin;
      }
    }
    return transfer;
  }

  unsigned axes_ = 0;
  Address address_;
  std::vector<Source> numbers_;
};

// Calls visit(place, length, offset among the lines) for what lies in the tensor, and counts it.
template <class Visit>
void for_each_line(Warp& warp, unsigned lane, const Transfer& transfer, Request::Kind kind,
                   const Visit& visit) {
  Counters::Global& counters = warp.block().counters().global;
  const bool reads = kind == Request::Kind::kRead;
  Request request(warp, kind, Space::kGlobal, 1);
  for (Word at = 0; const auto& [address, begin, end] : transfer.lines) {
    if (begin != end) {
      visit(request.locate(lane, address + begin, end - begin), end - begin, at + begin);
      (reads ? counters.bytes_read : counters.bytes_written) += end - begin;
      (reads ? counters.sectors_read : counters.sectors_written) +=
          (address + end - 1) / kSectorBytes - (address + begin) / kSectorBytes + 1;
    }
    at += transfer.line_bytes;
  }
}

Place locate_in_shared(Warp& warp, unsigned lane, const Address& address,
                       const Transfer& transfer) {
  return Request(warp, Request::Kind::kUpdate, Space::kShared, transfer.alignment)
      .locate(lane, warp.addresses(address, lane_bit(lane))[lane],
              round_up(transfer.bytes(), std::max(transfer.swizzle_bytes, kChunkBytes)));
}

std::vector<std::byte> read_lines(Warp& warp, unsigned lane, const Transfer& transfer) {
  std::vector<std::byte> bytes(transfer.bytes());
  for_each_line(warp, lane, transfer, Request::Kind::kRead,
                [&](const Place& place, Word length, Word at) {
                  check_read(warp, lane, place, length);
                  std::copy_n(place.data, length, &bytes[at]);
                });
  for (Word at = 0; transfer.rounds_to_tf32 && at < bytes.size(); at += 4) {
    const Word rounded = encode(kTf32, decode(kF32, load_word(&bytes[at], 4)));
    std::memcpy(&bytes[at], &rounded, 4);
  }
  return bytes;
}

// Operands: [to], the global side, [mbarrier] [, blocks] [, cache policy]
Action load(Decoder& decoder) {
  decoder.required("mbarrier::complete_tx::bytes");
  decoder.flag("cta_group::1");
  const Address to = decoder.address(0, Space::kShared);
  const GlobalSide from(decoder, 1, 2);
  std::size_t next = from.is_tensor() ? 2 : 3;
  const Address barrier = decoder.address(next++, Space::kShared);
  const bool multicasts = decoder.flag("multicast::cluster");
  const Source blocks = multicasts ? decoder.source(next++, *find_type("b16")) : Source{};
  read_cache_hints(decoder, next);

  return [=](Warp& warp, LaneMask lanes) {
    for (const unsigned lane : EachLane{lanes}) {
      const Transfer transfer = from.transfer(warp, lane);
      const Place start = locate_in_shared(warp, lane, to, transfer);
      const Place signal =
          locate_mbarrier(warp, lane, Space::kShared, warp.addresses(barrier, lanes)[lane]);
      const Word ranks = multicasts ? warp.read_defined(blocks, lanes, "a bulk copy")[lane]
                                    : lane_bit(start.owner->rank());
      std::deque<Block>& cluster = warp.block().cluster().blocks();
      if (ranks >> cluster.size() != 0 || signal.owner != start.owner) {
        warp.fail(FaultKind::kIllegalOperand, lane,
                  "a copy and its mbarrier must be in the same blocks of the cluster");
      }
      const std::vector<std::byte> bytes = read_lines(warp, lane, transfer);
      for (const unsigned rank : EachLane{static_cast<LaneMask>(ranks)}) {
        Block& owner = cluster[rank];
        owner.check_alive(warp, lane);
        const Agent& engine =
            mbarrier_at(warp, lane, owner, signal.offset).take_bytes(warp, bytes.size());
        SharedMemory& shared = owner.shared();
        transfer.for_each_chunk(start.offset, [&](Word offset, Word at) {
          shared.accesses().check(warp, lane, offset, kChunkBytes,
                                  {.kind = Access::Kind::kWrite, .pc = warp.pc()}, &engine);
          std::copy_n(&bytes[at], kChunkBytes, &shared.bytes().data[offset]);
          std::fill_n(&shared.bytes().undefined[offset], kChunkBytes, std::byte{0});
        });
      }
    }
  };
}

// One thread's stores. The agent's time is the number of the open group, from 1.
struct Stores {
  Agent engine;
  Time last_used = 0;
  Time finished = 0;
  unsigned pc = 0;
};

Stores& stores_of(Warp& warp, unsigned lane) {
  Block& block = warp.block();
  Stores& stores = block.state<std::map<unsigned, Stores>>()[warp.thread(lane)];
  if (stores.engine.id != 0) return stores;
  stores.engine = block.ordering().new_agent();
  block.at_exit([&stores](const Warp& last) {
    if (stores.finished >= stores.last_used) return;
    last.race(FaultKind::kUnfinished, 0, stores.pc, [&] {
      return text("the block exits while the copy at line ", last.line_of(stores.pc),
                  " may still be reading its shared memory");
    });
  });
  return stores;
}

// Operands: the global side, [from] [, size] [, cache policy]
Action store_lines(Decoder& decoder) {
  decoder.required("bulk_group");
  const GlobalSide to(decoder, 0, 2);
  const Address from = decoder.address(1, Space::kShared);
  read_cache_hints(decoder, to.is_tensor() ? 2 : 3);

  return [=](Warp& warp, LaneMask lanes) {
    for (const unsigned lane : EachLane{lanes}) {
      const Transfer transfer = to.transfer(warp, lane);
      const Place start = locate_in_shared(warp, lane, from, transfer);
      Stores& stores = stores_of(warp, lane);
      stores.last_used = stores.engine.time;
      stores.pc = warp.pc();
      SharedMemory& shared = start.owner->shared();
      std::vector<Payload> chunks(transfer.bytes() / kChunkBytes);
      transfer.for_each_chunk(start.offset, [&](Word offset, Word at) {
        shared.accesses().check(warp, lane, offset, kChunkBytes, {.pc = warp.pc()}, &stores.engine);
        Payload& chunk = chunks[at / kChunkBytes];
        std::copy_n(&shared.bytes().data[offset], kChunkBytes, chunk.data.begin());
        std::copy_n(&shared.bytes().undefined[offset], kChunkBytes, chunk.undefined.begin());
        chunk.origin = warp.pc();
      });
      // The engine writes whole chunks, so one that starts in the tensor may reach past its edge.
      for_each_line(warp, lane, transfer, Request::Kind::kWrite,
                    [&](const Place& place, Word length, Word at) {
                      if (length % kChunkBytes != 0) {
                        warp.fail(FaultKind::kUnsupported, lane,
                                  "a store to a tensor whose lines end within 16 bytes");
                      }
                      for (Word done = 0; done < length; done += kChunkBytes) {
                        store(warp, lane, place.advanced(done), kChunkBytes,
                              chunks[(at + done) / kChunkBytes]);
                      }
                    });
    }
  };
}

Action manage_groups(Decoder& decoder, bool commits) {
  decoder.instruction().counter = &Class::barrier;
  if (!commits) decoder.flag("read");
  const Word pending = commits ? 0 : decoder.literal(0);
  return [=](Warp& warp, LaneMask lanes) {
    auto& all = warp.block().state<std::map<unsigned, Stores>>();
    for (const unsigned lane : EachLane{lanes}) {
      // A thread that has stored nothing has no groups worth counting.
      const auto found = all.find(warp.thread(lane));
      if (found == all.end()) continue;
      Stores& stores = found->second;
      if (commits) ++stores.engine.time;
      if (commits || stores.engine.time - 1 <= stores.finished + pending) continue;
      stores.finished = stores.engine.time - 1 - static_cast<Time>(pending);
      Agent then{stores.engine.id, stores.finished};
      Clock clock;
      release(clock, then);
      warp.acquire(clock, lane_bit(lane));
    }
  };
}

// There is no cache to fill, but the operands have to make sense.
Action prefetch(Decoder& decoder) {
  decoder.required("L2");
  decoder.required("global");
  const GlobalSide from(decoder, 0, 1);
  read_cache_hints(decoder, from.is_tensor() ? 1 : 2);
  return [=](Warp& warp, LaneMask lanes) {
    for (const unsigned lane : EachLane{lanes}) from.transfer(warp, lane);
  };
}

}  // namespace

Action bulk_copy(Decoder& decoder) {
  decoder.assembler().kernel().has_agents = true;
  decoder.instruction().counter = &Class::bulk_copy;
  if (decoder.flag("commit_group")) return manage_groups(decoder, true);
  if (decoder.flag("wait_group")) return manage_groups(decoder, false);
  if (decoder.flag("prefetch")) return prefetch(decoder);
  const Space to = decoder.space("shared global");
  const Space from = decoder.space("shared global");
  if (to == Space::kShared && from == Space::kGlobal) return load(decoder);
  if (to == Space::kGlobal && from == Space::kShared) return store_lines(decoder);
  decoder.unsupported("expected a copy between global and shared memory");
}

}  // namespace twofour::emulator
