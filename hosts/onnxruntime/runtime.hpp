// The runtime's objects, with exceptions in place of its statuses.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "abi.hpp"
#include "twofour/twofour.hpp"

namespace twofour::ort {

using Index = std::int64_t;
using Shape = std::vector<Index>;

// A process may hold several copies of the runtime, so each object keeps the table of its own.
class Api {
 public:
  explicit Api(Table table) : table_(table) {}

  template <class Function, class... Arguments>
  void call(Arguments... arguments) const {
    if (const auto failure = attempt<Function>(arguments...)) throw std::runtime_error(*failure);
  }

  // Gives the message of a failure.
  template <class Function, class... Arguments>
  std::optional<std::string> attempt(Arguments... arguments) const {
    Status* const status = Function::in(table_)(arguments...);
    if (status == nullptr) return {};
    std::string message = GetErrorMessage::in(table_)(status);
    ReleaseStatus::in(table_)(status);
    return message;
  }

  // For a function that is first asked for the size of its text. Nothing, if it fails.
  template <class Function, class... Arguments>
  std::optional<std::string> text(Arguments... arguments) const {
    std::size_t size = 0;
    if (attempt<Function>(arguments..., nullptr, &size)) return {};
    std::string text(size, '\0');
    call<Function>(arguments..., text.data(), &size);
    text.pop_back();
    return text;
  }

  // Runs `work`, and gives what it throws as a status that starts with `subject`.
  template <class Work>
  Status* guard(std::string_view subject, const Work& work) const {
    try {
      work();
      return nullptr;
    } catch (const std::exception& error) {
      const std::string message = std::string(subject) + ": " + error.what();
      return CreateStatus::in(table_)(Failure::general, message.c_str());
    }
  }

  Table table() const { return table_; }

 private:
  Table table_;
};

struct Tensor {
  Tensor(const Api& api, const Value* value);

  void* data = nullptr;
  Element element = Element::any;
  Shape shape;
};

// A node of the graph, while its kernel is made.
class Node {
 public:
  Node(const Api& api, const KernelInfo* info) : api_(api), info_(info) {}

  std::string name() const;
  std::optional<Index> number(const char* attribute) const;
  std::optional<std::string> text(const char* attribute) const;
  // Nothing if the input is left out. Throws if it is no constant.
  std::optional<Tensor> constant(std::size_t input) const;

 private:
  Api api_;
  const KernelInfo* info_;
};

// One call of a kernel.
class Call {
 public:
  Call(const Api& api, KernelContext* context) : api_(api), context_(context) {}

  std::optional<Tensor> input(std::size_t index) const;
  float* output(std::size_t index, const Shape& shape) const;

  // Calls `body(task)` for each task below `tasks`, on the session's threads.
  template <class Body>
  void for_each(std::size_t tasks, Body body) const {
    const ThreadPool::Member call = [](void* job, std::size_t task) {
      (*static_cast<Body*>(job))(task);
    };
    api_.call<KernelContext_ParallelFor>(context_, call, tasks, std::size_t{0}, &body);
  }

 private:
  Api api_;
  KernelContext* context_;
};

// The session's threads as a pool. The runtime does not say how many it has, so this counts those
// that turn up, and plans for twice as many.
class SessionThreads {
 public:
  // For the time of one call.
  class Loan {
   public:
    Loan(SessionThreads& threads, const Call& call);

   private:
    static void run(void* loan, std::size_t members, ThreadPool::Member member, void* job);

    SessionThreads& threads_;
    const Call& call_;
    UsingPool pool_;
  };

 private:
  std::atomic<int> most_seen_ = 0;  // at work on one job
};

}  // namespace twofour::ort
