// ldmatrix, stmatrix and movmatrix, on 8x8 matrices of 16-bit elements.
//
// Lane l holds row l / 4 of each matrix, columns 2(l % 4) and 2(l % 4) + 1, in one register.
#include "isa/families.hpp"
#include "machine/request.hpp"

namespace twofour::emulator {
namespace {

constexpr unsigned kRows = 8;
constexpr Word kElementBytes = 2;

void require_8x8(Decoder& decoder) {
  decoder.require_whole_warp();
  decoder.required("m8n8");
  decoder.required("b16");
}

// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i.
class Matrices {
 public:
  using Rows = std::array<Place, kWarpSize>;

  Matrices(Decoder& decoder, std::size_t address_position)
      : count(decoder.required("x1 x2 x4").back() - '0'),
        transposed_(decoder.flag("trans")),
        address_(decoder.address(address_position, decoder.space("shared"))) {
    require_8x8(decoder);
  }

  Rows locate(Warp& warp, Request::Kind kind) const {
    const auto row_lanes = static_cast<LaneMask>(low_bits(count * kRows));
    const Lanes addresses = warp.addresses(address_, row_lanes);
    Request request(warp, kind, address_.space, kRows * kElementBytes);
    Rows rows;
    for (const unsigned lane : EachLane{row_lanes}) {
      rows[lane] = request.locate(lane, addresses[lane]);
      if (rows[lane].space != Space::kShared) {
        warp.fail(FaultKind::kIllegalOperand, lane, "these matrices lie in shared memory only");
      }
    }
    request.count();
    return rows;
  }

  // Calls visit(lane, place, bytes, lowest bit in the lane's register).
  template <class Visit>
  void for_each_piece(const Rows& rows, unsigned matrix, const Visit& visit) const {
    const auto at = [&](unsigned row, Word column) {
      return rows[matrix * kRows + row].advanced(column * kElementBytes);
    };
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      if (transposed_) {
        visit(lane, at(2 * (lane % 4), lane / 4), kElementBytes, 0);
        visit(lane, at(2 * (lane % 4) + 1, lane / 4), kElementBytes, 16);
      } else {
        visit(lane, at(lane / 4, 2 * (lane % 4)), 2 * kElementBytes, 0);
      }
    }
  }

  unsigned count;

 private:
  bool transposed_;
  Address address_;
};

Action load_matrices(Decoder& decoder) {
  const Matrices matrices(decoder, 1);
  const std::vector<Destination> to = decoder.destination_vector(0, matrices.count, kU32);
  return [=](Warp& warp, LaneMask) {
    const Matrices::Rows rows = matrices.locate(warp, Request::Kind::kRead);
    for (unsigned matrix = 0; matrix < matrices.count; ++matrix) {
      Lanes values{};
      Undefined undefined;
      matrices.for_each_piece(rows, matrix,
                              [&](unsigned lane, const Place& place, Word bytes, unsigned shift) {
                                check_read(warp, lane, place, bytes, {.collective = true});
                                load_lane(warp, lane, place, bytes, values, undefined, shift);
                              });
      warp.registers().write(to[matrix], kAllLanes, values, undefined);
    }
  };
}

Action store_matrices(Decoder& decoder) {
  const Matrices matrices(decoder, 0);
  const std::vector<Source> from = decoder.source_vector(1, matrices.count, kU32);
  return [=](Warp& warp, LaneMask) {
    const Matrices::Rows rows = matrices.locate(warp, Request::Kind::kWrite);
    for (unsigned matrix = 0; matrix < matrices.count; ++matrix) {
      const Lanes values = warp.read(from[matrix]);
      const Undefined undefined = warp.registers().undefined(from[matrix]);
      matrices.for_each_piece(
          rows, matrix, [&](unsigned lane, const Place& place, Word bytes, unsigned shift) {
            Payload payload;
            payload.put(0, bytes, values[lane] >> shift,
                        field(undefined.bits[lane], shift, 8 * bytes), undefined.origin);
            store(warp, lane, place, bytes, payload, {.collective = true});
          });
    }
  };
}

Lanes transpose(const Lanes& matrix) {
  Lanes result;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const unsigned column = lane / 4;
    const auto element = [&](unsigned row) {
      return field(matrix[4 * row + column / 2], 16 * (column % 2), 16);
    };
    result[lane] = element(2 * (lane % 4)) | (element(2 * (lane % 4) + 1) << 16U);
  }
  return result;
}

Action move_matrix(Decoder& decoder) {
  require_8x8(decoder);
  decoder.required("trans");
  const Destination to = decoder.destination(0, kU32);
  const Source from = decoder.source(1, kU32);
  return [=](Warp& warp, LaneMask lanes) {
    const Undefined undefined = warp.registers().undefined(from);
    warp.registers().write(to, lanes, transpose(warp.read(from)),
                           {transpose(undefined.bits), undefined.origin});
  };
}

constexpr Opcode kOpcodes[] = {
    {"ldmatrix", load_matrices, &Class::ldmatrix},
    {"stmatrix", store_matrices, &Class::store},
    {"movmatrix", move_matrix, &Class::warp},
};

}  // namespace

Family ldmatrix_family() { return kOpcodes; }

}  // namespace twofour::emulator
