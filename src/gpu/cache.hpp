#pragma once

#include <map>
#include <mutex>

namespace twofour::gpu {

// Answers that never change, for any thread.
template <class Key, class Value>
class Cache {
 public:
  template <class Ask>
  const Value& get(const Key& key, const Ask& ask) {
    const std::scoped_lock lock(mutex_);
    const auto found = answers_.find(key);
    return (found != answers_.end() ? found : answers_.emplace(key, ask()).first)->second;
  }

 private:
  std::mutex mutex_;
  std::map<Key, Value> answers_;
};

}  // namespace twofour::gpu
