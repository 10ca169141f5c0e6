#include "cpu/tuning.hpp"

#include <unistd.h>

#include "core/checks.hpp"
#include "core/environment.hpp"

namespace twofour::cpu {
namespace {

constexpr Tuning kTunings[] = {{.name = "generic",  // by Zen 5
                                .broadcasts_take_a_permute = true,
                                .gains_from_shared_spans = true},
                               {.name = "intel",  // by Ice Lake
                                .gains_from_many_streams = true,
                                .is_short_of_loads = true},
                               {.name = "zen1", .has_slow_float_permutes = true}};

std::string_view native_name() {
#ifdef TWOFOUR_X86_KERNELS
  __builtin_cpu_init();
  if (__builtin_cpu_is("intel")) return "intel";
  if (__builtin_cpu_is("amdfam17h")) return "zen1";  // and Zen 2
#endif
  return "generic";
}

const Tuning& find_tuning() {
  static const std::string forced = core::from_environment("TWOFOUR_TUNING");
  const std::string_view name = forced.empty() ? native_name() : forced;
  std::string known;
  for (const Tuning& tuning : kTunings) {
    if (tuning.name == name) return tuning;
    known += core::join(" ", tuning.name);
  }
  core::fail(ErrorCode::invalid_argument, "TWOFOUR_TUNING is '", name,
             "', expected one of:", known);
}

Tuning with_caches(Tuning tuning) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (const Index bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) tuning.l1_bytes = bytes;
  if (const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) tuning.l2_bytes = bytes;
#endif
  return tuning;
}

}  // namespace

const Tuning& current_tuning() {
  static const Tuning tuning = with_caches(find_tuning());
  return tuning;
}

}  // namespace twofour::cpu
