// Runs a model from `twofour export --format onnx` with ONNX Runtime's C++ API, and no Python.
//
//   c++ -std=c++20 onnx_encoder.cpp -I ORT/include -L ORT/lib -lonnxruntime
//   ./a.out "$(twofour plugin onnxruntime)" served/model.onnx 101 7592 102
//
// It prints the last output of the model for those token ids.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdio>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace {

void run(const char* operators, const char* model, const std::vector<std::int64_t>& ids) {
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(operators);
  Ort::Session session(environment, model, options);

  std::map<std::string, std::vector<std::int64_t>> data{
      {"input_ids", ids},
      {"attention_mask", std::vector<std::int64_t>(ids.size(), 1)},
      {"token_type_ids", std::vector<std::int64_t>(ids.size(), 0)}};
  const std::array<std::int64_t, 2> shape{1, std::ssize(ids)};
  const Ort::AllocatorWithDefaultOptions allocator;
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;
  for (std::size_t i = 0; i < session.GetInputCount(); ++i) {
    const auto found = data.find(session.GetInputNameAllocated(i, allocator).get());
    if (found == data.end()) throw std::runtime_error("the model does not read text");
    names.push_back(found->first.c_str());
    inputs.push_back(Ort::Value::CreateTensor(allocator.GetInfo(), found->second.data(), ids.size(),
                                              shape.data(), shape.size()));
  }

  const auto last = session.GetOutputNameAllocated(session.GetOutputCount() - 1, allocator);
  const char* const wanted = last.get();
  const auto outputs = session.Run({}, names.data(), inputs.data(), inputs.size(), &wanted, 1);
  for (const float value : std::span(outputs[0].GetTensorData<float>(),
                                     outputs[0].GetTensorTypeAndShapeInfo().GetElementCount()))
    std::printf("%.6f\n", value);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count < 4) throw std::runtime_error("give the operator library, the model, and token ids");
    std::vector<std::int64_t> ids;
    for (const char* id : std::span(arguments, count).subspan(3)) ids.push_back(std::stoll(id));
    run(arguments[1], arguments[2], ids);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
