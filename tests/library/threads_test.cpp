// Results that do not depend on threads, callers on several threads, and forked children.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "harness/each_isa.hpp"
#include "harness/product.hpp"
#include "twofour/twofour.h"

namespace twofour::test {
namespace {

using Repeatability = EachIsa;
TWOFOUR_ON_EACH_ISA(Repeatability);

TEST_P(Repeatability, ProductsGiveTheSameBitsAtAnyThreadCount) {
  for (const Form& form : all_forms()) {
    const Index m = form.b_is_sparse ? 21 : 330;
    const Trial trial({.m = m,
                       .n = 351 - m,
                       .k = 310,
                       .form = form,
                       .bias = Term{Spread::per_row},
                       .activation = {ActivationKind::gelu}});
    for (const std::string_view kernel : kKernelShapes) {
      ASSERT_TRUE(trial.passes({.threads = 1, .isa = isa(), .kernel = kernel}));
      const std::vector<Bits> alone = trial.output().bits();
      for (const int threads : {2, 3, 7}) {
        const MatmulOptions options{.threads = threads, .isa = isa(), .kernel = kernel};
        ASSERT_GT(trial.plan(options).threads, 1);
        ASSERT_TRUE(trial.passes(options));
        ASSERT_TRUE(trial.output().bits() == alone) << to_string(trial.plan(options));
      }
    }
  }
}

// With few rows and many columns, few workers each pack their own inputs, and many share them.
TEST_P(Repeatability, WhoeverPacksTheInputs) {
  for (Product product : every_kind_of_kernel()) {
    product.m = 19;
    product.n = 1030;
    product.k = 40;
    product.batches = 2;
    const Trial trial(product);
    ASSERT_TRUE(trial.passes({.threads = 2, .isa = isa()}));
    const std::vector<Bits> bits = trial.output().bits();
    ASSERT_TRUE(trial.passes({.threads = 9, .isa = isa()}));
    ASSERT_TRUE(trial.output().bits() == bits);
  }
}

// A pool may run its members one after another, here from the last.
TEST(Threads, AHostsPoolDoesAllTheWork) {
  const Trial trial({.m = 330, .n = 21, .k = 310});
  ASSERT_TRUE(trial.passes({.threads = 1}));
  const std::vector<Bits> alone = trial.output().bits();
  const int usual = get_num_threads();

  std::size_t most = 0;
  const twofour_run backwards = [](void* seen, std::size_t members, twofour_member member,
                                   void* job) {
    *static_cast<std::size_t*>(seen) = std::max(*static_cast<std::size_t*>(seen), members);
    while (members-- != 0) member(job, members);
  };
  {
    const UsingPool pool({3, backwards, &most});
    EXPECT_EQ(get_num_threads(), 3);
    std::thread([&] { EXPECT_EQ(get_num_threads(), usual); }).join();
    for (const int threads : {0, 7}) {
      ASSERT_TRUE(trial.passes({.threads = threads}));
      EXPECT_TRUE(trial.output().bits() == alone);
      EXPECT_EQ(std::exchange(most, 0), 3U);
    }
  }
  ASSERT_TRUE(trial.passes({.threads = 2}));
  EXPECT_EQ(most, 0U);

  EXPECT_EQ(twofour_set_thread_pool(0, backwards, &most), TWOFOUR_INVALID_ARGUMENT);
  ASSERT_EQ(twofour_set_thread_pool(2, backwards, &most), TWOFOUR_OK);
  EXPECT_TRUE(trial.passes({}));
  EXPECT_EQ(most, 2U);
  ASSERT_EQ(twofour_set_thread_pool(0, nullptr, nullptr), TWOFOUR_OK);
  EXPECT_EQ(get_num_threads(), usual);
}

TEST(Threads, PruningAndCompressionGiveTheSameBytesAtAnyCount) {
  Random random(1);
  const Matrix in = Matrix(DType::bf16, 250, 1100).randomize(random);
  const auto run = [&](int threads) {
    set_num_threads(threads);
    EXPECT_EQ(get_num_threads(), threads);
    const Matrix pruned(DType::bf16, 250, 1100);
    const Parts parts(DType::bf16, 250, 1100);
    prune(in.view(), pruned.view(), PruneMethod::tile);
    compress(pruned.view()).to_parts(parts.view());
    set_num_threads(0);
    EXPECT_TRUE(parts.to_dense() == pruned.values());
    return std::pair(parts.values.bits(), parts.metadata.bits());
  };
  EXPECT_TRUE(run(1) == run(5));
}

TEST(Threads, SeveralCallersAtOnce) {
  std::vector<std::thread> callers(4);
  for (Index id = 0; id < 4; ++id) {
    callers[id] = std::thread([id] {
      const Trial trial({.m = 200 + id, .n = 1 + 20 * id, .k = 700, .form = all_forms()[2 * id]});
      for (int round = 0; round < 20; ++round) EXPECT_TRUE(trial.passes({.threads = 2}));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(Threads, EachHasItsOwnLastError) {
  ASSERT_EQ(twofour_parts_validate(nullptr), TWOFOUR_INVALID_ARGUMENT);
  std::thread([] {
    EXPECT_STREQ(twofour_last_error(), "");
    EXPECT_EQ(twofour_get_num_threads(nullptr), TWOFOUR_INVALID_ARGUMENT);
    EXPECT_STREQ(twofour_last_error(), "the argument 'threads' is null");
  }).join();
  EXPECT_STREQ(twofour_last_error(), "the argument 'parts' is null");
}

TEST(Threads, WorkInAForkedChildAndStillInItsParent) {
  const Trial trial({.m = 300, .n = 20, .k = 300});
  ASSERT_EQ(trial.plan({.threads = 2}).threads, 2);
  ASSERT_TRUE(trial.passes({.threads = 2}));
  const pid_t child = fork();
  ASSERT_NE(child, -1);
  if (child == 0) {
    alarm(120);  // a child that waits for its parent's threads would never end
    _exit(trial.passes({.threads = 2}) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(trial.passes({.threads = 2}));
}

}  // namespace
}  // namespace twofour::test
