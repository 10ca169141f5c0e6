// The one way in which the library runs work on several threads.
#pragma once

#include <algorithm>

#include "core/arithmetic.hpp"

namespace twofour::core {

using TaskBody = void (*)(const void* context, Index task, int worker) noexcept;
void share_tasks(Index tasks, int threads, TaskBody body, const void* context);

// Calls `body(task, worker)` once for each task below `tasks`. `body` must not throw.
//
// Each worker has a run of consecutive tasks, so what one task prefetches or leaves in the cache
// serves the next. It then helps with the others' runs, so a core that is busy elsewhere does not
// hold up the rest.
template <class Body>
void parallel_for(Index tasks, int threads, const Body& body) {
  if (threads <= 1 || tasks <= 1) {
    for (Index task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  share_tasks(
      tasks, static_cast<int>(std::min<Index>(threads, tasks)),
      [](const void* context, Index task, int worker) noexcept {
        (*static_cast<const Body*>(context))(task, worker);
      },
      &body);
}

// As many of `limit` threads as get `grain` units of work each, and at least one.
inline int threads_for(double work, double grain, int limit) {
  return static_cast<int>(std::clamp(work / grain, 1.0, static_cast<double>(limit)));
}

}  // namespace twofour::core
