// Times twofour beside cuBLAS and cuSPARSELt, and prints a table.
//
//   gpu_benchmark [TYPE]          the layers of Llama 3 8B and 70B
//   gpu_benchmark [TYPE] M N K    one case
//
// TYPE is f16, which is the default, i8 or e4m3. The candidates take turns, and a figure is the
// median of kRounds.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "layer.hpp"

namespace twofour::bench {
namespace {

constexpr int kRounds = 9;

// Query, key and value as one layer, the attention's output, gate and up as one, and down.
constexpr std::array<std::array<int, 2>, 8> kLlamaLayers{{{6144, 4096},
                                                          {4096, 4096},
                                                          {28672, 4096},
                                                          {4096, 14336},
                                                          {10240, 8192},
                                                          {8192, 8192},
                                                          {57344, 8192},
                                                          {8192, 28672}}};

// A peer that fails is left out aloud. A failure of ours ends the run.
std::vector<Timed> peer(const char* name, std::vector<Candidate> (*prepare)(const Case&),
                        const Layer& layer) {
  std::vector<Timed> all;
  try {
    for (Candidate& each : prepare(layer.problem())) all.emplace_back(std::move(each), layer);
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "%s is left out: %s\n", name, error.what());
    cudaGetLastError();
  }
  return all;
}

void compare(const Layer& layer) {
  const Case& problem = layer.problem();
  const Compressed ours(problem);
  std::array columns{std::vector{Timed(ours.planned(), layer)},
                     std::vector{Timed(ours.searched(), layer)}, peer("cuBLAS", cublas, layer),
                     peer("cuSPARSELt", cusparselt, layer)};
  for (int round = 0; round < (is_emulated() ? 1 : kRounds); ++round) {
    for (std::vector<Timed>& column : columns) std::ranges::for_each(column, &Timed::take_turn);
  }

  std::printf("| %dx%d | %d |", problem.m, problem.k, problem.n);
  std::array<double, 4> medians{NAN, NAN, NAN, NAN};
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!columns[i].empty()) {
      const Timed& best = *std::ranges::min_element(columns[i], {}, &Timed::median);
      medians[i] = best.median();
      std::printf(" %.1f (%.1f) %s", medians[i], best.quartile(3) - best.quartile(1),
                  best.plan().c_str());
    }
    std::printf(" |");
  }
  // Against cuBLAS our planner stands alone; against cuSPARSELt's search, ours does.
  for (const double ratio : {medians[2] / medians[0], medians[3] / medians[1]}) {
    std::isnan(ratio) ? std::printf(" |") : std::printf(" %.2f |", ratio);
  }
  std::puts("");
  std::fflush(stdout);
}

void run(std::span<const std::string> arguments) {
  DType dtype = DType::f16;
  for (const DType each : {DType::f16, DType::i8, DType::e4m3}) {
    if (arguments.empty() || arguments[0] != name_of(each)) continue;
    dtype = each;
    arguments = arguments.subspan(1);
  }
  const auto is_size = [](const std::string& text) {
    return !text.empty() && text.size() <= 6 && text[0] != '0' &&
           text.find_first_not_of("0123456789") == std::string::npos;
  };
  if (!arguments.empty() && !(arguments.size() == 3 && std::ranges::all_of(arguments, is_size))) {
    throw std::runtime_error(
        "give f16, i8 or e4m3, then M, N and K, each from 1 to 999999; or only some of these");
  }

  std::printf("%s, %d SMs. %s, in microseconds, with the spread between quartiles.\n\n",
              device().name, device().multiProcessorCount, std::string(name_of(dtype)).c_str());
  std::puts(
      "| M x K | N | twofour | searched | cuBLAS | cuSPARSELt | Over cuBLAS | Over cuSPARSELt |");
  std::puts("|---|---|---|---|---|---|---|---|");
  if (!arguments.empty())
    return compare(
        {dtype, std::stoi(arguments[0]), std::stoi(arguments[1]), std::stoi(arguments[2])});
  if (is_emulated()) return compare({dtype, 64, 40, 256});
  for (const auto [m, k] : kLlamaLayers) {
    for (const int n : {1, 16, 64, 256, 1024, 4096}) compare({dtype, m, n, k});
  }
}

}  // namespace
}  // namespace twofour::bench

int main(int count, char** arguments) {
  try {
    twofour::bench::run(std::vector<std::string>(arguments + 1, arguments + count));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_benchmark: %s\n", error.what());
    return 1;
  }
}
