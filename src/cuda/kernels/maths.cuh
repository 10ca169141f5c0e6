// What differs from type to type: how weights, their positions and inputs get from shared memory
// into the registers of one mma.sp. For each of the three, a math gives a lane's spot within a
// slab, and a load of the sixteen rows or eight vectors that start at `row`.
//
// Sizes in bytes hardly differ. A warp works on a slab, which is two steps of the instruction:
//
//   one input vector   | step 0: 64 bytes              | step 1: 64 bytes              |
//   a row's values     | 32 bytes      | 32 bytes      |      (fewer if quantized)
//   its positions      | 4 | 4 |                              (8 each for one-byte inputs)
#pragma once

#include "cuda/kernels/layouts.cuh"

namespace twofour::cuda {

inline constexpr int kSlabInputBytes = 128;
inline constexpr int kMmaRows = 16;
inline constexpr int kMmaCols = 8;

// Lane 4 g + t of a warp.
struct Lane {
  unsigned index = threadIdx.x % kWarp;
  unsigned g = index / 4;
  unsigned t = index % 4;
};

// Operands that the tensor core takes as they are.
template <DType kWeightType, DType kInputType>
struct Direct {
  using Mma = SparseMma<kWeightType, kInputType>;
  using Sum = typename Mma::Sum;
  static constexpr DType kWeights = kWeightType;
  static constexpr DType kInputs = kInputType;
  static constexpr bool kIsHalf = kInputs == DType::f16 || kInputs == DType::bf16;
  static constexpr int kInputBytes = kInputs == DType::tf32 ? 4 : kIsHalf ? 2 : 1;
  static constexpr int kValueBits = 8 * kInputBytes;
  static constexpr int kSteps = 2;
  static constexpr bool kHasGroupScales = false;

  // With fp8, the tensor cores of sm_89 and sm_90 keep 13 bits of a sum. So they start each step
  // from zero, and the threads add it to sums of their own.
  static constexpr bool kHasShortSums = kInputs == DType::e4m3 || kInputs == DType::e5m2;

  // The steps that one register of positions serves. The selector picks the lanes that each reads.
  static constexpr int kSelectors = kInputBytes > 1 ? 2 : 1;

  TWOFOUR_DEVICE static Spot value_spot(const Lane& lane) {
    return {lane.index % 16, lane.index / 16 * 16};
  }

  template <class Cursor>
  TWOFOUR_DEVICE static void load_values(Word (&to)[4], const Cursor& cursor, SharedAddress stage,
                                         int row, int step) {
    load(to, cursor.at(stage, row, 32 * step));
  }

  TWOFOUR_DEVICE static Spot input_spot(const Lane& lane) {
    return {lane.index % 8, lane.index / 8 * 16};
  }

  template <class Cursor>
  TWOFOUR_DEVICE static void load_inputs(Word (&to)[4], const Cursor& cursor, SharedAddress stage,
                                         int row, int step) {
    load(to, cursor.at(stage, row, 64 * step));
  }

  // The file's order of positions is the instruction's, so lanes only pick their part of it.
  TWOFOUR_DEVICE static Spot position_spot(const Lane& lane) {
    return kSelectors == 2 ? Spot{lane.g, 2 * lane.t}
                           : Spot{lane.g + lane.t % 2 * 8, lane.t / 2 * 4};
  }

  template <class Cursor>
  TWOFOUR_DEVICE static Word load_positions(const Cursor& cursor, SharedAddress stage, int row,
                                            int step) {
    const int byte = step / kSelectors * 8;
    if constexpr (kSelectors == 2) {
      return __byte_perm(load_shared<2>(cursor.at(stage, row, byte)),
                         load_shared<2>(cursor.at(stage, row + 8, byte)), 0x5410);
    } else {
      return load_shared<4>(cursor.at(stage, row, byte));
    }
  }

 private:
  TWOFOUR_DEVICE static void load(Word (&to)[4], SharedAddress row) {
    load_matrices(to, row);
    TWOFOUR_UNROLL
    for (Word& word : to) word = kInputs == DType::tf32 ? round_to_tf32(word) : word;
  }
};

// Weights of kBits, which Codec::unpack turns into 16-bit floats, exactly and two at a time.
template <class Codec, int kBits, DType kInputType>
struct Unpacked : Direct<kInputType, kInputType> {
  static constexpr int kValueBits = kBits;
  static constexpr int kGroupBytes = 2 * kBits / 8;

  TWOFOUR_DEVICE static Spot value_spot(const Lane& lane) { return {lane.g, lane.t * kGroupBytes}; }

  // Register r holds the two values of group t + 4 (r / 2) of row g + 8 (r % 2).
  template <class Cursor>
  TWOFOUR_DEVICE static void load_values(Word (&to)[4], const Cursor& cursor, SharedAddress stage,
                                         int row, int step) {
    TWOFOUR_UNROLL
    for (int r = 0; r < 4; ++r) {
      const int group = 8 * step + r / 2 * 4;
      to[r] = Codec::unpack(
          load_shared<kGroupBytes>(cursor.at(stage, row + r % 2 * 8, group * kGroupBytes)));
    }
  }
};

// Signed integer codes, under 16-bit inputs.
template <int kBits, DType kInputType>
struct Quantized : Unpacked<Quantized<kBits, kInputType>, kBits, kInputType> {
  static constexpr DType kWeights = kBits == 8 ? DType::i8 : DType::i4x2;
  static constexpr bool kHasGroupScales = kBits == 4;  // a row's one scale waits for the epilogue

  // Bits that are ORed into 1024 (f16) or 128 (bf16) add to it as integers. A code is its low bits
  // less its sign bit, and in that difference the two offsets cancel.
  TWOFOUR_DEVICE static Word unpack(Word two_codes) {
    constexpr Word kOffsets = kInputType == DType::f16 ? 0x64006400 : 0x43004300;
    constexpr Word kSigns = 0x00010001U << (kBits - 1);
    const Word halves = two_codes | two_codes << (16 - kBits);
    return subtract_pairs<kInputType>((halves & (kSigns - 0x00010001U)) | kOffsets,
                                      (halves & kSigns) | kOffsets);
  }
};

// fp8 on the f16 instruction, for GPUs whose mma.sp has no fp8. There ptxas would stand in for each
// with about a hundred instructions, most of them to shuffle operands into f16's order. Loading
// them in that order avoids it.
template <DType kWeightType, DType kInputType>
struct Widened : Unpacked<Widened<kWeightType, kInputType>, 8, DType::f16> {
  static constexpr DType kWeights = kWeightType;
  static constexpr DType kInputs = kInputType;
  static constexpr int kInputBytes = 1;
  static constexpr int kSteps = 4;

  TWOFOUR_DEVICE static Word unpack(Word two_bytes) {
    return widen_fp8_pair<kWeightType>(two_bytes);
  }

  TWOFOUR_DEVICE static Spot input_spot(const Lane& lane) { return {lane.g, 2 * lane.t}; }

  template <class Cursor>
  TWOFOUR_DEVICE static void load_inputs(Word (&to)[4], const Cursor& cursor, SharedAddress stage,
                                         int row, int step) {
    TWOFOUR_UNROLL
    for (int r = 0; r < 4; ++r)
      to[r] = widen_fp8_pair<kInputType>(load_shared<2>(cursor.at(stage, row, 32 * step + 8 * r)));
  }
};

}  // namespace twofour::cuda
