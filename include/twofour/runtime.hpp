// Settings and facts that belong to the process.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "twofour/export.h"

namespace twofour {

TWOFOUR_API std::string_view version() noexcept;

inline constexpr int kMaxThreads = 1024;

// 0 restores the default: TWOFOUR_NUM_THREADS if set, else whatever OpenMP would use, which
// without OMP_NUM_THREADS is held to the container's CPU quota.
TWOFOUR_API void set_num_threads(int threads);
TWOFOUR_API int get_num_threads();

// A host's own threads. `run` calls `member(job, i)` once for each i below `members`, which is at
// most `threads`, and returns when all have returned. The calls may share a thread, in any order.
struct ThreadPool {
  using Member = void (*)(void* job, std::size_t index);

  int threads = 1;
  void (*run)(void* context, std::size_t members, Member member, void* job) = nullptr;
  void* context = nullptr;
};

// From now on, calls from this thread run on `pool` and start no thread; its count replaces the
// process's. A pool without `run` ends that. Gives the pool that it replaces.
TWOFOUR_API ThreadPool set_thread_pool(const ThreadPool& pool);

// The same for a scope.
class UsingPool {
 public:
  explicit UsingPool(const ThreadPool& pool) : outer_(set_thread_pool(pool)) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): that pool has been accepted once
  ~UsingPool() { set_thread_pool(outer_); }
  UsingPool(const UsingPool&) = delete;
  UsingPool& operator=(const UsingPool&) = delete;

 private:
  ThreadPool outer_;
};

// The instruction sets that this build has and this CPU runs, best first. Ends with "portable".
TWOFOUR_API std::vector<std::string_view> available_isas();

}  // namespace twofour
