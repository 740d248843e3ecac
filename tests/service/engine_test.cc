#include "service/engine/engine.h"

#include <future>
#include <random>

#include "core/base/allowance.h"
#include "tests/support/parsing.h"
#include "tests/support/waiting.h"

namespace exparse::testing {
namespace {

class EngineTest : public ::testing::Test {
 protected:
  ~EngineTest() override { EXPECT_EQ(budget_.in_flight(), 0U); }

  std::future<absl::Status> Start(const Terms& terms, std::function<absl::Status(Work&)> run) {
    const auto outcome = std::make_shared<std::promise<absl::Status>>();
    engine_.Submit({terms, std::move(run), [outcome](absl::Status status, Engine::Clock::duration) {
                      outcome->set_value(std::move(status));
                    }});
    return outcome->get_future();
  }

  absl::Status Finish(std::future<absl::Status> outcome) {
    while (outcome.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready)
      engine_.Sweep(Engine::Clock::now());
    return outcome.get();
  }

  static std::function<absl::Status(Work&)> Taking(size_t bytes) {
    return [bytes](Work& work) {
      return work.allowance().Take(bytes) ? absl::OkStatus() : WhyStopped(work.allowance());
    };
  }

  // Runs until it is stopped.
  absl::Status Spin(Work& work) {
    ++spinning_;
    while (work.meter().Spend(Meter::kSlice)) std::this_thread::yield();
    --spinning_;
    return WhyStopped(work.allowance());
  }

  Reservation FillCommonShare() {
    Reservation all(budget_);
    all.Add(policy_.common_share);
    return all;
  }

  const MemoryPolicy policy_{{.threads = 2, .memory_budget = 64 * kMiB}};
  const size_t large_ = policy_.small_request + 1;
  MemoryBudget budget_{policy_};
  std::atomic<int> spinning_ = 0;
  Engine engine_{budget_, 2};
};

TEST_F(EngineTest, ResultComesWithItsReservation) {
  const auto plan = PlanOf(R"(features { name: "a" dtype: "int64" })");
  const std::vector<std::string> records(10'000, Example(Entry("a", Ints({7}))));
  ParsedBatch batch;
  ASSERT_TRUE(Finish(Start({}, [&](Work& work) {
                return work.Parse(*plan, RecordBatch(records), {}, batch);
              })).ok());
  EXPECT_THAT(batch.result.Find("a")->values<int64_t>(), Each(7));
  EXPECT_EQ(budget_.in_flight(), batch.result.MemoryBytes());
}

TEST_F(EngineTest, DeadlinesAndCancellationEndRunningAndQueuedTasks) {
  std::atomic<bool> cancelled = false;
  const auto spin = [this](Work& work) { return Spin(work); };
  auto first = Start({.request_bytes = large_, .cancelled = &cancelled}, spin);
  auto second = Start({.request_bytes = large_, .cancelled = &cancelled}, spin);
  ASSERT_TRUE(Eventually([&] { return spinning_ == 2; }));
  const auto soon = Engine::Clock::now() + std::chrono::milliseconds(20);
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(Finish(Start({.request_bytes = large_, .deadline = soon}, spin))));
  EXPECT_TRUE(Finish(Start({}, Taking(1))).ok());  // A small one borrows a CPU slot.
  cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(Finish(std::move(first))));
  EXPECT_TRUE(absl::IsCancelled(Finish(std::move(second))));
}

TEST_F(EngineTest, SmallRequestThatProvesLongWaitsForACpuSlotOfItsOwn) {
  std::atomic<bool> cancelled = false;
  const auto spin = [this](Work& work) { return Spin(work); };
  auto first = Start({.request_bytes = large_, .cancelled = &cancelled}, spin);
  auto second = Start({.request_bytes = large_, .cancelled = &cancelled}, spin);
  ASSERT_TRUE(Eventually([&] { return spinning_ == 2; }));
  std::atomic<int> runs = 0;
  auto impostor = Start({}, [&](Work& work) {
    bool whole = true;
    for (int i = 0; i < 1000; ++i) whole = work.meter().Spend(Meter::kSlice);
    ++runs;
    return whole ? absl::OkStatus() : WhyStopped(work.allowance());
  });
  ASSERT_TRUE(Eventually([&] { return runs == 1; }));
  cancelled = true;
  EXPECT_TRUE(Finish(std::move(impostor)).ok());
  EXPECT_EQ(runs, 2);
  first.wait();
  second.wait();
}

TEST_F(EngineTest, TaskWaitsForMemoryOrIsToldWhyNot) {
  EXPECT_EQ(ErrorReason(Finish(Start({}, Taking(policy_.batch + 1)))), v1::REASON_LIMIT);
  Reservation held = FillCommonShare();
  EXPECT_EQ(ErrorReason(Finish(Start({}, Taking(policy_.batch)))), v1::REASON_OVERLOADED);
  auto patient = Start({.patient = true}, Taking(policy_.batch));
  ASSERT_TRUE(Eventually([&] { return engine_.short_of_memory(); }));
  held = {};
  EXPECT_TRUE(patient.get().ok());  // With no sweep.
}

TEST_F(EngineTest, StalledReadersCannotTakeTheSmallShare) {
  const Reservation held = FillCommonShare();
  std::list<Reservation> unread;
  while (unread.emplace_back(budget_, Share::kSmall).TryAdd(policy_.small_batch / 4)) {
  }
  EXPECT_GT(unread.size(), 8U);
  EXPECT_TRUE(Finish(Start({}, Taking(policy_.small_batch / 8))).ok());
  EXPECT_EQ(ErrorReason(Finish(Start({.request_bytes = large_}, Taking(1)))),
            v1::REASON_OVERLOADED);
}

TEST_F(EngineTest, WaitingCallsGiveWayWhenTheirOwnRequestsFillTheBudget) {
  std::vector<std::future<absl::Status>> calls(8);
  {
    const Reservation held = FillCommonShare();
    for (auto& call : calls)
      call = Start({.request_bytes = policy_.request}, Taking(policy_.batch));
    ASSERT_TRUE(
        Eventually([&] { return budget_.in_flight() <= held.bytes() + policy_.waiting_requests; }));
  }
  for (auto& call : calls) call.wait();
  EXPECT_TRUE(Finish(Start({.request_bytes = policy_.request}, Taking(policy_.batch))).ok());
}

TEST_F(EngineTest, EveryTaskEndsOnceAndWithinTheBudgetUnderContention) {
  const auto plan = PlanOf(R"(features { name: "a" dtype: "int64" var_len {} })");
  const std::vector<std::string> records(400,
                                         Example(Entry("a", Ints(std::vector<int64_t>(2000, 1)))));
  std::atomic<int> parsed = 0;
  std::vector<std::jthread> callers(6);
  for (size_t caller = 0; caller < callers.size(); ++caller) {
    callers[caller] = std::jthread([&, caller] {
      std::minstd_rand random(static_cast<unsigned>(caller));
      for (int i = 0; i < 12; ++i) {
        const RecordBatch batch(absl::MakeConstSpan(records).first(random() % 3 == 0 ? 400 : 1));
        std::atomic<bool> cancelled = false;
        ParsedBatch out;
        auto outcome = Start(
            {.request_bytes = batch.bytes(), .cancelled = &cancelled, .patient = caller % 2 == 0},
            [&](Work& work) {
              return work.Parse(*plan, batch, {.compact_indices = true}, out = {});
            });
        cancelled = random() % 5 == 0;
        const absl::Status status = Finish(std::move(outcome));
        EXPECT_LE(budget_.in_flight(), policy_.budget);
        EXPECT_TRUE(status.ok() || absl::IsCancelled(status) ||
                    ErrorReason(status) == v1::REASON_OVERLOADED);
        if (status.ok()) parsed += out.result.tensors[0].size() == 2000 * batch.size() ? 1 : -1000;
      }
    });
  }
  callers.clear();
  EXPECT_GT(parsed, 30);
}

TEST_F(EngineTest, ProgressFailsOnceSweepsStop) {
  const auto now = Engine::Clock::now();
  engine_.Sweep(now);
  EXPECT_TRUE(engine_.making_progress(now + std::chrono::seconds(9)));
  EXPECT_FALSE(engine_.making_progress(now + std::chrono::seconds(11)));
}

}  // namespace
}  // namespace exparse::testing
