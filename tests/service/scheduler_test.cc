#include "service/engine/scheduler.h"

#include <atomic>

#include "tests/support/waiting.h"

namespace exparse::testing {
namespace {

using CpuSlot = Scheduler::CpuSlot;

// A job that runs, with checkpoints, until `done`.
Scheduler::Job LongJob(std::atomic<int>& running, const std::atomic<bool>& done,
                       bool alone = false) {
  return {.run =
              [&](CpuSlot& slot) {
                ++running;
                EXPECT_TRUE(
                    Eventually([&] { return !slot.Checkpoint(Scheduler::Clock::now()) || done; }));
                --running;
              },
          .alone = alone};
}

TEST(SchedulerTest, RunsAsManyLargeJobsAtOnceAsThereAreCpuSlots) {
  std::atomic<int> running = 0;
  std::atomic<int> ran = 0;
  std::atomic<bool> done = false;
  {
    Scheduler scheduler(3);
    for (int i = 0; i < 3; ++i) scheduler.Submit(LongJob(running, done));
    ASSERT_TRUE(Eventually([&] { return running == 3; }));
    for (int i = 0; i < 100; ++i)
      scheduler.Submit({.run = [&](CpuSlot&) { ran += done ? 1 : 1000; }});
    done = true;
  }
  EXPECT_EQ(ran, 100);
}

TEST(SchedulerTest, LongJobYieldsToSmallOnesAndLendsOnlySoMuch) {
  std::atomic<int> running = 0;
  std::atomic<bool> done = false;
  Scheduler scheduler(1);
  scheduler.Submit(LongJob(running, done));
  ASSERT_TRUE(Eventually([&] { return running == 1; }));
  std::atomic<int> checkpoints = 0;
  scheduler.Submit({.run =
                        [&](CpuSlot& slot) {
                          int passed = 0;
                          while (slot.Checkpoint(Scheduler::Clock::now()) && passed < 1000)
                            ++passed;
                          checkpoints = passed;
                        },
                    .small = true});
  EXPECT_TRUE(Eventually([&] { return checkpoints > 0; }));
  EXPECT_LT(checkpoints, 1000);
  done = true;
}

TEST(SchedulerTest, SmallJobsCannotStarveALargeOne) {
  std::atomic<bool> large_ran = false;
  std::function<void(CpuSlot&)> again;
  Scheduler scheduler(1);
  again = [&](CpuSlot&) {
    if (!large_ran) scheduler.Submit({.run = again, .small = true});
  };
  scheduler.Submit({.run = again, .small = true});
  scheduler.Submit({.run = [&](CpuSlot&) { large_ran = true; }});
  EXPECT_TRUE(Eventually([&] { return large_ran.load(); }));
}

TEST(SchedulerTest, JobRunsOnTheThreadThatReceivedItAndAnotherTakesOverTheSource) {
  for (const bool alone : {false, true}) {
    std::atomic<int> running = 0;
    std::atomic<bool> done = false;
    std::atomic<int> events = 0;
    std::thread::id receiver;
    Scheduler scheduler(1);
    scheduler.AddSource([&] {
      if (++events > 1) return !(done = true);  // While the job holds the only CPU slot.
      receiver = std::this_thread::get_id();
      Scheduler::Job job = LongJob(running, done, alone);
      job.run = [&, run = job.run](CpuSlot& slot) {
        EXPECT_EQ(std::this_thread::get_id(), receiver);
        run(slot);
      };
      // A thread that is still starting would take the job.
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      scheduler.Submit(job);
      return true;
    });
    EXPECT_TRUE(Eventually([&] { return done.load(); }));
  }
}

TEST(SchedulerTest, SweepSeesAJobThatMakesNoProgress) {
  std::atomic<bool> started = false;
  std::atomic<bool> released = false;
  Scheduler scheduler(1);
  scheduler.Submit({.run = [&](CpuSlot&) {
    started = true;
    EXPECT_TRUE(Eventually([&] { return released.load(); }));
  }});
  ASSERT_TRUE(Eventually([&] { return started.load(); }));
  const auto now = Scheduler::Clock::now();
  scheduler.Sweep(now);
  scheduler.Sweep(now + std::chrono::hours(1));
  EXPECT_EQ(scheduler.longest_stall(), std::chrono::hours(1));
  released = true;
  EXPECT_TRUE(Eventually([&] {
    scheduler.Sweep(now + std::chrono::hours(2));
    return scheduler.longest_stall() == Scheduler::Clock::duration::zero();
  }));
}

}  // namespace
}  // namespace exparse::testing
