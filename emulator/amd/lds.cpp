#include "amd/lds.hpp"

#include <algorithm>

namespace twofour::emulator::amd {
namespace {

constexpr unsigned kBanks = 32;  // of one word each

// The lanes that LDS serves in one cycle ask for 128 bytes. They are neighbours, except in a read
// of 128 bits:  lanes 0-3 with 20-23, 4-7 with 16-19, 8-11 with 28-31, 12-15 with 24-27, and so on.
U64 lanes_of_cycle(unsigned cycle, U32 words, Lds::Use use) {
  if (words == 4 && use == Lds::Use::kRead) {
    const unsigned first = cycle / 4 * 32 + cycle % 4 * 4;
    return U64{15} << first | U64{15} << (first ^ 20U);
  }
  return low_bits(kBanks / words) << cycle * (kBanks / words);
}

}  // namespace

Lds::Lds(U32 bytes, unsigned waves)
    : bytes_(bytes),
      is_written_((bytes + 3) / 4),
      records_(is_written_.size() * waves),
      settled_(waves) {}

std::byte* Lds::reach(const Wave& wave, const Ticket& ticket, U32 address, U32 bytes, Use use) {
  const auto place = [&] { return text(bytes, " bytes at ", address, " of LDS"); };
  if (U64{address} + bytes > bytes_.size())
    throw Fault(FaultKind::kOutOfBounds, text(place(), ", which has ", bytes_.size()));
  if (address % bytes != 0) throw Fault(FaultKind::kMisaligned, place());
  for (U32 word = address / 4; 4 * word < address + bytes; ++word)
    check_word(wave, ticket, word, use);
  return &bytes_[address];
}

void Lds::check_word(const Wave& wave, const Ticket& ticket, U32 word, Use use) {
  Record* const records = &records_[word * settled_.size()];
  for (unsigned other = 0; other < settled_.size(); ++other) {
    const Record& record = records[other];
    const U32 latest = std::max({record.write, use != Use::kRead ? record.read : 0,
                                 use != Use::kAtomic ? record.atomic : 0});
    if (other != wave.index && latest > settled_[other]) {
      throw Fault(FaultKind::kRace,
                  text(use == Use::kRead ? "reads" : "writes", " byte ", 4 * word,
                       " of LDS, which wave ", other, latest == record.read ? " read" : " wrote",
                       ", with no wait and barrier between the two"));
    }
  }
  if (use != Use::kWrite && !is_written_[word])
    throw Fault(FaultKind::kUninitialised, text("reads byte ", 4 * word, " of LDS"));
  is_written_[word] = true;
  Record& mine = records[wave.index];
  (use == Use::kRead ? mine.read : use == Use::kWrite ? mine.write : mine.atomic) = ticket.number;
}

void count_banks(const PerLane<U32>& addresses, U64 lanes, U32 bytes, Lds::Use use,
                 Counters& counters) {
  const U32 words = (bytes + 3) / 4;
  for (unsigned cycle = 0; cycle < kLanes * words / kBanks; ++cycle) {
    // Lanes that ask for the same word share it.
    std::vector<U32> asked;
    std::array<unsigned, kBanks> in_bank{};
    for_each_lane(lanes & lanes_of_cycle(cycle, words, use), [&](unsigned lane) {
      for (U32 word = addresses[lane] / 4; word < addresses[lane] / 4 + words; ++word) {
        if (std::ranges::find(asked, word) != asked.end()) continue;
        asked.push_back(word);
        ++in_bank.at(word % kBanks);
      }
    });
    const unsigned cycles = std::ranges::max(in_bank);
    counters.lds_cycles += cycles;
    counters.lds_conflict_cycles += cycles > 1 ? cycles - 1 : 0;
  }
}

}  // namespace twofour::emulator::amd
