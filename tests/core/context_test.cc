#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "tests/support/context_oracle.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

Parsed ParseWithContext(const std::string& config, const std::string& context,
                        const std::vector<std::string>& records, const ParseOptions& options = {}) {
  Parsed parsed{PlanOf(config), {}, {}};
  RecordBatch batch(records);
  batch.SetContext(context);
  parsed.status = Parser().Parse(*parsed.plan, batch, options, parsed.result);
  return parsed;
}

TEST(ContextTest, EqualsConcatenation) {
  constexpr uint64_t kCases = 600;
  ThreadPool pool(3);
  std::vector<NamedParser> parsers = EveryParser({&pool});
  size_t shared = 0;
  for (uint64_t seed = 0; seed < kCases; ++seed) {
    Choices choices(seed);
    const ContextOutcome outcome = CheckRandomContext(choices, parsers);
    ASSERT_EQ(outcome.problem, std::nullopt) << "seed " << seed;
    shared += outcome.was_shared ? 1 : 0;
  }
  EXPECT_GT(shared, kCases / 8);
}

TEST(ContextTest, IsDecodedAndHashedOnceEvenIfSomeRecordsOverrideIt) {
  const std::string context = Example(Entry("page", Strings({std::string(1 << 20, 'p')})));
  std::vector<std::string> records(5000);
  records[700] = Example(Entry("page", Strings({"other"})));
  const Parsed parsed = ParseWithContext(
      R"(features { name: "page" dtype: "string" hash_buckets: 1000000 })", context, records);
  const absl::Span<const int64_t> ids = parsed.ints("page");
  EXPECT_EQ(std::ranges::count(ids, ids[0]), 4999);
  EXPECT_NE(ids[700], ids[0]);
  EXPECT_LT(parsed.result.cost.work, 4 * context.size());
  EXPECT_LT(parsed.result.cost.bytes, 4 * context.size());
}

TEST(ContextTest, CopiesPastTheOutputLimitAreNeverMade) {
  const std::string context = Example(Entry("x", Ints(std::vector<int64_t>(1000, 1))));
  std::vector<std::string> records(100'000);
  records[5] = Example(Entry("x", Ints({})));
  for (const std::string layout :
       {"var_len {}", "ragged {}", "padded { allow_missing: true }", "fixed { shape: 1000 }"}) {
    const Parsed parsed = ParseWithContext(R"(features { name: "x" dtype: "int64" )" + layout + "}",
                                           context, records, {.max_output_bytes = 512 << 20});
    EXPECT_EQ(parsed.error().limit(), "max_output_bytes") << layout;
    EXPECT_LT(parsed.result.cost.bytes, 4 << 20) << layout;
  }
}

TEST(ContextTest, ErrorSaysIfTheContextIsAtFault) {
  const std::string config = R"(features { name: "x" dtype: "int64" })";
  const std::string good = Example(Entry("x", Ints({1})));
  const std::string bad = Example(Entry("x", Floats({1})));
  const v1::Error inherited = ParseWithContext(config, bad, {good, ""}).error();
  EXPECT_TRUE(inherited.in_context());
  EXPECT_THAT(inherited.message(),
              HasSubstr(R"(record 1, feature "x", in the shared context: found a float32 list)"));
  EXPECT_FALSE(ParseWithContext(config, good, {"", bad}).error().in_context());
  EXPECT_FALSE(ParseWithContext(config, bad, {bad}).error().in_context());
  EXPECT_TRUE(ParseWithContext(config, bad, {good}).status.ok());
  // The record's bytes would complete this context.
  EXPECT_TRUE(ParseWithContext(config, good.substr(0, 5), {good.substr(5)}).error().in_context());
  // Its fault is named, although the batch is too large to be joined.
  EXPECT_TRUE(
      ParseWithContext(config, bad, std::vector<std::string>(100), {.max_output_bytes = 1000})
          .error()
          .in_context());
}

}  // namespace

}  // namespace exparse::testing
