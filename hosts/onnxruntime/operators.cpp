// The operators of the domain "twofour". docs/reference/format.md defines them.
#include <algorithm>
#include <array>
#include <memory>

#include "layer.hpp"

namespace twofour::ort {
namespace {

// Each node states it too, since the runtime would run a later opset on these kernels.
constexpr int kOpset = 1;

Index pieces_of(Index count, Index size) { return (count + size - 1) / size; }

class SparseLinear {
 public:
  static constexpr const char* kName = "SparseLinear";
  static constexpr std::size_t kInputs = kResidual + 1;
  static constexpr std::size_t kOutputs = 1;

  explicit SparseLinear(const Node& node) : layer_(node) {}

  void run(const Call& call, const Tensor& x) const {
    const MatrixView vectors = layer_.vectors_of(x);
    Shape shape = x.shape;
    shape.back() = layer_.outputs();
    const std::optional<Tensor> residual = call.input(kResidual);
    if (residual && residual->shape != shape) {
      throw std::invalid_argument("the residual is " + to_string(residual->shape) + ", expected " +
                                  to_string(shape));
    }
    layer_.multiply(vectors, residual ? static_cast<const float*>(residual->data) : nullptr,
                    call.output(0, shape));
  }

 private:
  Layer layer_;
};

// Three layers as one product. Keys and values leave as [batch, heads, length, head size], which
// the runtime's attention takes without a copy of its own.
class SparseQueryKeyValue {
 public:
  static constexpr const char* kName = "SparseQueryKeyValue";
  static constexpr std::size_t kInputs = kBias + 1;
  static constexpr std::size_t kOutputs = 3;

  explicit SparseQueryKeyValue(const Node& node)
      : layer_(node), heads_(node.number("heads").value_or(0)), width_(layer_.outputs() / 3) {
    if (heads_ < 1 || layer_.outputs() % 3 != 0 || width_ % heads_ != 0) {
      throw std::invalid_argument(std::to_string(layer_.outputs()) + " rows are not three times " +
                                  std::to_string(heads_) + " heads");
    }
  }

  void run(const Call& call, const Tensor& x) const {
    if (x.shape.size() != 3)
      throw std::invalid_argument("the input is " + to_string(x.shape) + ", expected three axes");
    const MatrixView vectors = layer_.vectors_of(x);
    const Index length = x.shape[1];
    const Shape by_head{x.shape[0], heads_, length, width_ / heads_};
    const std::array outputs{call.output(0, {x.shape[0], length, width_}), call.output(1, by_head),
                             call.output(2, by_head)};

    // A piece at a time, so that it is dealt out from the cache.
    constexpr Index kMostVectors = 512;
    constexpr Index kDealtAtOnce = 32;
    thread_local std::vector<float> scratch;
    const Index step =
        pieces_of(vectors.rows, std::max<Index>(pieces_of(vectors.rows, kMostVectors), 1));
    scratch.resize(std::max<std::size_t>(scratch.size(), step * 3 * width_));
    float* const joined = scratch.data();
    for (Index first = 0; first < vectors.rows; first += step) {
      const Index count = std::min(step, vectors.rows - first);
      const float* const start = static_cast<const float*>(vectors.data) + first * vectors.cols;
      layer_.multiply(row_major(start, DType::f32, count, vectors.cols), nullptr, joined);
      call.for_each(pieces_of(count, kDealtAtOnce), [&](Index piece) {
        for (Index i = piece * kDealtAtOnce; i < std::min(count, (piece + 1) * kDealtAtOnce); ++i)
          deal_out(joined + i * 3 * width_, first + i, length, outputs);
      });
    }
  }

 private:
  void deal_out(const float* joined, Index vector, Index length,
                const std::array<float*, 3>& to) const {
    const Index size = width_ / heads_;
    std::copy_n(joined, width_, to[0] + vector * width_);
    for (int part = 1; part < 3; ++part) {
      float* const place = to[part] + vector / length * length * width_ + vector % length * size;
      for (Index head = 0; head < heads_; ++head)
        std::copy_n(joined + part * width_ + head * size, size, place + head * length * size);
    }
  }

  Layer layer_;
  Index heads_;
  Index width_;
};

// What the runtime keeps for a node. Any number of calls may use it at once.
template <class Work>
struct Kernel {
  Api api;
  std::string subject;
  Work work;
  SessionThreads threads = {};

  static Status* create(const Operator*, Table table, const KernelInfo* info, void** kernel) {
    const Api api(table);
    const Node node(api, info);
    const std::string subject =
        std::string("twofour: ") + Work::kName + " node '" + node.name() + "'";
    return api.guard(subject, [&] {
      if (node.number("version") != kOpset)
        throw std::invalid_argument(
            "its version is not 1, so it is damaged or needs a later twofour");
      // There are no threads to borrow yet, and it may start none.
      const UsingPool alone(
          {1, [](void*, std::size_t, ThreadPool::Member member, void* job) { member(job, 0); }});
      *kernel = new Kernel{api, subject, Work(node)};
    });
  }

  static Status* compute(void* kernel, KernelContext* context) {
    Kernel& self = *static_cast<Kernel*>(kernel);
    return self.api.guard(self.subject, [&] {
      const Call call(self.api, context);
      const SessionThreads::Loan loan(self.threads, call);
      const std::optional<Tensor> x = call.input(kX);
      if (!x) throw std::invalid_argument("it has no input");
      self.work.run(call, *x);
    });
  }
};

template <class Work>
constexpr Operator kOperator{
    .name = [](const Operator*) { return Work::kName; },
    .provider = [](const Operator*) { return "CPUExecutionProvider"; },
    .input_type =
        [](const Operator*, std::size_t input) {
          return input == kValues ? Element::any : input == kMetadata ? Element::u8 : Element::f32;
        },
    .inputs = [](const Operator*) { return Work::kInputs; },
    .output_type = [](const Operator*, std::size_t) { return Element::f32; },
    .outputs = [](const Operator*) { return Work::kOutputs; },
    .destroy = [](void* kernel) { delete static_cast<Kernel<Work>*>(kernel); },
    .input_presence =
        [](const Operator*, std::size_t input) {
          return input < kScales ? Presence::required : Presence::optional;
        },
    .output_presence = [](const Operator*, std::size_t) { return Presence::required; },
    .input_memory = [](const Operator*, std::size_t) { return 0; },
    .create = Kernel<Work>::create,
    .compute = Kernel<Work>::compute,
    .first_opset = [](const Operator*) { return kOpset; },
    .last_opset = [](const Operator*) { return kOpset; }};

}  // namespace

extern "C" [[gnu::visibility("default")]] Status* RegisterCustomOps(SessionOptions* options,
                                                                    const Entrance* entrance) {
  const Table table = entrance->table_of(kVersion);
  const Api api(table != nullptr ? table : entrance->table_of(1));
  return api.guard("twofour", [&] {
    if (table == nullptr)
      throw std::runtime_error(std::string("it needs ONNX Runtime 1.17 or later, not ") +
                               entrance->release());
    // Sessions use the domain for as long as they live, and nothing says when that ends.
    Domain* domain = nullptr;
    api.call<CreateCustomOpDomain>("twofour", &domain);
    api.call<CustomOpDomain_Add>(domain, &kOperator<SparseLinear>);
    api.call<CustomOpDomain_Add>(domain, &kOperator<SparseQueryKeyValue>);
    api.call<AddCustomOpDomain>(options, domain);
  });
}

}  // namespace twofour::ort
