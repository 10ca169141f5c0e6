// Teams come from OpenMP, because a pool of our own would fight the spinning workers of PyTorch
// and BLAS for the cores. libgomp's pool does not survive fork, so a forked child, like a build
// without OpenMP, starts plain threads for each call.
#include "core/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "core/buffer.hpp"
#include "core/checks.hpp"
#include "twofour/runtime.hpp"

#ifdef _OPENMP
// Declared here because omp.h belongs to one compiler, and other tools could not parse this file.
extern "C" int omp_get_max_threads();
extern "C" int omp_get_thread_num();
#endif

namespace twofour {
namespace {

std::atomic<int> chosen_threads = 0;

int threads_from_environment() {
  const char* variable = std::getenv("TWOFOUR_NUM_THREADS");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) return 0;
  int threads = 0;
  const char* end = variable + text.size();
  if (std::from_chars(variable, end, threads).ptr != end || threads < 1 || threads > kMaxThreads) {
    core::fail(ErrorCode::invalid_argument, "TWOFOUR_NUM_THREADS is '", text,
               "', expected a number from 1 to ", kMaxThreads);
  }
  return threads;
}

#ifdef _OPENMP
// A fork from before this library was loaded, which Linux records in the process's flags.
bool forked_before_loading() {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < 6; ++field) fields >> skipped;
  unsigned long flags = 0;
  fields >> flags;
  constexpr unsigned long kForkedWithoutExec = 0x40;
  return (flags & kForkedWithoutExec) != 0;
}

std::atomic<bool> is_forked = forked_before_loading();
[[maybe_unused]] const int kWatchForks = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

int default_threads() { return omp_get_max_threads(); }
#else
int default_threads() { return static_cast<int>(std::thread::hardware_concurrency()); }
#endif

// Runs `member(id)` on up to `threads` threads, with distinct ids below `threads`.
template <class Member>
void run_team(int threads, const Member& member) {
#ifdef _OPENMP
  if (!is_forked) {
#pragma omp parallel num_threads(threads)
    member(omp_get_thread_num());
    return;
  }
#endif
  std::vector<std::thread> team;
  try {
    for (int id = 1; id < threads; ++id) team.emplace_back(member, id);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a smaller team does it all
  }
  member(0);
  for (std::thread& thread : team) thread.join();
}

}  // namespace

void set_num_threads(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    core::fail(ErrorCode::invalid_argument, "set_num_threads: got ", threads, ", expected 1 to ",
               kMaxThreads, ", or 0 for the default");
  }
  chosen_threads = threads;
}

int get_num_threads() {
  if (const int threads = chosen_threads; threads != 0) return threads;
  static const int from_environment = threads_from_environment();
  return from_environment != 0 ? from_environment : std::clamp(default_threads(), 1, kMaxThreads);
}

void core::share_tasks(Index tasks, int threads, TaskBody body, const void* context) {
  struct alignas(kCacheLine) Run {
    std::atomic<Index> next;
    Index end;
  };
  std::vector<Run> runs(threads);
  Index start = 0;
  for (int worker = 0; worker < threads; ++worker) {
    runs[worker].next.store(start, std::memory_order_relaxed);
    runs[worker].end = start += tasks / threads + (worker < tasks % threads ? 1 : 0);
  }
  run_team(threads, [&](int worker) noexcept {
    for (int step = 0; step < threads; ++step) {
      auto& [next, end] = runs[(worker + step) % threads];
      // Only a look at a finished run, since a write would take its line from every other core.
      while (next.load(std::memory_order_relaxed) < end) {
        if (const Index task = next++; task < end) body(context, task, worker);
      }
    }
  });
}

}  // namespace twofour
