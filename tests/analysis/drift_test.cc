// The parts of the comparison. tests/cli/test_drift.py has its verdicts.

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "analysis/statistics/quantile_sketch.h"
#include "analysis/statistics/top_counts.h"
#include "core/survey/record_walker.h"
#include "tests/support/parsing.h"
#include "tests/support/random_case.h"

namespace exparse::testing {
namespace {

TEST(QuantileSketchTest, IsWithinAFewThousandthsInAnyOrder) {
  std::vector<double> values(300'000);
  std::iota(values.begin(), values.end(), 0);
  for (int order = 0; order < 2; ++order) {
    QuantileSketch sketch;
    for (auto first = values.begin(); first != values.end(); first += 1000) {
      sketch.Merge(QuantileSketch({first, first + 1000}));
      sketch.Compact(QuantileSketch::kFullCapacity);
    }
    const Ranks ranks = sketch.Rank();
    for (const double share : {0.01, 0.1, 0.5, 0.9, 0.99})
      EXPECT_NEAR(ranks.Quantile(share) / 300'000, share, 0.003);
    std::ranges::shuffle(values, std::mt19937(1));
  }
}

TEST(TopCountsTest, KeepsTheCommonThroughAFloodOfTheRare) {
  struct Counted {
    uint64_t count = 0;
    void operator+=(const Counted& other) { count += other.count; }
  };
  TopCounts<Counted> counts;
  for (int i = 0; i < 10'000; ++i) {
    ++counts[i % 4 == 0 ? "common" : std::to_string(i)].count;
    counts.Trim(16);
  }
  EXPECT_LE(counts.Ranked().size(), 16);
  EXPECT_EQ(counts.Ranked()[0]->first, "common");
  EXPECT_EQ(counts.Ranked()[0]->second.count, 2500);
  EXPECT_FALSE(counts.is_exact());
}

// In every encoding, and for every kind of record and of feature.
TEST(RecordWalkerTest, SeesTheValuesThatTheParserCounts) {
  size_t compared = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    Choices choices(seed);
    const Case tried = RandomCase(choices);
    const std::shared_ptr<const Plan> plan = Plan::Compile(tried.config).value();
    Allowance allowance;
    Meter meter(allowance);
    RecordWalker walker(plan.get(), meter);
    Parser parser;
    Result result;
    for (const std::string& record : tried.records) {
      std::vector<size_t> values(plan->keys().size());
      const std::optional<size_t> items =
          walker.Walk(record, plan->kind(), [&](const Observation& observation) {
            if (observation.requested)
              values[observation.id] += observation.numbers.size() + observation.strings.size();
          });
      if (!parser.Parse(*plan, RecordBatch(std::array{record}), {}, result).ok()) continue;
      ASSERT_EQ(items, result.statistics.items) << seed;
      // The walker reads a key as the first feature on it does.
      std::set<size_t> seen;
      for (size_t i = 0; i < plan->features().size(); ++i) {
        const std::vector<size_t>& keys = plan->features()[i].keys;
        if (keys.empty()) continue;  // A cross reads no key itself.
        const size_t column = keys[0];
        const bool is_first = !seen.contains(column);
        seen.insert(keys.begin(), keys.end());
        if (!is_first) continue;
        ASSERT_EQ(values[column], result.statistics.features[i].values) << seed;
        compared += values[column] > 0 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(compared, 1000);
}

}  // namespace
}  // namespace exparse::testing
