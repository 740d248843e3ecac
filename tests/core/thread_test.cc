#include <atomic>
#include <thread>

#include "loadtest/workloads.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

TEST(ThreadTest, ParsersShareAPoolAndAPlan) {
  const Workload workload = MakeWorkload("sessions", 300, 0);
  const RecordBatch batch = workload.Batches(300)[0];
  const auto plan = Plan::Compile(workload.config).value();
  Result expected;
  ASSERT_TRUE(Parser().Parse(*plan, batch, {}, expected).ok());

  ThreadPool pool(4);
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      Parser parser({.pool = &pool, .min_bytes_per_thread = 1000, .max_retained_bytes = 0});
      for (int round = 0; round < 10; ++round) {
        Result result;
        EXPECT_TRUE(parser.Parse(*plan, batch, {}, result).ok());
        EXPECT_TRUE(result.tensors == expected.tensors);
        Buffer::TrimPool();
      }
    });
  }
}

TEST(ThreadTest, PoolRunsTasksAtTheSameTime) {
  ThreadPool pool(3);
  std::atomic<int> arrived = 0;
  // No task can end until all three are running.
  pool.Run(3, 3, [&](size_t) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadTest, PoolKeepsToTheThreadsAllowed) {
  ThreadPool pool(3);
  std::vector<std::thread::id> ran_on(1000);
  pool.Run(ran_on.size(), 1, [&](size_t task) { ran_on[task] = std::this_thread::get_id(); });
  EXPECT_THAT(ran_on, Each(std::this_thread::get_id()));
}

}  // namespace
}  // namespace exparse::testing
