// The shared layer on a GPU of no maker's, which runs nothing and records what it is asked.
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "gpu/matmul.hpp"
#include "gpu/search.hpp"
#include "twofour/error.hpp"

namespace twofour::gpu {
namespace {

// A kernel's address is that of its name.
const Kernel kRows[] = {
    {"narrow", "narrow16", {DType::f16, DType::f16}, false, 32, 16, 256, 3, 9216, 0, 256},
    {"wide", "wide64", {DType::f16, DType::f16}, false, 64, 64, 64, 4, 4608, 0, 512}};

class Recorder final : public Device {
 public:
  Recorder() {
    name = "A100";  // as in the saved search
    processors = 108;
    is_proven = true;
    kernels.products = {kRows};
    kernels.reduce = [](bool) -> const void* { return "reduce"; };
    kernels.copy = "copy";
  }

  void load(const void*) const override {}
  int resident_blocks(const Kernel&, int) const override { return 2; }
  void launch(const Launch& launch, const void*) const override {
    log += std::string(static_cast<const char*>(launch.kernel)) + " " +
           std::to_string(launch.blocks) + "x" + std::to_string(launch.threads) + ", ";
  }
  TensorMap map(const MappedMatrix&) const override { return {}; }
  void run_aside(const std::function<void(Stream)>& work) const override { work(nullptr); }
  void check_pointer(std::string_view, const void*) const override {}
  std::size_t set_aside_bytes() const override { return 0; }
  void* allocate(Index, Stream) const override {
    log += "allocate, ";
    return pool_;
  }
  void release(void*, Stream) const noexcept override { log += "release"; }
  void fill(void*, int, Index, Stream, std::string_view) const override {}
  std::shared_ptr<void> upload(std::span<const std::byte>) const override { return {}; }
  void copy(void*, const void*, Index, Stream, std::string_view) const override {}
  // Only the wide kernel on 48 blocks is fast.
  float milliseconds(Stream, const std::function<void()>& work) const override {
    log.clear();
    work();
    return log.starts_with("wide 48x") ? 1 : 2;
  }

  mutable std::string log;

 private:
  alignas(16) mutable std::byte pool_[16];
};

const Recorder kDevice;
const Device& find_device() { return kDevice; }

// No memory is touched, so these matrices need none.
core::Problem problem_of(Index inputs_offset = 0) {
  constexpr Index kM = 768, kN = 16, kK = 3072;
  const auto at = [](std::uintptr_t terabytes, Index offset = 0) {
    return reinterpret_cast<void*>((terabytes << 40U) + offset);  // NOLINT(*-int-to-ptr)
  };
  return make_problem(sparse_view(at(1), at(2), DType::f16, kM, kK),
                      col_major(at(3, inputs_offset), DType::f16, kK, kN),
                      col_major(at(4), DType::f32, kM, kN), {}, {});
}

std::string launches_of(const core::Problem& problem, const MatmulOptions& options = {}) {
  kDevice.log.clear();
  matmul(problem, options, find_device, [](const Plan&) { return std::string(); });
  return kDevice.log;
}

TEST(Layer, LaunchesAKernelWithTheThreadsOfItsRow) {
  EXPECT_EQ(launches_of(problem_of(), {.splits = 1}), "narrow 24x256, ");
}

TEST(Layer, CopiesAndSplitsThroughMemoryFromTheDevice) {
  EXPECT_EQ(launches_of(problem_of(2)),
            "allocate, copy 96x128, narrow 144x256, reduce 24x128, release");
}

TEST(Layer, RefusesBeforeItLaunches) {
  EXPECT_THROW(launches_of(problem_of(1)), Error);
  EXPECT_EQ(kDevice.log, "");
}

TEST(Searches, KeepWhatTheDeviceTimesFastest) {
  const Plan found = search(problem_of(), {}, find_device);
  EXPECT_EQ(found.schedule.kernel->name, "wide64");
  EXPECT_EQ(found.schedule.splits, 4);
  forget_searches();
}

TEST(Searches, OfVersion1StillLoad) {
  std::ostringstream saved;
  saved << std::ifstream(DATA "/searches-v1.txt").rdbuf();
  load_searches(saved.str());
  EXPECT_EQ(launches_of(problem_of()), "allocate, wide 36x512, reduce 24x128, release");
  EXPECT_EQ(save_searches(), saved.str());
  forget_searches();
}

}  // namespace
}  // namespace twofour::gpu
