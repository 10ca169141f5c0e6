// The emulator's matrix instruction against the tables of AMD's Matrix Instruction Calculator,
// which say where each element of each operand lies. TWOFOUR_SMFMAC_TABLES names their folder.
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <regex>

#include "amd/launch.hpp"
#include "base/real.hpp"

namespace twofour::emulator::amd {
namespace {

// vREGISTER{LANE}.[HIGH:LOW]
struct Cell {
  unsigned word;
  unsigned lane;
  unsigned low;
  unsigned bits;
};

using Table = std::vector<std::vector<Cell>>;

Table read_table(const std::string& name) {
  static const std::regex cell(R"(v(\d+)\{(\d+)\}(?:\.\[(\d+):(\d+)\])?)");
  std::ifstream file(TWOFOUR_SMFMAC_TABLES "/" + name + ".csv");
  Table table;
  for (std::string line; std::getline(file, line);) {
    std::vector<Cell> row;
    for (std::sregex_iterator at(line.begin(), line.end(), cell); at != std::sregex_iterator();
         ++at) {
      const auto number = [&](int group, unsigned usual) -> unsigned {
        return (*at)[group].matched ? std::stoul((*at)[group]) : usual;
      };
      row.push_back({number(1, 0), number(2, 0), number(4, 0), number(3, 31) + 1 - number(4, 0)});
    }
    if (!row.empty()) table.push_back(row);
  }
  return table;
}

// Random matrices go into the registers cell by cell, and D comes out likewise. A cell in a wrong
// place would change some sum in nearly every round.
class Trial {
 public:
  Trial(const std::string& name, int abid)
      : is_half_(name.ends_with("f16")),
        a_(read_table(name + "_A")),
        b_(read_table(name + "_B")),
        d_(read_table(name + "_D")),
        index_(read_table(name + (abid == 0 ? "_K" : text("_K_abid", abid)))),
        program_(parse_program(text("\t", name, " v[0:", d_.size() == 16 ? 3 : 15,
                                    "], v[16:17], v[20:23], v24 abid:", abid, " // 0: 0\n"))) {}

  std::size_t cells(bool with_operands) const {
    const auto size = [](const Table& table) { return table.size() * table.at(0).size(); };
    return size(index_) + (with_operands ? size(a_) + size(b_) + size(d_) : 0);
  }

  int wrong_sums(std::mt19937& random, int round) const {
    GlobalMemory memory;
    const Launch launch{program_, {}, 1, kLanes};
    Block block{launch, memory, Lds(0, 1)};
    Wave wave(block, 0, 32);
    wave.set_scalar({Operand::Kind::kScalar, kExec, 2}, ~U64{0});
    const auto word = [&](unsigned first, const Cell& cell) -> U32& {
      return wave.words({Operand::Kind::kVector, first + cell.word, 1}, 0).at(cell.lane);
    };
    const auto put = [&](unsigned first, const Cell& cell, U64 bits) {
      U32& to = word(first, cell);
      to = (to & ~(low_bits(cell.bits) << cell.low)) | bits << cell.low;
    };
    const auto draw = [&] { return static_cast<int>(random() % 255) - 127; };
    const unsigned width = is_half_ ? 16 : 8;
    const auto bits_of = [&](int value) {
      return is_half_ ? encode(kF16, value) : field(value, 0, 8);
    };
    const auto sum_bits = [&](int sum) { return is_half_ ? encode(kF32, sum) : field(sum, 0, 32); };

    const std::size_t side = d_.size();
    const std::size_t depth = b_.size();
    std::vector<int> a(side * depth);
    std::vector<int> b(depth * side);
    std::vector<int> d(side * side);
    for (std::size_t at = 0; at < b.size(); ++at)
      put(20, b_[at / side][at % side], bits_of(b[at] = draw()));
    for (std::size_t at = 0; at < d.size(); ++at)
      put(0, d_[at / side][at % side], sum_bits(d[at] = draw()));
    for (std::size_t at = 0; at < a.size(); at += 4) {
      const unsigned positions = std::array{0x4, 0x8, 0x9, 0xC, 0xD, 0xE}.at(random() % 6);
      const U64 first = bits_of(a[at + positions % 4] = draw());
      const U64 second = bits_of(a[at + positions / 4] = draw());
      // The four cells of a group name one place. The rounds take them in turn.
      const std::size_t k = at % depth + round % 4;
      put(16, a_[at / depth][k], first | second << width);
      put(24, index_[at / depth][k], positions);
    }

    program_[0].run(wave, program_[0]);
    int wrong = 0;
    for (std::size_t at = 0; at < d.size(); ++at) {
      for (std::size_t k = 0; k < depth; ++k)
        d[at] += a[at / side * depth + k] * b[k * side + at % side];
      wrong += word(0, d_[at / side][at % side]) != sum_bits(d[at]) ? 1 : 0;
    }
    return wrong;
  }

 private:
  bool is_half_;
  Table a_;
  Table b_;
  Table d_;
  Table index_;
  Program program_;
};

TEST(AmdsTables, PlaceEveryElementAsTheEmulatorDoes) {
  if (std::string_view(TWOFOUR_SMFMAC_TABLES).empty())
    GTEST_SKIP() << "TWOFOUR_SMFMAC_TABLES does not name the calculator's tables";
  std::size_t cells = 0;
  for (const std::string form :
       {"f32_16x16x32_f16", "f32_32x32x16_f16", "i32_16x16x64_i8", "i32_32x32x32_i8"}) {
    for (int abid = 0; abid < (form.ends_with("f16") ? 4 : 2); ++abid) {
      const Trial trial("v_smfmac_" + form, abid);
      std::mt19937 random(cells += trial.cells(abid == 0));
      for (int round = 0; round < 16; ++round)
        EXPECT_EQ(trial.wrong_sums(random, round), 0) << form << ", " << abid;
    }
  }
  EXPECT_EQ(cells, 16896);
}

}  // namespace
}  // namespace twofour::emulator::amd
