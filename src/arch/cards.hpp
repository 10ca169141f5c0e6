// What differs between cards of one architecture: size, clock, memory, links and peaks.
#pragma once

#include <span>
#include <string_view>

#include "arch/figure.hpp"
#include "arch/types.hpp"

namespace twofour::arch {

struct Card {
  std::string_view name;
  int capability;
  Source source;  // of every figure that names none
  Figure sms;
  Figure clock_mhz;   // boost
  Figure memory_gib;  // nominal
  Figure bandwidth_gbs;
  Figure l2_mib;
  Figure nvlink_gbs;       // both directions together
  Figure pcie_generation;  // sixteen lanes
  // 10^12 operations a second, an FMA being two; on tensor cores where the type has them, and
  // summed in 32 bits. The exception is f64, whose tensor cores have a figure of their own.
  PerType<Figure> dense_peaks;
  Figure f64_tensor_peak{};
  Figure sparse_gain{};  // over the dense peak, for the accelerated types
  Figure mig{0, kMigGuide};

  constexpr Figure sourced(Figure figure) const {
    return {figure.value, figure.source.empty() ? source : figure.source};
  }

  constexpr Figure dense_peak(Type type) const { return sourced(dense_peaks[index_of(type)]); }

  constexpr Figure sparse_peak(Type type) const {
    const Figure dense = dense_peak(type);
    if (!traits_of(type).accelerated) return {0, dense.source};
    return {dense.value * sparse_gain.value,
            sparse_gain.source.empty() ? dense.source : sparse_gain.source};
  }
};

// The first card of each capability stands for it, and the first of each model for that model.
std::span<const Card> cards();

}  // namespace twofour::arch
