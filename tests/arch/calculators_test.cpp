// The tables, Little's law, MIG placement and the roofline.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <vector>

#include "arch/cards.hpp"
#include "arch/latency.hpp"
#include "arch/mig.hpp"
#include "arch/roofline.hpp"

namespace twofour::arch {
namespace {

// Lanes, SMs, clocks and peaks were read in different places, so a slip in one shows here.
TEST(Cards, PeaksFollowFromLanesAndClock) {
  for (const Card& card : cards()) {
    const Architecture& sm = architecture(card.capability);
    // AMD's peak is that of its packed instructions, which do two numbers in each lane.
    const double lanes = sm.pipelines.fp32_lanes * (sm.is_amd() ? 2 : 1) * card.sms.value;
    const double peak = card.dense_peak(Type::kF32).value;
    EXPECT_NEAR(2 * lanes * card.clock_mhz.value / 1e6, peak, 0.01 * peak) << card.name;
    EXPECT_EQ(card.sparse_peak(Type::kF16).value > 0, card.capability >= 80) << card.name;
  }
}

TEST(Latency, MatchesTheProgrammingGuidesExamples) {
  EXPECT_EQ(hide_arithmetic(architecture(70), {4, 1, 64}).warps_needed, 16);
  EXPECT_EQ(hide_arithmetic(architecture(35), {11, 2, 64}).warps_needed, 44);
}

TEST(Latency, NeitherWarpsNorIlpCanReplaceTheOtherEntirely) {
  EXPECT_EQ(hide_arithmetic(architecture(80), {4, 100, 64}).warps_needed, 4);
  EXPECT_EQ(hide_arithmetic(architecture(35), {1, 1, 64}).ilp_needed, 2);
}

TEST(Latency, KeepsBandwidthTimesLatencyInFlight) {
  // 10 bytes a cycle for each SM, over 512 cycles: 40 loads of 128 bytes.
  const MemoryHiding need = hide_memory({100e9, 1e9, 512, 10}, {4, 2, 8, 1024, 2});
  EXPECT_DOUBLE_EQ(need.bytes_in_flight, 5120);
  EXPECT_EQ(need.warps_needed, 20);
  EXPECT_EQ(need.loads_needed, 5);
  EXPECT_EQ(need.stages_needed, 4);
}

// ---- MIG

using Counts = std::array<int, 7>;  // instances of each profile
using Tiling = std::vector<MigRequest>;

// Every way to lay instances on the card, found left to right without the code under test.
void list_tilings(const MigLayout& layout, int slice, Tiling& partial, std::vector<Tiling>& all) {
  if (slice == kMemorySlices) return all.push_back(partial);
  list_tilings(layout, slice + 1, partial, all);
  for (const MigProfile& profile : layout.profiles) {
    const auto is_media = [](const MigRequest& other) { return other.profile->shape.media; };
    if (profile.shape.media && std::any_of(partial.begin(), partial.end(), is_media)) continue;
    if (!profile.shape.may_start_at(slice)) continue;
    partial.push_back({&profile, slice});
    list_tilings(layout, slice + profile.shape.memory_slices, partial, all);
    partial.pop_back();
  }
}

Counts counts_of(const MigLayout& layout, const Tiling& tiling) {
  Counts counts{};
  for (const MigRequest& request : tiling) ++counts.at(request.profile - layout.profiles.data());
  return counts;
}

class Mig : public testing::TestWithParam<const char*> {
 protected:
  Mig() {
    Tiling partial;
    std::vector<Tiling> all;
    list_tilings(layout, 0, partial, all);
    for (const Tiling& tiling : all) tilings[counts_of(layout, tiling)].push_back(tiling);
  }

  // Whether some tiling has exactly these instances, the pinned ones in their places.
  bool possible(const Tiling& requests) const {
    const auto found = tilings.find(counts_of(layout, requests));
    if (found == tilings.end()) return false;
    return std::any_of(found->second.begin(), found->second.end(), [&](Tiling left) {
      for (const MigRequest& request : requests) {
        const auto same = [&](const MigRequest& other) {
          return other.profile == request.profile && other.start == request.start;
        };
        if (request.start && std::erase_if(left, same) == 0) return false;
      }
      return true;
    });
  }

  bool placed_rightly(Tiling requests) const {
    const MigPlacement placement = place(requests);
    if (!possible(requests)) return placement.starts.empty() && !placement.obstacle.empty();
    if (!placement.obstacle.empty() || placement.starts.size() != requests.size()) return false;
    for (size_t i = 0; i < requests.size(); ++i) {
      if (requests[i].start.value_or(placement.starts[i]) != placement.starts[i]) return false;
      requests[i].start = placement.starts[i];
    }
    return possible(requests);
  }

  // Calls visit for every multiset of at most `most` of the choices.
  template <class Visit>
  static void each_multiset(std::span<const MigRequest> choices, size_t most, Tiling& chosen,
                            const Visit& visit) {
    visit(chosen);
    for (size_t i = 0; i < choices.size() && chosen.size() < most; ++i) {
      chosen.push_back(choices[i]);
      each_multiset(choices.subspan(i), most, chosen, visit);
      chosen.pop_back();
    }
  }

  const MigLayout& layout = *mig_layout(GetParam());
  std::map<Counts, std::vector<Tiling>> tilings;
};

TEST_P(Mig, PlacesExactlyWhatAnExhaustiveSearchCan) {
  Tiling loose;
  Tiling loose_and_pinned;
  for (const MigProfile& profile : layout.profiles) {
    loose.push_back({&profile});
    loose_and_pinned.push_back({&profile});
    for (int start = 0; start < kMemorySlices; ++start) {
      loose_and_pinned.push_back({&profile, start});
    }
  }
  int tried = 0;
  int wrong = 0;
  const auto visit = [&](const Tiling& requests) {
    ++tried;
    wrong += !placed_rightly(requests) || !placed_rightly({requests.rbegin(), requests.rend()});
  };
  Tiling chosen;
  each_multiset(loose, 8, chosen, visit);
  each_multiset(loose_and_pinned, 3, chosen, visit);
  EXPECT_EQ(tried, 6435 + 45760);  // C(7 + 8, 8) and C(63 + 3, 3)
  EXPECT_EQ(wrong, 0);
}

// So taking the smallest profile for each model never loses a placement that larger ones had.
TEST_P(Mig, ShrinkingInstancesKeepsThemPlaceable) {
  for (const auto& [counts, alike] : tilings) {
    Tiling requests = alike.front();
    for (MigRequest& request : requests) request.start.reset();
    for (MigRequest& request : requests) {
      const MigProfile* original = request.profile;
      for (const MigProfile& smaller : layout.profiles) {
        if (smaller.memory_mib > original->memory_mib) continue;
        request.profile = smallest_profile(layout, smaller.memory_bytes());
        ASSERT_TRUE(request.profile->memory_mib == smaller.memory_mib && possible(requests));
      }
      request.profile = original;
    }
  }
  EXPECT_TRUE(smallest_profile(layout, layout.profiles.back().memory_bytes() + 1) == nullptr);
}

INSTANTIATE_TEST_SUITE_P(Cards, Mig,
                         testing::Values("A100-SXM4-40GB", "A100-SXM4-80GB", "H100-SXM5-80GB",
                                         "H200-SXM-141GB"));

// ---- Roofline

Roofs round_roofs() {
  Roofs roofs{.bandwidth = 1e12, .link_bandwidth = 1e11, .dense = {}, .sparse = {}};
  roofs.dense[index_of(Type::kF16)] = 1e14;
  roofs.sparse[index_of(Type::kF16)] = 2e14;
  return roofs;
}

TEST(Roofline, SizesFollowTheFormat) {
  EXPECT_EQ(sparse_bytes(1, 800, Type::kF16), 900);
  EXPECT_EQ(sparse_bytes(1, 800, Type::kInt8), 500);
  EXPECT_EQ(sparse_bytes(1, 800, Type::kTf32), 1800);
  EXPECT_EQ(sparse_bytes(1, 800, Type::kInt4), 250);
  EXPECT_EQ(sparse_bytes(3, 9, Type::kF16), 3 * 18);  // padded to 16 columns
}

TEST(Roofline, MemoryBoundsASmallBatchAndArithmeticALargeOne) {
  const Layer layers[] = {{1000, 4000, Type::kF16}};
  const Bound small = bound(round_roofs(), layers, 1, 1);
  EXPECT_TRUE(small.layers[0].sparse.memory_bound);
  EXPECT_DOUBLE_EQ(small.speedup, (8e6 + 1e4) / (4.5e6 + 1e4));
  EXPECT_EQ(small.sparse.bytes, 4'510'000);

  const Bound large = bound(round_roofs(), layers, 10'000, 1);
  EXPECT_FALSE(large.layers[0].sparse.memory_bound);
  EXPECT_DOUBLE_EQ(large.dense.seconds, 8e-4);
  EXPECT_DOUBLE_EQ(large.speedup, 2);
}

TEST(Roofline, DenseLayersDiluteTheGainAndLookupsDoNot) {
  const Layer layers[] = {{4000, 4000, Type::kF16, Role::kSparse, 3},
                          {4000, 4000, Type::kF16, Role::kDense},
                          {50'000, 4000, Type::kF32, Role::kLookup}};
  EXPECT_DOUBLE_EQ(bound(round_roofs(), layers, 10'000, 1).speedup, 4 / 2.5);
}

TEST(Roofline, BothModelsPayForTheAllReduce) {
  const Layer layers[] = {{4000, 16'000, Type::kF16, Role::kSparse, 1, true}};
  const Bound found = bound(round_roofs(), layers, 10'000, 4);
  // 1.5 x 80 MB over the link take 1.2 ms, beside 3.2 ms or 1.6 ms of arithmetic.
  EXPECT_DOUBLE_EQ(found.speedup, (3.2 + 1.2) / (1.6 + 1.2));
  EXPECT_EQ(found.layers[0].dense.weight_bytes, 32'000'000);
}

TEST(Roofline, RefusesWhatItCannotCount) {
  const Layer refused[] = {{0, 8, Type::kF16},
                           {8, 8, Type::kFp8},
                           {8, 8, Type::kF16, Role::kLookup},
                           {100'000'000, 100'000'000, Type::kF16}};
  for (const Layer& layer : refused) {
    EXPECT_THROW(bound(round_roofs(), {&layer, 1}, 1, 1), std::invalid_argument);
  }
}

}  // namespace
}  // namespace twofour::arch
