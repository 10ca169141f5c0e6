#include "isa/sparsity.hpp"

#include "base/text.hpp"
#include "machine/warp.hpp"

namespace twofour::emulator {

bool DenseColumns::is_legal(unsigned nibble) const {
  if (bits_ == 32) return nibble == 0x4 || nibble == 0xE;
  return ordered_ ? nibble % 4 < nibble / 4 : nibble % 4 != nibble / 4;
}

void DenseColumns::add_chunks(const Warp& warp, unsigned lane, unsigned row, unsigned first_chunk,
                              unsigned chunks, Word nibbles) {
  const auto add = [&](auto... columns) { (push_back(static_cast<std::uint8_t>(columns)), ...); };
  for (unsigned chunk = first_chunk; chunk < first_chunk + chunks; ++chunk, nibbles >>= 4U) {
    const auto nibble = static_cast<unsigned>(nibbles % 16);
    if (!is_legal(nibble)) {
      warp.fail(FaultKind::kIllegalMetadata, lane,
                text("row ", row, ", chunk ", chunk, " has the nibble ", hex(nibble), "; ",
                     bits_ == 32 ? "tf32 takes only 0x4 and 0xe"
                     : ordered_  ? "its two positions must ascend"
                                 : "its two positions must differ"));
    }
    const unsigned first = 4 * chunk + nibble % 4;
    const unsigned second = 4 * chunk + nibble / 4;
    if (bits_ == 32) {
      add(first / 2);
    } else if (bits_ == 4) {
      add(2 * first, 2 * first + 1, 2 * second, 2 * second + 1);
    } else {
      add(first, second);
    }
  }
}

Sparsity::Sparsity(Decoder& decoder, std::size_t position, const Fragment& a, bool ordered)
    : metadata_(decoder.source(position, kU32)),
      selector_(decoder.source(position + 1, kU32)),
      bits_(a.element.bits),
      parts_(a.columns * bits_ / 128),
      part_lanes_(bits_ >= 16 ? 1 : 2),
      ordered_(ordered) {
  if (selector_.index != kNoRegister || selector_.special) {
    decoder.malformed("the sparsity selector must be a constant");
  }
}

DenseColumns Sparsity::dense_columns(const Warp& warp) const {
  constexpr unsigned kRows = 16;
  const unsigned selectors = 4 / (parts_ * part_lanes_);
  if (selector_.constant >= selectors) {
    warp.fail(FaultKind::kIllegalSelector, 0,
              text("this shape takes a selector below ", selectors, ", not ", selector_.constant));
  }
  const auto first_part = static_cast<unsigned>(selector_.constant) * parts_;
  const auto quad =
      static_cast<LaneMask>(low_bits(parts_ * part_lanes_) << (first_part * part_lanes_));
  const Lanes words = warp.read_defined(metadata_, quad * 0x1111'1111U, "the metadata of mma.sp");
  const unsigned part_chunks = 4 * part_lanes_;
  DenseColumns columns(bits_, ordered_);
  columns.reserve(kRows * parts_ * 128 / bits_);
  for (unsigned row = 0; row < kRows; ++row) {
    for (unsigned part = 0; part < parts_; ++part) {
      const unsigned lane =
          4 * (row % 8) + (first_part + part) * part_lanes_ + (part_lanes_ == 2 ? row / 8 : 0);
      columns.add_chunks(warp, lane, row, part * part_chunks, part_chunks,
                         words[lane] >> (part_lanes_ == 1 ? 16 * (row / 8) : 0));
    }
  }
  return columns;
}

}  // namespace twofour::emulator
