// The one line that a loaded model gets. It goes to standard error, since llama.cpp's programs hide
// their libraries' logs by default.
#pragma once

#include <cstdio>
#include <map>
#include <string>

namespace twofour::ggml {

class Report {
 public:
  void took(std::size_t dense_bytes, std::size_t bytes) {
    ++count_;
    ++taken_;
    dense_bytes_ += dense_bytes;
    bytes_ += bytes;
  }

  void left(const std::string& name, const std::string& reason) {
    ++count_;
    ++left_.try_emplace(reason, Left{name}).first->second.count;
  }

  std::size_t count() const { return count_; }

  void print() const {
    constexpr double kMiB = 1 << 20;
    std::string rest;
    for (const auto& [reason, left] : left_) {
      rest += (rest.empty() ? "; left " : ", ") + std::to_string(left.count) + " " + reason + " (" +
              left.first + (left.count > 1 ? ", ...)" : ")");
    }
    std::fprintf(stderr, "twofour: took %zu of %zu weight tensors, %.1f MiB in place of %.1f%s\n",
                 taken_, count_, static_cast<double>(bytes_) / kMiB,
                 static_cast<double>(dense_bytes_) / kMiB, rest.c_str());
  }

 private:
  struct Left {
    std::string first;
    std::size_t count = 0;
  };

  std::size_t count_ = 0;
  std::size_t taken_ = 0;
  std::size_t dense_bytes_ = 0;
  std::size_t bytes_ = 0;
  std::map<std::string, Left> left_;  // by reason
};

}  // namespace twofour::ggml
