// What the server makes of recent traffic, on a clock that the tests set.

#include <limits>
#include <thread>

#include "analysis/statistics/summary.h"
#include "exparse/v1/record.pb.h"
#include "service/drift/drift_watch.h"
#include "service/metrics/config_metrics.h"
#include "service/process/resources.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

using std::chrono::seconds;

// Of 20 records, the first `missing` lack "x". The others have from 0 to 19, plus `shift`.
std::vector<std::string> Twenty(int missing = 0, float shift = 0) {
  std::vector<std::string> records;
  for (int i = 0; i < 20; ++i) {
    v1::Example example;
    if (i >= missing)
      (*example.mutable_features()->mutable_feature())["x"].mutable_float_list()->add_value(
          static_cast<float>(i) + shift);
    records.push_back(example.SerializeAsString());
  }
  return records;
}

class RecentTest : public ::testing::Test {
 protected:
  std::shared_ptr<const Comparison> MakeComparison() {
    std::vector<std::string> records;
    for (int i = 0; i < 100; ++i) std::ranges::copy(Twenty(), std::back_inserter(records));
    Summary summary(plan_);
    EXPECT_EQ(summary.Fill(RecordBatch(records)), std::nullopt);
    Allowance allowance;
    Meter meter(allowance);
    return Comparison::Make(plan_,
                            ParseBaseline(summary.Describe().SerializeAsString(), meter).value())
        .value();
  }

  // Sends `records` this often, for this long.
  void Send(const std::vector<std::string>& records, seconds time,
            std::chrono::milliseconds every = std::chrono::milliseconds(100)) {
    for (const auto end = now_ + time; now_ < end; now_ += every) {
      watch_.Offer(RecordBatch(records));
      watch_.Advance(now_);
    }
  }
  bool Drifted() const { return watch_.view()->report.features[0].drifted; }

  // Ten batches make one period of the metrics.
  FeatureSnapshot Count(const std::vector<std::string>& records, int periods) {
    Result result;
    EXPECT_TRUE(Parser().Parse(*plan_, RecordBatch(records), {}, result).ok());
    for (int i = 1; i <= 10 * periods; ++i) {
      metrics_.AddBatch(result, std::chrono::steady_clock::now());
      if (i % 10 == 0) metrics_.Review(now_ += kMetricsPeriod + seconds(1));
    }
    return metrics_.Snapshot().features[0];
  }
  std::vector<std::string> Anomalies(const FeatureSnapshot& feature) const {
    return feature.usual_rates.Anomalies(plan_->features()[0], feature.recent.counts,
                                         feature.recent_units);
  }

  const std::shared_ptr<const Plan> plan_ =
      PlanOf(R"(value_statistics: true features { name: "x" dtype: "float32" var_len {} })");
  MemoryBudget budget_{
      MemoryPolicy(WithResourceDefaults({.threads = 2, .memory_budget = 256 * kMiB}, {}))};
  DriftWatch watch_{"c", MakeComparison(), budget_};
  ConfigMetrics metrics_{"c", plan_};
  std::chrono::steady_clock::time_point now_ = std::chrono::steady_clock::now();
};

TEST_F(RecentTest, AFaultShowsAndClearsWithinTheWindow) {
  Send(Twenty(), seconds(120));
  EXPECT_FALSE(Drifted());
  Send(Twenty(/*missing=*/3), seconds(35));
  EXPECT_TRUE(Drifted());
  const absl::Time since = watch_.view()->drifted_since[0];
  Send(Twenty(/*missing=*/20), seconds(60));
  EXPECT_EQ(watch_.view()->report.features[0].cause, "missing in 100% of records, was 0%");
  EXPECT_EQ(watch_.view()->drifted_since[0], since);
  Send(Twenty(), seconds(40));
  EXPECT_FALSE(Drifted());
}

TEST_F(RecentTest, ThinTrafficIsJudgedLaterAndSilenceClearsAVerdict) {
  Send(Twenty(0, 100), seconds(60), seconds(20));
  EXPECT_FALSE(watch_.view()->report.features[0].judged);
  Send(Twenty(0, 100), seconds(120), seconds(20));
  EXPECT_TRUE(Drifted());
  Send({}, seconds(100));
  EXPECT_FALSE(Drifted());
}

TEST_F(RecentTest, TheSampleIsBoundedInRecordsAndInBytes) {
  for (const size_t bytes : {size_t{1}, size_t{100'000}}) {
    Sampler sampler(budget_, Sampler::kDriftRate);
    const std::vector<std::string> records(500, std::string(bytes, 'x'));
    const RecordBatch batch(records);
    double taken = 0;
    for (int second = 0; second < 20; ++second) {
      std::thread other([&] { sampler.Offer(batch); });
      for (int i = 0; i < 50; ++i) sampler.Offer(batch);
      other.join();
      taken += static_cast<double>(sampler.Take(seconds(1)).records.size());
    }
    const double rate = std::min(Sampler::kDriftRate.records,
                                 Sampler::kDriftRate.bytes / static_cast<double>(bytes));
    EXPECT_LE(taken / rate, 20 + Sampler::kSecondsOfCredit);
    EXPECT_GE(taken / rate, 17);
    EXPECT_EQ(budget_.in_flight(), 0);
  }
}

TEST_F(RecentTest, TheSampleIsNotBiasedByTheSizesOfBatchesOrRecords) {
  // A tenth of the records are large and come alone, and the rest come in large batches.
  const std::vector<std::string> large(1, std::string(50'000, 'L'));
  const std::vector<std::string> small(900, "s");
  Sampler sampler(budget_, Sampler::kDriftRate);
  double large_weight = 0;
  double all_weight = 0;
  for (int second = 0; second < 60; ++second) {
    for (int round = 0; round < 10; ++round) {
      for (int i = 0; i < 100; ++i) sampler.Offer(RecordBatch(large));
      sampler.Offer(RecordBatch(small));
    }
    const Sampler::Sample sample = sampler.Take(seconds(1));
    for (const std::string& record : sample.records) {
      all_weight += sample.weight;
      large_weight += record.size() > 1 ? sample.weight : 0;
    }
  }
  EXPECT_NEAR(large_weight / all_weight, 0.1, 0.015);
  EXPECT_NEAR(all_weight / 600'000, 1, 0.05);
}

TEST_F(RecentTest, AHugeValueLeavesTheMeanAfterTwoPeriods) {
  const float huge = std::numeric_limits<float>::max();
  EXPECT_FALSE(SpreadOf(Count(Twenty(0, huge), 1).recent.moments))
      << "it would be the live maximum";
  EXPECT_GT(metrics_.Snapshot().features[0].recent.moments.sum, huge);
  const FeatureSnapshot later = Count(Twenty(), 2);
  EXPECT_EQ(SpreadOf(later.recent.moments).value_or(Spread()).mean, 9.5);
  EXPECT_EQ(later.lifetime.moments.count, 600);
}

TEST_F(RecentTest, AFaultNeverBecomesAUsualRate) {
  EXPECT_THAT(Anomalies(Count(Twenty(/*missing=*/1), 20)), IsEmpty());
  const FeatureSnapshot after_a_day = Count(Twenty(/*missing=*/10), 2880);
  EXPECT_THAT(Anomalies(after_a_day), ElementsAre("missing in 50% of records, usually 5%"));
  EXPECT_TRUE(after_a_day.problem_since);
  const FeatureSnapshot mended = Count(Twenty(/*missing=*/1), 3);
  EXPECT_THAT(Anomalies(mended), IsEmpty());
  EXPECT_FALSE(mended.problem_since);
}

}  // namespace
}  // namespace exparse::testing
