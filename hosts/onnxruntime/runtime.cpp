#include "runtime.hpp"

#include <algorithm>
#include <memory>
#include <thread>

namespace twofour::ort {

Tensor::Tensor(const Api& api, const Value* value) {
  TypeAndShape* facts = nullptr;
  api.call<GetTensorTypeAndShape>(value, &facts);
  const std::unique_ptr<TypeAndShape, void (*)(TypeAndShape*)> owner(
      facts, ReleaseTensorTypeAndShapeInfo::in(api.table()));
  std::size_t axes = 0;
  api.call<GetDimensionsCount>(facts, &axes);
  shape.resize(axes);
  api.call<GetDimensions>(facts, shape.data(), axes);
  api.call<GetTensorElementType>(facts, &element);
  api.call<GetTensorMutableData>(value, &data);
}

std::string Node::name() const { return api_.text<KernelInfo_GetNodeName>(info_).value_or(""); }

std::optional<Index> Node::number(const char* attribute) const {
  Index number = 0;
  if (api_.attempt<KernelInfoGetAttribute_int64>(info_, attribute, &number)) return {};
  return number;
}

std::optional<std::string> Node::text(const char* attribute) const {
  return api_.text<KernelInfoGetAttribute_string>(info_, attribute);
}

std::optional<Tensor> Node::constant(std::size_t input) const {
  std::size_t inputs = 0;
  api_.call<KernelInfo_GetInputCount>(info_, &inputs);
  const std::string name =
      input < inputs ? api_.text<KernelInfo_GetInputName>(info_, input).value_or("") : "";
  if (name.empty()) return {};
  int is_constant = 0;
  const Value* value = nullptr;
  api_.call<KernelInfoGetConstantInput_tensor>(info_, input, &is_constant, &value);
  if (is_constant == 0) throw std::invalid_argument("the input '" + name + "' is not a constant");
  return Tensor(api_, value);
}

std::optional<Tensor> Call::input(std::size_t index) const {
  const Value* value = nullptr;
  api_.call<KernelContext_GetInput>(context_, index, &value);
  if (value == nullptr) return {};
  return Tensor(api_, value);
}

float* Call::output(std::size_t index, const Shape& shape) const {
  Value* value = nullptr;
  void* data = nullptr;
  api_.call<KernelContext_GetOutput>(context_, index, shape.data(), shape.size(), &value);
  api_.call<GetTensorMutableData>(value, &data);
  return static_cast<float*>(data);
}

namespace {

int threads_to_plan_for(int most_seen) {
  static const int processors =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, kMaxThreads);
  return most_seen == 0 ? processors : std::min(2 * most_seen, processors);
}

}  // namespace

SessionThreads::Loan::Loan(SessionThreads& threads, const Call& call)
    : threads_(threads), call_(call), pool_({threads_to_plan_for(threads.most_seen_), run, this}) {}

void SessionThreads::Loan::run(void* loan, std::size_t members, ThreadPool::Member member,
                               void* job) {
  const auto& self = *static_cast<const Loan*>(loan);
  std::vector<std::thread::id> threads(members);
  self.call_.for_each(members, [&](std::size_t index) {
    threads[index] = std::this_thread::get_id();
    member(job, index);
  });
  std::ranges::sort(threads);
  const auto seen = static_cast<int>(members - std::ranges::unique(threads).size());
  // Of two calls at once the smaller count may stay, until the next.
  if (std::atomic<int>& most = self.threads_.most_seen_; seen > most) most = seen;
}

}  // namespace twofour::ort
