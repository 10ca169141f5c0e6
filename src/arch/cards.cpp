#include "arch/cards.hpp"

#include "arch/architectures.hpp"

namespace twofour::arch {
namespace {

constexpr Source kSysrqmts = "sysrqmts.com/gpus (second-hand)";
constexpr Source kHmc = "hmc-tech.com/gpu (second-hand)";
constexpr Source kWaredb = "waredb.com/processor (second-hand)";
constexpr Source kLockwood = "glennklockwood.com/garden/processors (second-hand)";
constexpr Source kThunder = "thundercompute.com/blog/nvidia-a100-specs-full-guide (second-hand)";
constexpr Source kReview1650 = "informatyk-szczecin.com, GTX 1650 review (second-hand)";
constexpr Source kSheet3090 = "holynerdvana.blogspot.com, RTX 3090 specifications (second-hand)";
constexpr Source kSheetV100 = "scribd.com/document/537357712 (second-hand)";
constexpr Source kBaseten = "baseten.co/blog, NVIDIA A10 vs A10G (second-hand)";
constexpr Source kDatasheet = "NVIDIA, the card's datasheet (second-hand)";
constexpr Source kRtxPaper = "NVIDIA, RTX Blackwell whitepaper, table 3 (second-hand)";
constexpr Source kRocm = "AMD, ROCm documentation, MI300 series microarchitecture";

constexpr Figure kHasMig{1, kMigGuide};

constexpr PerType<Figure> kA100Peaks{9.7, 19.5, 156, 312, 312, 0, 624, 1248};

// The tensor peaks hold at 1830 MHz, the clock under their load; f32 and f64 at 1980 MHz.
constexpr PerType<Figure> kHopperSxmPeaks{33.5, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9};

// clang-format off
constexpr Card kCards[] = {
  // name, capability, source,
  //   SMs, MHz, GiB, GB/s, L2 MiB, NVLink GB/s, PCIe generation,
  //   {f64, f32, tf32, f16, bf16, fp8, int8, int4, fp4}, f64 on tensor cores, sparse gain, MIG
  {"M2090", 20, kUnconfirmed,
     16, 1301, 6, 177, 0.75, 0, 2,
     {0.666, 1.332}},
  {"K40", 35, kSysrqmts,
     15, 876, 12, 288.4, 1.5, 0, 3,
     {1.682, 5.046}},
  {"M40", 52, kSysrqmts,
     24, 1112, 12, 288.4, 3, 0, 3,
     {0.2135, 6.832}},
  {"P100-SXM2", 60, kSysrqmts,
     56, 1480, 16, 732.2, 4, unconfirmed(160), 3,
     {5.304, 10.61, 0, 21.22}},
  {"V100-SXM2-16GB", 70, kSheetV100,
     80, 1530, 16, 900, 6, unconfirmed(300), unconfirmed(3),
     {7.8, 15.7, 0, 125}},
  {"T4", 75, kSysrqmts,
     40, 1590, 16, 320, 4, 0, 3,
     {0.2544, 8.141, 0, Figure{65.13, kHmc}, 0, 0, Figure{130.25, kHmc}, Figure{260.51, kHmc}}},
  {"GTX-1650", 75, kReview1650,
     14, 1665, 4, 128, unconfirmed(1), 0, unconfirmed(3),
     {unconfirmed(0.09324), 2.984, 0, unconfirmed(5.967), 0, 0, unconfirmed(11.93)}},
  {"A100-SXM4-40GB", 80, kLockwood,
     108, {1410, kThunder}, 40, 1555, {40, kThunder}, 600, 4,
     kA100Peaks, 19.5, 2, kHasMig},
  {"A100-SXM4-80GB", 80, kLockwood,
     108, {1410, kThunder}, 80, 2039, {40, kThunder}, 600, 4,
     kA100Peaks, 19.5, 2, kHasMig},
  {"A100-PCIe-40GB", 80, kLockwood,
     108, {1410, kThunder}, 40, {1555, kThunder}, {40, kThunder}, unconfirmed(600), 4,
     kA100Peaks, 19.5, 2, kHasMig},
  {"A100-PCIe-80GB", 80, kLockwood,
     108, {1410, kThunder}, 80, {1935, kThunder}, {40, kThunder}, unconfirmed(600), 4,
     kA100Peaks, 19.5, 2, kHasMig},
  {"RTX-3090", 86, kSheet3090,
     82, 1695, 24, 936, 6, unconfirmed(112.5), unconfirmed(4),
     {unconfirmed(0.556), 35.6, unconfirmed(35.6), Figure{71.2, kRtxPaper}, Figure{71.2, kRtxPaper},
      0, unconfirmed(284.7), unconfirmed(569.3)}, 0, 2},
  {"A10", 86, kUnconfirmed,
     72, 1695, 24, 600, 6, 0, 4,
     {0.488, 31.2, 62.5, 125, Figure{125, kDatasheet}, 0, 250, 500}, 0, 2},
  {"A10G", 86, kUnconfirmed,
     80, 1710, {24, kBaseten}, {600, kBaseten}, 6, 0, 4,
     {0.547, 35, 35, 70, 70, 0, 140, 280}, 0, 2},
  {"A40", 86, kHmc,
     84, 1740, 48, unconfirmed(696), unconfirmed(6), unconfirmed(112.5), unconfirmed(4),
     {0.59, 37.42, 74.83, 149.67, 149.67, 0, 299.34, 598.67}, 0, 2},
  {"RTX-4090", 89, kWaredb,
     128, 2520, 24, 1008, 72, 0, unconfirmed(4),
     {1.29, 82.58, 82.58, 165.15, 165.15, 330.3, 660.6, 1321.2}, 0, 2},
  {"L4", 89, kDatasheet,
     unconfirmed(58), 2040, 24, 300, unconfirmed(48), 0, 4,
     {unconfirmed(0.473), unconfirmed(30.3), 60, 121, 121, 242.5, 242.5, unconfirmed(485)}, 0, 2},
  {"L40S", 89, kHmc,
     142, 2520, 48, {864, kDatasheet}, unconfirmed(96), 0, {4, kDatasheet},
     {1.43, 91.61, 183.21, 366.43, 366.43, 732.86, 732.86, unconfirmed(732.86)}, 0, 2},
  {"H100-SXM5-80GB", 90, kLockwood,
     132, 1980, 80, 3350, {50, kSurvey}, 900, 5,
     kHopperSxmPeaks, 66.9, 2, kHasMig},
  {"H100-PCIe-80GB", 90, kUnconfirmed,
     {114, kHmc}, {1755, kHmc}, {80, kHmc}, 2000, 50, 600, 5,
     {25.6, Figure{51.22, kHmc}, 378, 756.5, Figure{756.5, kDatasheet}, 1513, 1513},
     51.2, 2, kHasMig},
  {"H200-SXM-141GB", 90, kLockwood,
     {132, kMigListing}, {1980, kHmc}, {141, kHmc}, {4800, kDatasheet}, unconfirmed(50), 900, 5,
     kHopperSxmPeaks, 66.9, 2, kHasMig},
  {"B200", 100, kDatasheet,
     unconfirmed(148), unconfirmed(1965), 180, 7700, unconfirmed(126), 1800, 5,
     {37, 75, 1100, 2250, 2250, 4500, 4500, 0, 9000}, 37, 2, kHasMig},
  {"RTX-5090", 120, kRtxPaper,
     170, 2407, 32, 1792, 96, 0, unconfirmed(5),
     {unconfirmed(1.637), 104.8, 104.8, 209.5, 209.5, 419, 838, 0, 1676}, 0, 2},
  {"MI300X", kCdna3, kRocm,
     304, unconfirmed(2100), unconfirmed(192), 5300, 32, 0, 5,
     {81.7, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9}, 163.4, unconfirmed(2)},
};
// clang-format on

}  // namespace

std::span<const Card> cards() { return kCards; }

}  // namespace twofour::arch
