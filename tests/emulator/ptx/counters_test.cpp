#include "harness.hpp"

namespace twofour::emulator {
namespace {

// Each lane's address in r1 (shared) and d1 (global) is `stride` bytes past the last one's.
Counters count_strided(unsigned stride, std::string_view access) {
  return Snippet{text("mov.u32 r1, tile; mad.lo.u32 r1, tid, ", stride,
                      ", r1; mad.wide.u32 d1, tid, ", stride, ", buffer;\n", access)}
      .run();
}

TEST(Counters, BankConflicts) {
  struct Case {
    unsigned stride;
    const char* access;
    Word wavefronts;
    Word conflicts;
  };
  constexpr const char* kWord = "ld.shared.u32 r0, [r1];";
  constexpr const char* kVector = "ld.shared.v4.u32 {r4,r5,r6,r7}, [r1];";
  constexpr const char* kMatrices = "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r4,r5}, [r1];";
  for (const Case& each : std::initializer_list<Case>{
           {0, kWord, 1, 0},
           {4, kWord, 1, 0},
           {8, kWord, 2, 1},
           {124, kWord, 1, 0},
           {128, kWord, 32, 31},
           {1, "st.shared.u8 [r1], 0;", 1, 0},
           {8, "st.shared.u64 [r1], 0;", 2, 0},
           {16, kVector, 4, 0},
           {32, kVector, 8, 4},
           {128, kMatrices, 16, 14},
           {144, kMatrices, 2, 0},
           {64, "cp.async.cg.shared.global [r1], [d1], 16;", 16, 12},
       }) {
    const Counters counters = count_strided(each.stride, each.access);
    EXPECT_EQ(counters.shared.wavefronts, each.wavefronts) << each.stride << " " << each.access;
    EXPECT_EQ(counters.shared.bank_conflicts, each.conflicts) << each.stride << " " << each.access;
  }
}

TEST(Counters, Sectors) {
  const auto sectors = [](unsigned stride, std::string_view access) {
    return count_strided(stride, access).global.sectors_read;
  };
  EXPECT_EQ(sectors(0, "ld.global.u32 r0, [d1];"), 1U);
  EXPECT_EQ(sectors(4, "ld.global.u32 r0, [d1];"), 4U);
  EXPECT_EQ(sectors(4, "ld.global.u32 r0, [d1+4];"), 5U);
  EXPECT_EQ(sectors(64, "ld.u8 r0, [d1];"), 32U);
  EXPECT_EQ(sectors(16, "cp.async.cg.shared.global [r1], [d1], 16;"), 16U);
  EXPECT_EQ(sectors(16, "cp.async.cg.shared.global [r1], [d1], 16, 0;"), 0U);
}

// Six warps run these five instructions, the five of the harness and a return.
TEST(Counters, AddUpOverBlocksAndPrint) {
  Snippet snippet{
      "add.u32 slot, slot, slot; sub.u32 slot, slot, tile;\n"
      "st.shared.u32 [slot], 0; bar.sync 0; red.global.add.u32 [mine], 1;",
      64};
  snippet.blocks = 3;
  const Counters counters = snippet.run();
  EXPECT_EQ(to_json(counters),
            R"({"kernel": "snippet", "blocks": 3, "threads_per_block": 64, "instructions": {)"
            R"("total": 66, "integer": 24, "floating": 0, "conversion": 0, "move": 12, )"
            R"("control": 6, "barrier": 6, "warp": 0, "load": 6, "store": 6, "atomic": 6, )"
            R"("cp_async": 0, "ldmatrix": 0, "mma": 0, "mma_sp": 0, "bulk_copy": 0, )"
            R"("async_mma": 0}, "global": {)"
            R"("bytes_read": 768, "bytes_written": 768, "sectors_read": 24, )"
            R"("sectors_written": 24}, "shared": {"wavefronts": 12, "bank_conflicts": 6}, )"
            R"("bank_conflicts_by_line": {"11": 6}})");
  EXPECT_TRUE(to_text(counters).ends_with(
      "\n  shared: wavefronts=12, bank_conflicts=6\n  bank_conflicts_by_line: 11=6"));
}

}  // namespace
}  // namespace twofour::emulator
