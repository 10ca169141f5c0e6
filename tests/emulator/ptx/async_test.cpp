// Work that runs beside the thread that issued it, and accesses from several blocks: each rule with
// code that keeps it, and the same code with one thing changed.
#include <numeric>

#include "harness.hpp"

namespace twofour::emulator {
namespace {

using enum FaultKind;

Snippet with(Snippet snippet, std::string_view old_text, std::string_view new_text) {
  snippet.body.replace(snippet.body.find(old_text), old_text.size(), new_text);
  return snippet;
}

Snippet on_hopper(std::string body, Word threads) {
  Snippet snippet{std::move(body), threads};
  snippet.target = "sm_90a";
  std::iota(snippet.words.begin(), snippet.words.end(), 0);
  return snippet;
}

constexpr std::string_view kWaitForLoad =
    "again: mbarrier.try_wait.parity.shared.b64 p1, [tile+2048], 0; @!p1 bra again;";

// Words 64 to 95 come to the tile, and from there to words 0 to 31.
Snippet bulk_load() {
  return on_hopper(text(R"(setp.eq.u32 p0, tid, 0; @p0 mbarrier.init.shared.b64 [tile+2048], 1;
bar.sync 0; @p0 mbarrier.arrive.expect_tx.shared.b64 _, [tile+2048], 128;
@p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [buffer+256], 128, [tile+2048];
)",
                        kWaitForLoad, "ld.shared.u32 r0, [slot]; st.global.u32 [mine], r0;"),
                   32);
}

TEST(BulkCopies, LandAtTheWait) {
  EXPECT_TRUE(gives(bulk_load(), [](unsigned i) { return 64 + i; }));
  EXPECT_TRUE(faults(with(bulk_load(), kWaitForLoad, "bar.sync 0;"), kUnfinished, {"line 12"}));
}

TEST(BulkCopies, MustBringTheBytesThatAreExpected) {
  for (const char* bytes : {"], 112;", "], 144;"})
    EXPECT_TRUE(faults(with(bulk_load(), "], 128;", bytes), kByteCount, {})) << bytes;
}

TEST(BulkCopies, ReadWhatWasFencedUntilTheirWait) {
  const Snippet store =
      on_hopper(R"(st.shared.u32 [slot], 7; fence.proxy.async.shared::cta; bar.sync 0;
setp.eq.u32 p0, tid, 0; @p0 cp.async.bulk.global.shared::cta.bulk_group [buffer], [tile], 128;
cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 0; st.shared.u32 [slot], 8;)",
                32);
  EXPECT_TRUE(gives(store, [](unsigned) { return 7; }));
  EXPECT_TRUE(faults(with(store, "fence.proxy.async.shared::cta;", ""), kMissingFence, {}));
  EXPECT_TRUE(faults(with(store, "read 0", "read 1"), kUnfinished, {"line 11"}));
}

// Every element of both operands is 1, and one descriptor serves for both.
Snippet async_product() {
  return on_hopper(R"(mad.lo.u32 r8, tid, 28, slot; mov.u32 r9, 0x01010101;
st.shared.v4.u32 [r8], {r9, r9, r9, r9}; st.shared.v4.u32 [r8+16], {r9, r9, r9, r9};
fence.proxy.async; bar.sync 0;
mov.u32 r8, tile; bfe.u32 r8, r8, 4, 14; or.b32 r8, r8, 0x80000; mov.b64 d0, {r8, 16};
mov.u32 r0, 5; mov.u32 r1, 5; mov.u32 r2, 5; mov.u32 r3, 5; mov.u32 r4, 0x44444444;
setp.eq.u32 p0, 0, 0; wgmma.fence.sync.aligned;
wgmma.mma_async.sp.sync.aligned.m64n8k64.s32.s8.s8 {r0, r1, r2, r3}, d0, d0, r4, 0, p0;
wgmma.commit_group.sync.aligned; /* meanwhile */ wgmma.wait_group.sync.aligned 0;
st.global.u32 [mine], r3;)",
                   128);
}

TEST(AsyncProducts, HoldTheirRegistersAndOperandsUntilTheWait) {
  EXPECT_TRUE(gives(async_product(), [](unsigned) { return 5 + 32; }));
  for (const char* early :
       {"add.u32 r5, r0, 1;", "mov.u32 r1, 0;", "mov.u32 r4, 0;", "st.shared.u32 [slot], 0;"})
    EXPECT_TRUE(faults(with(async_product(), "/* meanwhile */", early), kUnfinished, {"line 16"}))
        << early;
  EXPECT_TRUE(faults(with(async_product(), "aligned 0;", "aligned 1;"), kUnfinished, {}));
}

TEST(AsyncProducts, NeedTheirFences) {
  for (const char* fence : {"fence.proxy.async;", "wgmma.fence.sync.aligned;"})
    EXPECT_TRUE(faults(with(async_product(), fence, ""), kMissingFence, {})) << fence;
}

TEST(AsyncProducts, NeedLegalMetadataAndTheirOwnArchitecture) {
  EXPECT_TRUE(faults(with(async_product(), "0x44444444", "0"), kIllegalMetadata, {}));
  Snippet elsewhere = async_product();
  elsewhere.target = "sm_90";
  EXPECT_TRUE(faults(elsewhere, kTooNew, {"sm_90a"}));
}

// Block 0 writes a word and raises a flag; block 1 waits for that, and copies the word.
Snippet hand_over() {
  Snippet snippet{R"(mov.u32 r0, %ctaid.x; setp.eq.u32 p0, r0, 0;
@p0 st.global.u32 [buffer+4], 7; @p0 st.release.gpu.global.u32 [buffer+8], 1; @p0 ret;
again: ld.acquire.gpu.global.u32 r1, [buffer+8]; setp.eq.u32 p1, r1, 0; @p1 bra again;
ld.global.u32 r2, [buffer+4]; st.global.u32 [buffer], r2;)",
                  1};
  snippet.blocks = 2;
  return snippet;
}

TEST(GlobalMemory, PassesBetweenBlocksOnlyThroughARelease) {
  EXPECT_TRUE(gives(hand_over(), [](unsigned) { return 7; }));
  EXPECT_TRUE(
      faults(with(hand_over(), "st.release", "st.relaxed"), kGlobalRace, {"offset 4", "line 11"}));
}

TEST(GlobalMemory, RacesWithinABlockToo) {
  const Snippet swap{
      "xor.b64 d0, mine, 128; st.global.u32 [d0], tid; bar.sync 0;\n"
      "ld.global.u32 r0, [mine]; xor.b32 r0, r0, 32; st.global.u32 [mine], r0;",
      64};
  EXPECT_TRUE(gives(swap, [](unsigned i) { return i; }));
  EXPECT_TRUE(faults(with(swap, "bar.sync 0;", ""), kGlobalRace, {}));
}

}  // namespace
}  // namespace twofour::emulator
