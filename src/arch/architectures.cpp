#include "arch/architectures.hpp"

#include <stdexcept>
#include <string>

namespace twofour::arch {
namespace {

constexpr Source kTraits = "NVIDIA, CCCL arch_traits.h";
constexpr Source kHeaders = "NVIDIA, CUDA 13.0 headers";
constexpr Source kSamples = "NVIDIA, helper_cuda.h in the CUDA samples, and cuda_occupancy.h";
constexpr Source kIsa = "NVIDIA, PTX ISA 9.1";
constexpr Source kOldGuide = "NVIDIA, CUDA Programming Guide, early editions (second-hand)";
constexpr Source kCalculator = "NVIDIA, CUDA Occupancy Calculator (second-hand)";
constexpr Source kVoltaPaper = "NVIDIA, Volta whitepaper (second-hand)";
constexpr Source kOlcf = "github.com/olcf/Concurrent_Kernels (second-hand)";
constexpr Source kLlvm = "LLVM 19, its occupancy for gfx942";
constexpr Source kMatrixCalculator = "AMD, Matrix Instruction Calculator";
constexpr Source kGuess = kUnconfirmed;  // short, for the columns

constexpr int k32K = 32 * 1024;
constexpr int k64K = 64 * 1024;
constexpr int k128K = 128 * 1024;

// Fermi's two schedulers each need two cycles to issue; Kepler's four each issue a pair.
// Their memory latencies are the middles of quoted ranges: 400 to 800, and 200 to 400.
// clang-format off
constexpr Architecture kArchitectures[] = {
  // capability, generation, chip,
  //   {warps, blocks, registers per SM, per block, per thread, shared KiB, barriers},
  //   {lanes, schedulers, issue slots}, arithmetic latency, memory latency, MIG
  { 20, "Fermi",     "GF100",   {48,  8, k32K,  k32K,  63,  48,  0, kCalculator},
      { 32, 2, 1, kGuess},    {22, kGuess},     {600, kOldGuide}, {0, kMigGuide}},
  { 30, "Kepler",    "GK104",   {64, 16, k64K,  k64K,  63,  48,  0, kOldGuide},
      {192, 4, 8, kOldGuide}, {11, kOldGuide},  {300, kOldGuide}, {0, kMigGuide}},
  { 32, "Kepler",    "GK20A",   {64, 16, k64K,  k32K, 255,  48,  0, kGuess},
      {192, 4, 8, kGuess},    {11, kOldGuide},  {300, kGuess},    {0, kMigGuide}},
  { 35, "Kepler",    "GK110",   {64, 16, k64K,  k64K, 255,  48,  0, kOldGuide},
      {192, 4, 8, kOldGuide}, {11, kOldGuide},  {300, kOldGuide}, {0, kMigGuide}},
  { 37, "Kepler",    "GK210",   {64, 16, k128K, k64K, 255, 112,  0, kOldGuide},
      {192, 4, 8, kOldGuide}, {11, kOldGuide},  {300, kOldGuide}, {0, kMigGuide}},
  { 50, "Maxwell",   "GM107",   {64, 32, k64K,  k64K, 255,  64,  0, kTraits},
      {128, 4, 4, kGuide},    {6, kGuess},      {400, kGuess},    {0, kMigGuide}},
  { 52, "Maxwell",   "GM200",   {64, 32, k64K,  k64K, 255,  96,  0, kTraits},
      {128, 4, 4, kGuide},    {6, kGuess},      {400, kGuess},    {0, kMigGuide}},
  { 53, "Maxwell",   "GM20B",   {64, 32, k64K,  k32K, 255,  64,  0, kTraits},
      {128, 4, 4, kGuide},    {6, kGuess},      {400, kGuess},    {0, kMigGuide}},
  { 60, "Pascal",    "GP100",   {64, 32, k64K,  k64K, 255,  64,  0, kTraits},
      { 64, 2, 2, kGuide},    {6, kVoltaPaper}, {400, kGuess},    {0, kMigGuide}},
  { 61, "Pascal",    "GP102",   {64, 32, k64K,  k64K, 255,  96,  0, kTraits},
      {128, 4, 4, kGuide},    {6, kVoltaPaper}, {400, kGuess},    {0, kMigGuide}},
  { 62, "Pascal",    "GP10B",   {64, 32, k64K,  k32K, 255,  64,  0, kTraits},
      {128, 4, 4, kGuide},    {6, kVoltaPaper}, {400, kGuess},    {0, kMigGuide}},
  { 70, "Volta",     "GV100",   {64, 32, k64K,  k64K, 255,  96,  0, kTraits},
      { 64, 4, 4, kGuide},    {4, kGuide},      {400, kSurvey},   {0, kMigGuide}},
  { 72, "Volta",     "GV10B",   {64, 32, k64K,  k64K, 255,  96,  0, kGuess},
      { 64, 4, 4, kGuide},    {4, kGuide},      {400, kGuess},    {0, kMigGuide}},
  { 75, "Turing",    "TU102",   {32, 16, k64K,  k64K, 255,  64,  0, kGuide},
      { 64, 4, 4, kGuide},    {4, kGuide},      {350, kGuess},    {0, kMigGuide}},
  { 80, "Ampere",    "GA100",   {64, 32, k64K,  k64K, 255, 164,  0, kGuide},
      { 64, 4, 4, kGuide},    {4, kSurvey},     {400, kSurvey},   {1, kMigGuide}},
  { 86, "Ampere",    "GA102",   {48, 16, k64K,  k64K, 255, 100,  0, kGuide},
      {128, 4, 4, kGuide},    {4, kGuess},      {400, kGuess},    {0, kMigGuide}},
  { 87, "Ampere",    "GA10B",   {48, 16, k64K,  k64K, 255, 164,  0, kGuide},
      {128, 4, 4, kGuide},    {4, kGuess},      {400, kGuess},    {0, kMigGuide}},
  { 88, "Ampere",    "",        {48, 16, k64K,  k64K, 255, 100,  0, kTraits},
      {128, 4, 4, kGuess},    {4, kGuess},      {400, kGuess},    {0, kGuess}},
  { 89, "Ada",       "AD102",   {48, 24, k64K,  k64K, 255, 100,  0, kGuide},
      {128, 4, 4, kGuide},    {4, kGuess},      {400, kGuess},    {0, kMigGuide}},
  { 90, "Hopper",    "GH100",   {64, 32, k64K,  k64K, 255, 228, 64, kGuide},
      {128, 4, 4, kGuide},    {4, kSurvey},     {400, kSurvey},   {1, kMigGuide}},
  {100, "Blackwell", "GB100",   {64, 32, k64K,  k64K, 255, 228, 64, kGuide},
      {128, 4, 4, kGuide},    {4, kGuess},      {400, kGuess},    {1, kMigGuide}},
  {101, "Blackwell", "",        {48, 24, k64K,  k64K, 255, 228, 24, kGuess},
      {128, 4, 4, kSamples},  {4, kGuess},      {400, kGuess},    {1, kGuess}},
  {103, "Blackwell", "",        {64, 32, k64K,  k64K, 255, 228, 64, kGuide},
      {128, 4, 4, kSamples},  {4, kGuess},      {400, kGuess},    {1, kGuess}},
  {110, "Blackwell", "",        {48, 24, k64K,  k64K, 255, 228, 24, kGuide},
      {128, 4, 4, kSamples},  {4, kGuess},      {400, kGuess},    {1, kGuess}},
  {120, "Blackwell", "GB202",   {48, 24, k64K,  k64K, 255, 100, 24, kGuide},
      {128, 4, 4, kSamples},  {4, kGuess},      {400, kGuess},    {1, kMigGuide}},
  {121, "Blackwell", "",        {48, 24, k64K,  k64K, 255, 100, 24, kGuide},
      {128, 4, 4, kSamples},  {4, kGuess},      {400, kGuess},    {0, kGuess}},
};

// Each of four SIMDs holds 8 waves and 512 registers a lane, and issues once in four cycles.
constexpr Architecture kGfx942 =
  {kCdna3, "CDNA3",  "",        {32, 32, k128K, k128K, 512, 64,  0, kLlvm},
      { 64, 4, 1, kGuess},    {4, kGuess},      {700, kGuess},    {0, kGuess}};
// clang-format on

constexpr Feature kFeatures[] = {
    {"shuffle", 30, kHeaders}, {"dynamic_parallelism", 35, kHeaders},
    {"hyper_q", 35, kOlcf},    {"managed_memory", 30, kOldGuide},
    {"cp_async", 80, kGuide},  {"l2_residency", 80, kGuide},
};

constexpr int kOnwards = kCdna3 - 1;  // every later GPU of NVIDIA's

// TF32 is sparse as 1:2 and the 4-bit types as 4:8 in pairs; all others as 2:4.
constexpr SparseInstruction kSparseInstructions[] = {
    {"mma.sp", "tf32", "m16n8k8 m16n8k16", 80, kOnwards, kIsa},
    {"mma.sp", "f16, bf16", "m16n8k16 m16n8k32", 80, kOnwards, kIsa},
    {"mma.sp", "int8", "m16n8k32 m16n8k64", 80, kOnwards, kIsa},
    {"mma.sp", "int4", "m16n8k64 m16n8k128", 80, kOnwards, kIsa},
    {"mma.sp", "fp8", "m16n8k64", 89, kOnwards, kIsa},
    {"mma.sp", "f8f6f4", "m16n8k64", 120, 121, kIsa},
    {"mma.sp", "fp4", "m16n8k128", 120, 121, kIsa},
    {"wgmma.sp", "tf32", "m64nNk16", 90, 90, kIsa},
    {"wgmma.sp", "f16, bf16", "m64nNk32", 90, 90, kIsa},
    {"wgmma.sp", "fp8, int8", "m64nNk64", 90, 90, kIsa},
    {"tcgen05.mma.sp", "tf32", "mMnNk16", 100, 110, kUnconfirmed},
    {"tcgen05.mma.sp", "f16, bf16", "mMnNk32", 100, 110, kUnconfirmed},
    {"tcgen05.mma.sp", "f8f6f4", "mMnNk64", 100, 110, kUnconfirmed},
    {"tcgen05.mma.sp", "fp4", "mMnNk128", 100, 110, kUnconfirmed},
    {"v_smfmac", "f16, bf16", "16x16x32 32x32x16", kCdna3, kCdna3, kMatrixCalculator},
    {"v_smfmac", "fp8, int8", "16x16x64 32x32x32", kCdna3, kCdna3, kMatrixCalculator},
};

}  // namespace

std::span<const Architecture> architectures() { return kArchitectures; }

const Architecture& architecture(int capability) {
  if (capability == kCdna3) return kGfx942;
  for (const Architecture& row : kArchitectures) {
    if (row.capability == capability) return row;
  }
  throw std::invalid_argument("unknown architecture sm_" + std::to_string(capability));
}

std::span<const Feature> features() { return kFeatures; }
std::span<const SparseInstruction> sparse_instructions() { return kSparseInstructions; }

}  // namespace twofour::arch
