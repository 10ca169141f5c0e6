// The emulator's checks, on small programs with and without each fault.
#include <gtest/gtest.h>

#include "amd/launch.hpp"

namespace twofour::emulator::amd {
namespace {

// Two waves, with 1 KiB of LDS and s[0:1] at 512 bytes of memory. v1 is four times the thread's id,
// and v2 that of its partner in the other wave.
std::string fault_of(std::initializer_list<std::string_view> lines, Counters* counters = nullptr) {
  std::string listing;
  const auto add = [&](std::string_view line) { listing += text("\t", line, " // 0: 0\n"); };
  add("v_lshlrev_b32_e32 v1, 2, v0");
  add("v_xor_b32_e32 v2, 0x100, v1");
  for (const std::string_view line : lines) add(line);
  add("s_endpgm");
  GlobalMemory memory;
  try {
    const Descriptor descriptor{
        .lds_bytes = 1024, .scratch_bytes = 8, .vector_registers = 32, .wants_arguments = true};
    run({parse_program(listing), descriptor, 1, 128, 0,
         memory.allocate(MemoryKind::kDevice, 512).address, counters},
        memory);
    return "";
  } catch (const Fault& fault) {
    const std::string words = fault.what();
    return words.substr(0, words.find(':'));
  }
}

constexpr std::string_view kWait = "s_waitcnt lgkmcnt(0)";
constexpr std::string_view kEarly = "asynchronous work not waited for";
constexpr std::string_view kRace = "shared-memory race";

TEST(Machine, StopsAtWhatItDoesNotKnowEvenIfThatNeverRuns) {
  EXPECT_EQ(fault_of({"s_endpgm", "v_mov_b32_e32 v3, v0"}), "");
  for (const std::string_view line :
       {"v_sin_f32_e32 v3, v0", "v_mov_b32_dpp v3, v0 row_shr:1", "v_add_f32_e64 v3, v0, v0 clamp",
        "v_mov_b32_e32 v3, a0", "v_add_f32_e64 v3, v0, v0 mul:2",
        "s_mov_b64 s[2:3], src_shared_base"})
    EXPECT_EQ(fault_of({"s_endpgm", line}), "unsupported") << line;
  EXPECT_EQ(fault_of({"v_mov_b32_e32 v32, v0"}), "illegal operand");
}

TEST(Machine, ALoadArrivesOnlyAtAWaitThatCoversIt) {
  const auto use = [](std::string_view wait, std::string_view line) {
    return fault_of(
        {"global_load_dword v3, v1, s[0:1]", "global_load_dword v4, v1, s[0:1]", wait, line});
  };
  EXPECT_EQ(use("s_waitcnt vmcnt(1)", "v_mov_b32_e32 v5, v3"), "");
  EXPECT_EQ(use("s_waitcnt vmcnt(1)", "v_mov_b32_e32 v5, v4"), kEarly);
  EXPECT_EQ(use("s_waitcnt vmcnt(1)", "v_mov_b32_e32 v4, 0"), kEarly);
  EXPECT_EQ(use(kWait, "v_mov_b32_e32 v5, v3"), kEarly);
  EXPECT_EQ(use("s_barrier", "v_mov_b32_e32 v5, v3"), kEarly);
  EXPECT_EQ(fault_of({"ds_write_b32 v1, v0", "ds_read_b32 v3, v1", "v_mov_b32_e32 v5, v3"}),
            kEarly);
}

TEST(Machine, ScalarLoadsArriveInAnyOrder) {
  for (const std::string_view wait : {kWait, std::string_view("s_waitcnt lgkmcnt(1)")}) {
    EXPECT_EQ(fault_of({"s_load_dword s4, s[0:1], 0x0", "s_load_dword s5, s[0:1], 0x4", wait,
                        "s_mov_b32 s6, s4"}),
              wait == kWait ? "" : kEarly);
  }
}

TEST(Machine, WavesAreOrderedByAWaitAndThenABarrier) {
  constexpr std::string_view kMine = "ds_write_b32 v1, v0";
  constexpr std::string_view kOthers = "ds_read_b32 v3, v2";
  EXPECT_EQ(fault_of({kMine, kWait, "s_barrier", kOthers}), "");
  EXPECT_EQ(fault_of({kMine, "s_barrier", kWait, kOthers}), kRace);
  EXPECT_EQ(fault_of({kMine, kWait, "ds_write_b32 v2, v0"}), kRace);
  EXPECT_EQ(fault_of({kMine, kWait, "s_barrier", kOthers, kWait, "s_barrier", kMine}), "");
  EXPECT_EQ(fault_of({kMine, kWait, "s_barrier", kOthers, "s_barrier", kMine}), kRace);
  EXPECT_EQ(fault_of({kOthers}), "uninitialised value");
}

TEST(Machine, KeepsEachAccessInBounds) {
  EXPECT_EQ(fault_of({"global_store_dword v1, v0, s[0:1]", "ds_write_b32 v1, v0 offset:512",
                      "scratch_store_dword off, v0, off offset:4"}),
            "");
  for (const std::string_view line :
       {"global_store_dword v1, v0, s[0:1] offset:1", "global_load_ubyte v3, v1, s[0:1] offset:-1",
        "s_load_dwordx2 s[4:5], s[0:1], 0x1fc", "ds_write_b32 v1, v0 offset:516",
        "scratch_store_dword off, v0, off offset:8"})
    EXPECT_EQ(fault_of({line}), "out of bounds") << line;
  EXPECT_EQ(fault_of({"ds_write_b32 v1, v0 offset:2"}), "misaligned access");
}

TEST(Machine, TheMatrixInstructionWantsAscendingPositions) {
  const auto multiply = [](std::string_view positions, std::string_view abid) {
    return fault_of({text("v_mov_b32_e32 v3, ", positions),
                     text("v_smfmac_i32_16x16x64_i8 v[4:7], v[8:9], v[12:15], v3 abid:", abid)});
  };
  EXPECT_EQ(multiply("0x4e8c0000", "1"), "");
  EXPECT_EQ(multiply("0x4e8c0000", "0"), "illegal metadata");
  EXPECT_EQ(multiply("0x4e1c0000", "1"), "illegal metadata");
  EXPECT_EQ(multiply("0x44444444", "2"), "illegal selector");
}

TEST(Machine, CountsBankConflicts) {
  for (const auto& [shift, conflicts] : {std::pair{2, 0}, {3, 4}}) {
    Counters counters;
    ASSERT_EQ(
        fault_of({text("v_lshlrev_b32_e32 v3, ", shift, ", v0"), "ds_write_b32 v3, v0"}, &counters),
        "");
    EXPECT_EQ(counters.lds_conflict_cycles, conflicts);
    EXPECT_EQ(counters.lds_cycles, 4 + conflicts);
  }
}

// Lanes 0-3 read together with 20-23, but write together with 4-7.
TEST(Machine, WideReadsHaveTheirOwnGroupsOfLanes) {
  PerLane<U32> addresses{};
  addresses[20] = 128;
  for (const Lds::Use use : {Lds::Use::kRead, Lds::Use::kWrite}) {
    Counters counters;
    count_banks(addresses, 1U | 1U << 20U, 16, use, counters);
    EXPECT_EQ(counters.lds_conflict_cycles, use == Lds::Use::kRead ? 1 : 0);
  }
}

}  // namespace
}  // namespace twofour::emulator::amd
