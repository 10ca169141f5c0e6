// Teams come from OpenMP, because a pool of our own would fight the spinning workers of PyTorch
// and BLAS for the cores. libgomp's pool does not survive fork, so a forked child, like a build
// without OpenMP, starts plain threads for each call. A host may lend its own pool instead.
#include "core/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <fstream>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/checks.hpp"
#include "core/environment.hpp"
#include "core/limits.hpp"
#include "twofour/runtime.hpp"

#ifdef _OPENMP
// Declared here because omp.h belongs to one compiler, and other tools could not parse this file.
extern "C" int omp_get_max_threads();
extern "C" int omp_get_thread_num();
#endif

namespace twofour {
namespace {

std::atomic<int> chosen_threads = 0;
thread_local ThreadPool host_pool;

constexpr int kBadCount = -1;

int threads_from_environment() {
  const std::string text = core::from_environment("TWOFOUR_NUM_THREADS");
  if (text.empty()) return 0;
  int threads = 0;
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, threads).ptr == end;
  return is_number && threads >= 1 && threads <= kMaxThreads ? threads : kBadCount;
}

// Threads past a quota spend it spinning, and then all are stopped until the next period.
int within_quota(int threads) {
  static const Index quota = core::cpu_quota().value_or(kMaxThreads);
  return static_cast<int>(std::min<Index>(threads, quota));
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

int default_threads() {
  static const bool is_set = !core::from_environment("OMP_NUM_THREADS").empty();
  return is_set ? omp_get_max_threads() : within_quota(omp_get_max_threads());
}
#else
int default_threads() {
  return within_quota(static_cast<int>(std::thread::hardware_concurrency()));
}
#endif

int thread_count() {
  if (host_pool.run != nullptr) return host_pool.threads;
  if (const int threads = chosen_threads; threads != 0) return threads;
  static const int given = threads_from_environment();
  return given != 0 ? given : std::clamp(default_threads(), 1, kMaxThreads);
}

#ifdef _OPENMP
// libgomp ends the process if it is refused a thread, so a team grows only by those that the system
// has just granted. It also ends the threads that a smaller team leaves out, so members without
// work stay in the team, up to the process's count.
int team_for(int threads) {
  thread_local int size = 1;  // each calling thread has a pool of its own
  if (threads > size) {
    static std::mutex growing;
    const std::scoped_lock lock(growing);
    size += core::threads_granted(threads - size);
    // The team takes those places before another caller can count them.
    std::atomic<int> members = 0;
#pragma omp parallel num_threads(size)
    ++members;
  } else if (threads < size) {
    size = std::clamp(thread_count(), threads, size);
  }
  return size;
}
#endif

// Runs `member(id)` on up to `threads` threads, with distinct ids below `threads`.
template <class Member>
void run_team(int threads, Member member) {
  if (host_pool.run != nullptr) {
    const auto call = [](void* job, std::size_t id) {
      (*static_cast<Member*>(job))(static_cast<int>(id));
    };
    return host_pool.run(host_pool.context, std::min(threads, host_pool.threads), call, &member);
  }
#ifdef _OPENMP
  if (!is_forked) {
#pragma omp parallel num_threads(team_for(threads))
    if (const int id = omp_get_thread_num(); id < threads) member(id);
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

ThreadPool set_thread_pool(const ThreadPool& pool) {
  if (pool.run != nullptr && (pool.threads < 1 || pool.threads > kMaxThreads)) {
    core::fail(ErrorCode::invalid_argument, "set_thread_pool: got ", pool.threads,
               " threads, expected 1 to ", kMaxThreads);
  }
  return std::exchange(host_pool, pool);
}

int get_num_threads() {
  const int threads = thread_count();
  if (threads == kBadCount) {
    core::fail(ErrorCode::invalid_argument, "TWOFOUR_NUM_THREADS is '",
               core::from_environment("TWOFOUR_NUM_THREADS"), "', expected a number from 1 to ",
               kMaxThreads);
  }
  return threads;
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
