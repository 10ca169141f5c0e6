#include "gpu/search.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>
#include <set>

#include "core/checks.hpp"
#include "core/views.hpp"
#include "gpu/steps.hpp"
#include "gpu/trust.hpp"

namespace twofour::gpu {
namespace {

using core::join;
using core::Problem;

// After it, each line is  KEY <tab> kernel <tab> splits.
constexpr std::string_view kHeader = "twofour searches 1";

using Choices = std::map<std::string, Choice>;

std::mutex choices_mutex;
Choices all_choices;

template <class Body>
auto with_choices(const Body& body) {
  const std::scoped_lock lock(choices_mutex);
  return body(all_choices);
}

std::string key_of(const Problem& problem, const Device& device) {
  const Types types = types_of(problem);
  return join(device.name, ", ", device.processors, " SMs: ", problem.batches, " x ",
              name_of(types.weights), " ", core::shape_text(problem.m, problem.k),
              problem.weights.is_transposed ? " across K" : "", " x ", name_of(types.inputs), " ",
              core::shape_text(problem.k, problem.n));
}

// The planner's own splits and the powers of two, while they fill no more than two waves.
std::vector<Schedule> candidates(const Problem& problem, const Device& device) {
  std::vector<Schedule> schedules;
  for (const Kernel* kernel : kernels_for(problem, device)) {
    if (kernel->is_narrow() && problem.n > 4 * kernel->cols) continue;
    if (!is_trusted(*kernel, device)) continue;
    std::set<int> tried;
    for (int splits = 0; splits <= kMaxSplits; splits = std::max(2 * splits, 1)) {
      const Schedule schedule =
          choose_schedule(problem, device, {std::string(kernel->name), splits});
      if (splits > 1 && schedule.tiles > 2 * device.processors * schedule.resident_blocks) break;
      if (tried.insert(schedule.splits).second) schedules.push_back(schedule);
    }
  }
  if (schedules.empty()) schedules.push_back(choose_schedule(problem, device, {}));
  return schedules;
}

void read_line(std::string_view line, int number, Choices& choices) {
  const std::size_t first = line.find('\t');
  const std::size_t last = line.rfind('\t');
  int splits = 0;
  const char* end = line.data() + line.size();
  if (first == last || std::from_chars(line.data() + last + 1, end, splits).ptr != end ||
      splits < 1 || splits > kMaxSplits) {
    core::fail(ErrorCode::invalid_data, "load_searches: line ", number,
               " is not a product, a kernel and 1 to ", kMaxSplits, " splits, with tabs between");
  }
  choices[std::string(line.substr(0, first))] = {
      std::string(line.substr(first + 1, last - first - 1)), splits};
}

}  // namespace

void search_and_remember(const Problem& given, const Device& device, Stream stream,
                         const std::optional<Window>& window) {
  Problem problem = given;
  const Index elements = problem.m * problem.n;
  const StreamBuffer out(device, problem.batches * elements * size_of(problem.out.dtype), stream);
  const auto order = core::is_column_major(problem.out) ? col_major<void> : row_major<void>;
  problem.out = order(out.data(), problem.out.dtype, problem.m, problem.n, 0).batched(elements);

  // In a model the other layers push these weights out of L2, so the search does too.
  const StreamBuffer others(device, device.l2_bytes, stream);
  const auto median_time = [&](const Schedule& schedule) {
    const StreamBuffer workspace(device, Steps(problem, schedule, nullptr).workspace_bytes(),
                                 stream);
    const Steps steps(problem, schedule, workspace.data());
    steps.load_kernels(device);
    std::array<float, 5> times{};
    for (float& time : times) {
      device.fill(others.data(), 0, device.l2_bytes, stream, "clear L2");
      time = device.milliseconds(stream, [&] { steps.run(device, stream, window); });
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  };

  const std::vector<Schedule> schedules = candidates(problem, device);
  std::vector<float> times(schedules.size());
  std::ranges::transform(schedules, times.begin(), median_time);
  const Schedule& best = schedules[std::ranges::min_element(times) - times.begin()];
  with_choices([&](Choices& choices) {
    choices[key_of(problem, device)] = {std::string(best.kernel->name), best.splits};
  });
}

Choice remembered_choice(const Problem& problem, const Device& device) {
  const Choice choice = with_choices([&](const Choices& choices) {
    const auto found = choices.empty() ? choices.end() : choices.find(key_of(problem, device));
    return found != choices.end() ? found->second : Choice{};
  });
  // A saved search may name a kernel that this version lacks.
  const auto is_chosen = [&](const Kernel* kernel) { return kernel->name == choice.kernel; };
  return !choice.kernel.empty() && std::ranges::any_of(kernels_for(problem, device), is_chosen)
             ? choice
             : Choice{};
}

std::string save_searches() {
  return with_choices([](const Choices& choices) {
    std::string text = join(kHeader, "\n");
    for (const auto& [key, choice] : choices)
      text += join(key, "\t", choice.kernel, "\t", choice.splits, "\n");
    return text;
  });
}

void load_searches(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const auto next_line = [&] {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    return line.substr(0, line.find_last_not_of(" \r") + 1);
  };
  if (next_line() != kHeader) {
    core::fail(ErrorCode::invalid_data, "load_searches: the text does not start with '", kHeader,
               "'");
  }
  Choices loaded;
  for (int number = 2; !text.empty(); ++number) {
    if (const std::string_view line = next_line(); !line.empty()) read_line(line, number, loaded);
  }
  with_choices([&](Choices& choices) {
    loaded.merge(choices);  // where both have a product, the loaded one stays
    choices = std::move(loaded);
  });
}

void forget_searches() {
  with_choices([](Choices& choices) { choices.clear(); });
}

}  // namespace twofour::gpu
