// Clusters start in order and run on a few host threads. One that spins on global memory is parked
// so that others can run, up to as many as the device would hold at once.
#include "machine/launch.hpp"

#include <algorithm>
#include <cfenv>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "base/text.hpp"
#include "machine/cluster.hpp"

namespace twofour::emulator {
namespace {

class GridScheduler {
 public:
  explicit GridScheduler(const Launch& launch) : launch_(launch) {}

  void work() {
    std::unique_lock lock(mutex_);
    for (bool last_finished = false;;) {
      Job job;
      if (choose(job, last_finished)) {
        last_finished = execute(job, lock);
        changed_.notify_all();
      } else if (running_ == 0) {
        return;
      } else {
        changed_.wait(lock);
      }
    }
  }

  Counters result() {
    if (fault_) std::rethrow_exception(fault_);
    if (!parked_.empty()) {
      std::ranges::min_element(parked_, {}, &Job::number)->cluster->fail_spinning();
    }
    return counters_;
  }

 private:
  struct Job {
    Word number = 0;
    std::unique_ptr<Cluster> cluster;
    Word version = 0;  // of global memory when it last ran
    bool last_chance = false;
  };

  // A cluster that has finished may be what a parked one waits for. A cluster that has been parked
  // more likely waits for one that has not started.
  bool choose(Job& job, bool last_finished) {
    if (fault_) return false;
    const auto unpark = [&](auto wanted, bool last_chance) {
      const auto found = std::ranges::find_if(parked_, wanted);
      if (found == parked_.end()) return false;
      job = std::move(*found);
      job.last_chance = last_chance;
      parked_.erase(found);
      return true;
    };
    const bool can_start =
        started_ < launch_.clusters().volume() &&
        running_ + parked_.size() <
            std::max<Word>(launch_.resident_blocks / launch_.cluster.volume(), 1);
    const auto may_wake = [&](const Job& parked) { return parked.version != version_; };
    if ((last_finished || !can_start) && unpark(may_wake, false)) return true;
    if (can_start) {
      job.number = started_++;
      return true;
    }
    const auto untried = [](const Job& parked) { return !parked.last_chance; };
    return running_ == 0 && unpark(untried, true);
  }

  // True if the cluster has finished.
  bool execute(Job& job, std::unique_lock<std::mutex>& lock) {
    job.version = version_;
    ++running_;
    lock.unlock();
    Cluster::Outcome outcome = Cluster::Outcome::kStalled;
    std::exception_ptr fault;
    try {
      if (!job.cluster) job.cluster = std::make_unique<Cluster>(launch_, job.number, global_log_);
      outcome = job.last_chance ? job.cluster->run_last_chance() : job.cluster->run();
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    --running_;
    if (fault && (!fault_ || job.number < faulty_cluster_)) {
      fault_ = fault;
      faulty_cluster_ = job.number;
    }
    if (outcome != Cluster::Outcome::kStalled) ++version_;
    if (outcome == Cluster::Outcome::kFinished) {
      for (Block& block : job.cluster->blocks()) accumulate(counters_, block.counters());
      return true;
    }
    parked_.push_back(std::move(job));
    return false;
  }

  const Launch& launch_;
  GlobalLog global_log_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> parked_;
  Word started_ = 0;
  Word running_ = 0;
  Word version_ = 0;
  Counters counters_;
  std::exception_ptr fault_;
  Word faulty_cluster_ = 0;
};

// The caller may flush subnormals or round otherwise; the kernel's arithmetic must not.
void work_in_default_environment(GridScheduler& scheduler) {
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  scheduler.work();
  std::fesetenv(&callers);
}

}  // namespace

std::string to_string(const Dim3& point) {
  return text("(", point.x, ",", point.y, ",", point.z, ")");
}

Dim3 Launch::block_index(Word cluster_number, Word rank) const {
  const Dim3 outer = clusters().point(cluster_number);
  const Dim3 inner = cluster.point(rank);
  return {outer.x * cluster.x + inner.x, outer.y * cluster.y + inner.y,
          outer.z * cluster.z + inner.z};
}

std::string Launch::describe_thread(Word cluster_number, unsigned id) const {
  const unsigned threads = block_warps() * kWarpSize;
  return text("thread ", to_string(block.point(id % threads)), " of block ",
              to_string(block_index(cluster_number, id / threads)));
}

void Launch::set_arguments(void* const* arguments) {
  parameters.resize(kernel->parameter_bytes);
  for (const Region& parameter : kernel->parameters) {
    std::copy_n(static_cast<const std::byte*>(*arguments++), parameter.bytes,
                parameters.data() + parameter.offset);
  }
}

Counters run(const Launch& launch) {
  GridScheduler scheduler(launch);
  {
    std::vector<std::jthread> workers;
    while (workers.size() + 1 < std::min(launch.host_threads, launch.clusters().volume())) {
      workers.emplace_back([&] { work_in_default_environment(scheduler); });
    }
    work_in_default_environment(scheduler);
  }
  Counters counters = scheduler.result();
  counters.kernel = launch.kernel->function->name;
  counters.blocks = launch.grid.volume();
  counters.threads_per_block = launch.block.volume();
  return counters;
}

}  // namespace twofour::emulator
