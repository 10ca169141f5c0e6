#include "machine/counters.hpp"

#include <string_view>

#include "base/text.hpp"

namespace twofour::emulator {
namespace {

template <class Group>
struct Field {
  std::string_view name;
  std::uint64_t Group::* member;
};

using Instructions = Counters::Instructions;

constexpr Field<Instructions> kInstructionFields[] = {
    {"total", &Instructions::total},         {"integer", &Instructions::integer},
    {"floating", &Instructions::floating},   {"conversion", &Instructions::conversion},
    {"move", &Instructions::move},           {"control", &Instructions::control},
    {"barrier", &Instructions::barrier},     {"warp", &Instructions::warp},
    {"load", &Instructions::load},           {"store", &Instructions::store},
    {"atomic", &Instructions::atomic},       {"cp_async", &Instructions::cp_async},
    {"ldmatrix", &Instructions::ldmatrix},   {"mma", &Instructions::mma},
    {"mma_sp", &Instructions::mma_sp},       {"bulk_copy", &Instructions::bulk_copy},
    {"async_mma", &Instructions::async_mma},
};

constexpr Field<Counters::Global> kGlobalFields[] = {
    {"bytes_read", &Counters::Global::bytes_read},
    {"bytes_written", &Counters::Global::bytes_written},
    {"sectors_read", &Counters::Global::sectors_read},
    {"sectors_written", &Counters::Global::sectors_written},
};

constexpr Field<Counters::Shared> kSharedFields[] = {
    {"wavefronts", &Counters::Shared::wavefronts},
    {"bank_conflicts", &Counters::Shared::bank_conflicts},
};

// Calls `visit` with each group's name, its member of Counters and its fields.
template <class Visit>
void for_each_group(Visit visit) {
  visit("instructions", &Counters::instructions, kInstructionFields);
  visit("global", &Counters::global, kGlobalFields);
  visit("shared", &Counters::shared, kSharedFields);
}

// The punctuation that tells the two formats apart.
struct Style {
  std::string_view before_group, after_group_name, before_key, after_key, after_group;
};

std::string format_groups(const Counters& counters, const Style& style) {
  std::string result;
  const auto add_group = [&](std::string_view name, const std::string& entries) {
    result += text(style.before_group, name, style.after_group_name, entries, style.after_group);
  };
  const auto add_entry = [&](std::string& entries, const auto& key, std::uint64_t count) {
    entries += text(entries.empty() ? "" : ", ", style.before_key, key, style.after_key, count);
  };
  for_each_group([&](std::string_view name, auto group, const auto& fields) {
    std::string entries;
    for (const auto& field : fields) add_entry(entries, field.name, counters.*group.*field.member);
    add_group(name, entries);
  });
  std::string lines;
  for (const auto& [line, count] : counters.bank_conflicts_by_line) add_entry(lines, line, count);
  add_group("bank_conflicts_by_line", lines);
  return result;
}

}  // namespace

void accumulate(Counters& total, const Counters& part) {
  for_each_group([&](std::string_view, auto group, const auto& fields) {
    for (const auto& field : fields) total.*group.*field.member += part.*group.*field.member;
  });
  for (const auto& [line, count] : part.bank_conflicts_by_line) {
    total.bank_conflicts_by_line[line] += count;
  }
}

std::string to_text(const Counters& counters) {
  return text("kernel ", demangle(counters.kernel), ": ", counters.blocks, " blocks of ",
              counters.threads_per_block, " threads",
              format_groups(counters, {"\n  ", ": ", "", "=", ""}));
}

// A PTX name holds no character that JSON must escape.
std::string to_json(const Counters& counters) {
  return text("{\"kernel\": \"", counters.kernel, "\", \"blocks\": ", counters.blocks,
              ", \"threads_per_block\": ", counters.threads_per_block,
              format_groups(counters, {", \"", "\": {", "\"", "\": ", "}"}), "}");
}

}  // namespace twofour::emulator
