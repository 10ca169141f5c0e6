#include "product.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "ggml-cpu-impl.h"
#include "host.hpp"

namespace twofour::ggml {
namespace {

// ggml enters an operation with all of its threads. The first calls the library, and hands the
// others jobs through the work buffer. They wait only at ggml's own barrier, so they spin, sleep
// and share a busy machine as they do in any other operation.
class Team {
 public:
  explicit Team(const ggml_compute_params& thread) : thread_(thread) {}

  ThreadPool as_pool() {
    return {std::min(thread_.nth, kMaxThreads),
            [](void* team, std::size_t members, ThreadPool::Member member, void* job) {
              static_cast<Team*>(team)->lead({members, member, job});
            },
            this};
  }

  // Calls `body(i)` for each i below `count`.
  template <class Body>
  void share(std::size_t count, const Body& body) {
    constexpr std::size_t kWorthAThread = 8;
    const std::size_t members = std::clamp<std::size_t>(count / kWorthAThread, 1, thread_.nth);
    auto part = [&](std::size_t member) {
      for (std::size_t i = count * member / members; i < count * (member + 1) / members; ++i)
        body(i);
    };
    if (members == 1) return part(0);
    lead({members, [](void* job, std::size_t i) { (*static_cast<decltype(part)*>(job))(i); },
          &part});
  }

  void dismiss() { lead({}); }

  void follow() {
    while (take_turn()) {
    }
  }

 private:
  struct Job {
    std::size_t members = 0;  // none: the operation is over
    ThreadPool::Member member = nullptr;
    void* state = nullptr;
  };
  static_assert(sizeof(Job) <= kWorkBytes);

  void lead(const Job& job) {
    std::memcpy(thread_.wdata, &job, sizeof job);
    take_turn();
  }

  bool take_turn() {
    host().barrier(thread_.threadpool);
    Job job;
    std::memcpy(&job, thread_.wdata, sizeof job);
    if (job.members == 0) return false;
    if (const std::size_t index = thread_.ith; index < job.members) job.member(job.state, index);
    host().barrier(thread_.threadpool);
    return true;
  }

  const ggml_compute_params& thread_;
};

// One input vector, and the place of its result.
struct Row {
  const float* input;
  float* output;
};

template <class Element>
Element* at(const ggml_tensor& tensor, std::int64_t i1, std::int64_t i2, std::int64_t i3 = 0) {
  return reinterpret_cast<Element*>(static_cast<std::byte*>(tensor.data) + i1 * tensor.nb[1] +
                                    i2 * tensor.nb[2] + i3 * tensor.nb[3]);
}

// The rows that each matrix multiplies. Those that none does get their zeros.
std::vector<std::vector<Row>> rows_by_expert(const ggml_tensor& op) {
  constexpr int kNoExpert = -1;
  const ggml_tensor& inputs = *op.src[1];
  std::vector<std::vector<Row>> rows(op.src[0]->ne[2]);
  for (std::int64_t i3 = 0; i3 < op.ne[3]; ++i3) {
    for (std::int64_t i2 = 0; i2 < op.ne[2]; ++i2) {
      for (std::int64_t i1 = 0; i1 < op.ne[1]; ++i1) {
        // Under experts, i2 is a token and i1 one of its choices, which may share an input.
        const int expert =
            op.op == GGML_OP_MUL_MAT_ID ? at<std::int32_t>(*op.src[2], i2, 0)[i1] : 0;
        const Row row{at<float>(inputs, i1 % inputs.ne[1], i2, i3), at<float>(op, i1, i2, i3)};
        if (expert == kNoExpert) {
          std::fill_n(row.output, op.ne[0], 0.0F);
        } else {
          rows.at(expert).push_back(row);
        }
      }
    }
  }
  return rows;
}

template <class Pointer>
bool lie_in_order(std::span<const Row> rows, Pointer Row::* part, std::int64_t length) {
  return std::ranges::adjacent_find(rows, [&](const Row& row, const Row& next) {
           return next.*part != row.*part + length;
         }) == rows.end();
}

// Kept between products, to spare the page faults.
template <class Element, int kUse>
Element* scratch(std::size_t count) {
  thread_local std::vector<Element> memory;
  if (memory.size() < count) memory.resize(count);
  return memory.data();
}

MatrixView gather(Team& team, std::span<const Row> rows, const ggml_tensor& weights) {
  const std::int64_t depth = weights.ne[0];
  // As ggml does, which lets the CPUs that have bf16 instructions use them.
  if (weights.type == GGML_TYPE_BF16) {
    auto* rounded = scratch<ggml_bf16_t, 0>(rows.size() * depth);
    team.share(rows.size(), [&](std::size_t i) {
      ggml_fp32_to_bf16_row(rows[i].input, rounded + i * depth, depth);
    });
    return row_major(rounded, DType::bf16, std::ssize(rows), depth);
  }
  if (lie_in_order(rows, &Row::input, depth))
    return row_major(rows[0].input, DType::f32, std::ssize(rows), depth);
  auto* copies = scratch<float, 0>(rows.size() * depth);
  team.share(rows.size(),
             [&](std::size_t i) { std::copy_n(rows[i].input, depth, copies + i * depth); });
  return row_major(copies, DType::f32, std::ssize(rows), depth);
}

void lead_product(Team& team, const Weight& weight, const ggml_tensor& op) {
  const UsingPool pool(team.as_pool());
  const std::int64_t length = op.ne[0];
  const auto all_rows = rows_by_expert(op);
  for (std::int64_t expert = 0; expert < std::ssize(all_rows); ++expert) {
    const std::span<const Row> rows = all_rows[expert];
    if (rows.empty()) continue;
    const bool is_direct = lie_in_order(rows, &Row::output, length);
    float* results = is_direct ? rows[0].output : scratch<float, 1>(rows.size() * length);
    weight.multiply(expert, gather(team, rows, *op.src[0]),
                    row_major(results, DType::f32, std::ssize(rows), length));
    if (is_direct) continue;
    team.share(rows.size(),
               [&](std::size_t i) { std::copy_n(results + i * length, length, rows[i].output); });
  }
}

}  // namespace

bool is_plain_product(const ggml_tensor& op) {
  if (op.op != GGML_OP_MUL_MAT && op.op != GGML_OP_MUL_MAT_ID) return false;
  const ggml_tensor& weights = *op.src[0];
  const auto has_float_rows = [](const ggml_tensor& tensor) {
    return tensor.type == GGML_TYPE_F32 && tensor.nb[0] == sizeof(float);
  };
  return weights.view_src == nullptr && weights.ne[3] == 1 &&
         (weights.ne[2] > 1) == (op.op == GGML_OP_MUL_MAT_ID) && has_float_rows(*op.src[1]) &&
         has_float_rows(op);
}

void multiply(const ggml_compute_params& thread, const Weight& weight, const ggml_tensor& op) {
  Team team(thread);
  if (thread.ith != 0) return team.follow();
  or_abort([&] { lead_product(team, weight, op); });
  team.dismiss();
}

}  // namespace twofour::ggml
