#include "layer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "twofour/twofour.hpp"

namespace twofour::bench {
namespace {

// The rows of both operands repeat, since drawing billions of numbers would take longer than
// timing.
constexpr int kPeriod = 61;

// Normal, as a layer's weights and inputs roughly are: a GPU's power, and so its clock, depends on
// the data. The identity matrix rounds them to the type.
std::vector<std::byte> random_rows(DType dtype, int cols, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, dtype == DType::i8 ? 30 : 1);
  std::vector<float> values(kPeriod * cols);
  std::ranges::generate(values, [&] { return normal(random); });
  const float one = 1;
  const Index count = std::ssize(values);
  std::vector<std::byte> bytes(count * size_of(dtype));
  matmul(compress(row_major(&one, DType::f32, 1, 1)),
         row_major(values.data(), DType::f32, 1, count), row_major(bytes.data(), dtype, 1, count));
  return bytes;
}

Memory upload_repeated(const std::vector<std::byte>& period, Index rows) {
  const Index bytes = std::ssize(period) / kPeriod * rows;
  Memory memory = allocate(bytes);
  Index done = std::min(bytes, std::ssize(period));
  require(cudaMemcpy(memory.get(), period.data(), done, cudaMemcpyDefault), "cudaMemcpy");
  for (; done < bytes; done *= 2) {
    require(cudaMemcpy(memory.get() + done, memory.get(), std::min(done, bytes - done),
                       cudaMemcpyDefault),
            "cudaMemcpy");
  }
  require(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  return memory;
}

cudaStream_t own_stream() {
  static cudaStream_t stream = nullptr;
  if (stream == nullptr) require(cudaStreamCreate(&stream), "cudaStreamCreate");
  return stream;
}

}  // namespace

const cudaDeviceProp& device() {
  static const cudaDeviceProp properties = [] {
    int index = 0;
    cudaDeviceProp found{};
    require(cudaGetDevice(&index), "finding a GPU");
    require(cudaGetDeviceProperties(&found, index), "cudaGetDeviceProperties");
    return found;
  }();
  return properties;
}

bool is_emulated() { return std::string_view(device().name).starts_with("Emulated"); }

Layer::Layer(DType dtype, int m, int n, int k, bool stays_in_l2) : expected_(kPeriod * kPeriod) {
  std::vector<std::byte> weights = random_rows(dtype, k, 1);
  const std::vector<std::byte> inputs = random_rows(dtype, k, 2);
  const auto dense = row_major(weights.data(), dtype, kPeriod, k);
  prune(dense, dense);
  matmul(row_major(inputs.data(), dtype, kPeriod, k), transposed(compress(dense)),
         row_major(expected_.data(), DType::f32, kPeriod, kPeriod));
  for (const float value : expected_) typical_ += std::abs(value) / (kPeriod * kPeriod);

  const Index sparse_bytes = size_of(dtype) * m * k / 2;
  const auto copies =
      std::clamp<Index>(Index{4} * device().l2CacheSize / (sparse_bytes + 1), 2, 64);
  problem_ = {.dtype = dtype,
              .m = m,
              .n = n,
              .k = k,
              .weights = nullptr,
              .inputs = nullptr,
              .outputs = nullptr,
              .copies = stays_in_l2 || is_emulated() ? 1 : static_cast<int>(copies),
              .stream = own_stream()};
  problem_.weights = (weights_ = upload_repeated(weights, m)).get();
  problem_.inputs = (inputs_ = upload_repeated(inputs, problem_.padded_n())).get();
  problem_.outputs =
      (outputs_ = allocate(size_of(problem_.output_type()) * problem_.padded_n() * m)).get();
}

// One rounding to f16 is 2^-11 of the result. A peer may also add its splits in f16, each as large
// as a typical result, so that size is allowed for too.
void Layer::check(const Candidate& candidate) const {
  const DType type = problem_.output_type();
  const Index bytes = size_of(type) * problem_.m;
  require(cudaMemsetAsync(outputs_.get(), 0x7F, bytes * problem_.n, problem_.stream),
          "cudaMemsetAsync");
  candidate.run(0);
  require(cudaStreamSynchronize(problem_.stream), "the product");

  std::vector<std::byte> stored(bytes);
  std::vector<float> result(problem_.m);
  const float zero = 0;
  const std::vector<float> zeros(problem_.m);
  for (const int vector : checked_vectors()) {
    require(cudaMemcpy(stored.data(), outputs_.get() + vector * bytes, bytes, cudaMemcpyDefault),
            "cudaMemcpy");
    // As the bias of an empty product, any type is widened.
    matmul(compress(row_major(&zero, DType::f32, 1, 1)),
           row_major(zeros.data(), DType::f32, 1, problem_.m),
           row_major(result.data(), DType::f32, 1, problem_.m),
           {.bias = per_column(stored.data(), type, problem_.m)});
    for (int row = 0; row < problem_.m; ++row) {
      const double wanted = expected_[vector % kPeriod * kPeriod + row % kPeriod];
      if (!(std::abs(result[row] - wanted) <= 0x1p-8 * (std::abs(wanted) + typical_))) {
        throw std::runtime_error("output " + std::to_string(row) + " of vector " +
                                 std::to_string(vector) + " is wrong " + candidate.plan);
      }
    }
  }
}

Timed::Timed(Candidate candidate, const Layer& layer)
    : candidate_(std::move(candidate)), stream_(layer.problem().stream) {
  layer.check(candidate_);
  const Case& problem = layer.problem();
  const double work = 1.0 * problem.m * problem.k * std::max(problem.n, 256);
  calls_ =
      is_emulated() ? 1 : std::max(problem.copies, static_cast<int>(std::min(6e11 / work, 64.0)));

  cudaGraph_t graph = nullptr;
  require(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "starting a graph");
  try {
    for (int call = 0; call < calls_; ++call) candidate_.run(call % problem.copies);
  } catch (...) {
    cudaStreamEndCapture(stream_, &graph);  // the next candidate needs the stream
    throw;
  }
  require(cudaStreamEndCapture(stream_, &graph), "ending a graph");
  cudaGraphExec_t executable = nullptr;
  require(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
  cudaGraphDestroy(graph);
  graph_.reset(executable, cudaGraphExecDestroy);
}

// The first launch keeps the GPU busy while the host submits the one that is timed.
void Timed::take_turn() {
  std::array<cudaEvent_t, 2> events{};
  for (cudaEvent_t& event : events) {
    require(cudaEventCreate(&event), "cudaEventCreate");
    require(cudaGraphLaunch(graph_.get(), stream_), "cudaGraphLaunch");
    require(cudaEventRecord(event, stream_), "cudaEventRecord");
  }
  float milliseconds = 0;
  require(cudaEventSynchronize(events[1]), "cudaEventSynchronize");
  require(cudaEventElapsedTime(&milliseconds, events[0], events[1]), "cudaEventElapsedTime");
  std::ranges::for_each(events, cudaEventDestroy);
  const double time = 1e3 * milliseconds / calls_;
  microseconds_.insert(std::ranges::upper_bound(microseconds_, time), time);
}

}  // namespace twofour::bench
