#include "gpu/trust.hpp"

#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <random>

#include "core/elements.hpp"
#include "gpu/matmul.hpp"
#include "gpu/steps.hpp"

namespace twofour::gpu {
namespace {

// The weights' rows and the input vectors repeat with these periods, which divide no tile. So the
// plain kernel has only one period to compute.
constexpr Index kRowPeriod = 29;
constexpr Index kVectorPeriod = 7;

constexpr Quantization kNibbles{4, 32};

// Of either sign from 1/2 to 2, so that every sum is exact. Integers are any byte.
std::uint32_t small_element(DType dtype, std::uint32_t random) {
  if (dtype == DType::i8 || dtype == DType::u8 || core::is_nibble_pair(dtype)) return random % 256;
  return core::with_element("matmul", dtype, [&]<class Element>(Element) -> std::uint32_t {
    if constexpr (requires { Element::kBias; }) {
      const std::uint64_t exponent = Element::kBias - 1 + random % 3;
      const std::uint64_t sign = random / 3 % 2 * (Element::kMagnitudeMask + std::uint64_t{1});
      return sign | exponent << Element::kFractionBits;
    }
    return 0;
  });
}

// Ragged in each direction, and deep enough to go round the ring.
class Sample {
 public:
  Sample(const Kernel& kernel, const Device& device, Stream stream)
      : kernel_(kernel),
        device_(device),
        stream_(stream),
        m_(kernel.rows * (kernel.mapping ? kernel.mapping->cluster_tiles : 1) - 4),
        n_(kernel.cols - 1),
        k_(kernel.depth * (kernel.mapping ? 2 : kernel.stages) + 32) {
    const auto [weights, inputs] = kernel.types;
    const auto elements = [](DType dtype) {
      return [=](std::uint32_t random) { return small_element(dtype, random); };
    };
    const auto positions = [&](std::uint32_t random) {
      constexpr std::array<std::uint32_t, 6> kLegal{0x4, 0xE, 0x8, 0xC, 0x9, 0xD};
      const std::uint32_t choices = weights == DType::tf32 ? 2 : 6;
      return kLegal.at(random % choices) | kLegal.at(random / 6 % choices) << 4U;
    };
    if (core::is_nibble_pair(weights) && !core::is_nibble_pair(inputs)) {
      values_ = upload(weights, m_, k_ / 4, kRowPeriod, std::identity());
      scales_ = upload(DType::f32, m_, kNibbles.groups(k_), kRowPeriod, elements(DType::f32));
    } else {
      values_ = upload(weights, m_, k_ / 2, kRowPeriod, elements(weights));
    }
    metadata_ = upload(DType::u8, m_, metadata_cols(k_, weights), kRowPeriod, positions);
    inputs_ = upload(inputs, n_, k_, kVectorPeriod, elements(inputs));
  }

  // Sums leave a kernel in one way for each order of the output.
  bool agrees() {
    const std::vector<std::uint32_t> expected =
        multiply(true, std::min(m_, kRowPeriod), std::min(n_, kVectorPeriod), false);
    for (const bool is_turned : {false, true}) {
      const std::vector<std::uint32_t> sums = multiply(false, m_, n_, is_turned);
      for (Index i = 0; i < m_ * n_; ++i) {
        const Index row = is_turned ? i % m_ : i / n_;
        const Index col = is_turned ? i / m_ : i % n_;
        if (sums[i] !=
            expected[row % kRowPeriod * std::min(n_, kVectorPeriod) + col % kVectorPeriod])
          return false;
      }
    }
    return true;
  }

 private:
  std::byte* on_device(const void* bytes, Index count) {
    std::byte* const memory = buffers_.emplace_back(device_, count, stream_).data();
    device_.copy(memory, bytes, count, stream_, "check a kernel");
    return memory;
  }

  template <class Make>
  MatrixView upload(DType dtype, Index rows, Index cols, Index period, const Make& make) {
    const Index size = size_of(dtype);
    const Index pitch = round_up(cols * size, 16);
    std::vector<std::byte> bytes(rows * pitch);
    for (Index row = 0; row < rows; ++row) {
      std::mt19937 random(buffers_.size() * kRowPeriod + row % period);
      for (Index col = 0; col < cols; ++col) {
        const std::uint32_t bits = make(random());
        std::memcpy(&bytes[row * pitch + col * size], &bits, size);
      }
    }
    return {on_device(bytes.data(), std::ssize(bytes)), dtype, rows, cols, pitch / size, 1};
  }

  std::vector<std::uint32_t> multiply(bool is_plain, Index m, Index n, bool is_turned) {
    const auto part = [](MatrixView view, Index rows) {
      view.rows = rows;
      return view;
    };
    const SparseView weights{part(values_, m), part(metadata_, m), k_};
    std::vector<std::uint32_t> sums(m * n, ~0U);
    const Index bytes = m * n * 4;
    std::byte* const out = on_device(sums.data(), bytes);
    const auto order = is_turned ? col_major<void> : row_major<void>;
    const core::Problem problem = make_problem(
        scales_ ? Operand(QuantizedView{weights, part(*scales_, m), kNibbles}) : Operand(weights),
        transposed(part(inputs_, n)),
        order(out, kernel_.sums_integers ? DType::i32 : DType::f32, m, n, 0), {}, {});
    const Schedule schedule = choose_schedule(
        problem, device_, {std::string(is_plain ? "plain" : kernel_.name), 1, /*stages=*/2});
    const StreamBuffer workspace(device_, Steps(problem, schedule, nullptr).workspace_bytes(),
                                 stream_);
    Steps(problem, schedule, workspace.data()).run(device_, stream_, {});
    device_.copy(sums.data(), out, bytes, stream_, "check a kernel");
    return sums;
  }

  const Kernel& kernel_;
  const Device& device_;
  Stream stream_;
  Index m_;
  Index n_;
  Index k_;
  std::deque<StreamBuffer> buffers_;
  MatrixView values_;
  MatrixView metadata_;
  std::optional<MatrixView> scales_;
  MatrixView inputs_;
};

}  // namespace

bool is_trusted(const Kernel& kernel, const Device& device) {
  if (device.is_proven || kernel.is_plain()) return true;
  Verdicts& verdicts = device.verdicts;
  const std::scoped_lock lock(verdicts.mutex);
  if (const auto found = verdicts.of.find(&kernel); found != verdicts.of.end())
    return found->second;

  bool is_right = false;
  device.run_aside([&](Stream stream) { is_right = Sample(kernel, device, stream).agrees(); });
  if (!is_right) {
    const std::string words =
        core::join("twofour: the kernel ", kernel.name, " for ", name_of(kernel.types.weights),
                   " x ", name_of(kernel.types.inputs), " gives wrong results on this GPU (",
                   device.name, "), so another takes its place. Please report this.\n");
    std::fputs(words.c_str(), stderr);
  }
  return verdicts.of[&kernel] = is_right;
}

}  // namespace twofour::gpu
