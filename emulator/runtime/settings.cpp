#include "runtime/settings.hpp"

#include <sched.h>

#include <charconv>
#include <cstdlib>

#include "machine/launch.hpp"
#include "runtime/call.hpp"

namespace twofour::emulator {
namespace {

constexpr Word kKiB = 1024;
constexpr Word kMiB = 1024 * kKiB;
constexpr Word kGiB = 1024 * kMiB;

constexpr Device kDevices[] = {
    {75, "T4", 40, 1024, 16, 64 * kKiB, 4 * kMiB, 16 * kGiB, 256, 1'590'000, 5'001'000},
    {80, "A100", 108, 2048, 32, 164 * kKiB, 40 * kMiB, 40 * kGiB, 5120, 1'410'000, 1'215'000},
    {86, "RTX 3090", 82, 1536, 16, 100 * kKiB, 6 * kMiB, 24 * kGiB, 384, 1'695'000, 9'751'000},
    {87, "AGX Orin", 16, 1536, 16, 164 * kKiB, 4 * kMiB, 32 * kGiB, 256, 1'300'000, 3'200'000},
    {89, "RTX 4090", 128, 1536, 24, 100 * kKiB, 72 * kMiB, 24 * kGiB, 384, 2'520'000, 10'501'000},
    {90, "H100", 132, 2048, 32, 228 * kKiB, 50 * kMiB, 80 * kGiB, 5120, 1'980'000, 2'619'000},
    {100, "B200", 148, 2048, 32, 228 * kKiB, 126 * kMiB, 180 * kGiB, 7680, 1'965'000, 3'996'000},
};

std::string variable_name(std::string_view setting) { return text("TWOFOUR_EMULATOR_", setting); }

std::string read_text(std::string_view setting, std::string_view fallback = "") {
  const char* value = std::getenv(variable_name(setting).c_str());
  return std::string(value && *value != '\0' ? value : fallback);
}

[[noreturn]] void reject(std::string_view setting, std::string_view expected) {
  stop(text(variable_name(setting), " is '", read_text(setting), "'; expected ", expected));
}

Word read_number(std::string_view setting, Word fallback, Word most) {
  const std::string digits = read_text(setting, text(fallback));
  Word number = 0;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, number).ptr != end || number == 0 || number > most) {
    reject(setting, text("a whole number from 1 to ", most));
  }
  return number;
}

// One of two words, or nothing.
std::string read_choice(std::string_view setting, std::string_view words) {
  std::string choice = read_text(setting);
  if (choice.empty() || is_among(choice, words)) return choice;
  const std::string_view first = take_word(words);
  reject(setting, text(first, " or ", words));
}

Device read_device() {
  std::string known = "one of";
  for (const Device& device : kDevices) {
    if (read_text("DEVICE", "sm_80") == text("sm_", device.target)) return device;
    known += text(" sm_", device.target);
  }
  reject("DEVICE", known);
}

Word usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

Settings::Settings()
    : device(read_device()),
      budget(read_number("BUDGET", Launch::kDefaultBudget, ~Word{0})),
      host_threads(read_number("THREADS", usable_cores(), 1024)) {
  const Word whole = device.multiprocessors;
  device.multiprocessors = read_number("SMS", whole, 1024);
  device.bus_bits = device.bus_bits * device.multiprocessors / whole;  // a slice has its share
  device.memory_bytes = read_number("MEMORY", device.memory_bytes, 1024 * kGiB);
  reports_races = read_choice("RACES", "stop report") == "report";
  has_memory_pools = read_choice("POOLS", "on off") != "off";
  omitted = read_text("OMIT");
  const std::string format = read_choice("COUNTERS", "text json");
  if (!format.empty()) report = format == "text" ? Report::kText : Report::kJson;
  if (const std::string path = read_text("COUNTERS_FILE"); !path.empty()) {
    report_file = std::fopen(path.c_str(), "a");
    if (!report_file) reject("COUNTERS_FILE", "a file that can be written");
    if (format.empty()) report = Report::kJson;
  }
}

const Settings& settings() { return the<Settings>(); }

}  // namespace twofour::emulator
