// What a parse costs, by its own count of work and memory. No test here reads a clock.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/support/oracle.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

EXPARSE_ON_BOTH_PATHS(CostTest);

// `feature` this many times, with its "#" numbered.
std::string Numbered(const std::string& feature, int count) {
  std::string config;
  for (int i = 0; i < count; ++i) config += absl::StrReplaceAll(feature, {{"#", absl::StrCat(i)}});
  return config;
}

std::string Times(const std::string& bytes, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += bytes;
  return all;
}

struct Costly {
  std::string config;
  std::string record;
  v1::Reason reason = v1::REASON_UNSPECIFIED;
};

TEST_P(CostTest, ManyFeaturesTimesALongRecordCostsTheirSum) {
  constexpr int kFeatures = 500;
  constexpr size_t kLength = 50'000;
  const auto on_one_key = [](const std::string& section, const std::string& rest) {
    return Numbered(section + R"( { name: "f#" key: "k" )" + rest + "}", kFeatures);
  };
  const std::string ints = Ints(std::vector<int64_t>(kLength, 1));
  const std::string junk = Times("\x78\x01", kLength);  // An unknown field.
  const std::string required = R"(features { name: "a" dtype: "int64" })";
  const std::vector<Costly> cases = {
      // Bad records.
      {Numbered(R"(item_features { name: "f#" dtype: "int64" })", kFeatures),
       Times(Field(1, ""), kLength), v1::REASON_MISSING},
      {required + Numbered(R"(item_features { name: "f#" dtype: "int64" var_len {} })", kFeatures),
       Times(Field(1, ""), kLength), v1::REASON_MISSING},
      {on_one_key("features", R"(dtype: "int64")"), Example(Entry("k", ints)), v1::REASON_SHAPE},
      {on_one_key("features", R"(dtype: "int32" decode: "int64")"), Example(Entry("k", ints)),
       v1::REASON_SHAPE},
      {on_one_key("features", R"(dtype: "string" var_len {})"), Example(Entry("k", ints)),
       v1::REASON_DTYPE},
      {on_one_key("features", R"(dtype: "int64" var_len {})"),
       Example(Entry("k", Field(3, Field(1, Times("\1", kLength) + "\x80")))),
       v1::REASON_MALFORMED},
      {required + on_one_key("features", R"(dtype: "int64" var_len {})"), Example(Entry("k", ints)),
       v1::REASON_MISSING},
      {on_one_key("feature_lists", R"(dtype: "int64")"),
       Lists(Entry("k", Times(Field(1, ""), kLength))), v1::REASON_SHAPE},
      {on_one_key("feature_lists", R"(dtype: "int64")"), Lists(Entry("k", Steps({ints}))),
       v1::REASON_SHAPE},
      {required +
           on_one_key("features", R"(dtype: "int64" ragged { partitions { value_rowids: "k" } })"),
       Example(Entry("k", Ints({1'000'000}))), v1::REASON_MISSING},
      // Good ones, with filler in what they share.
      {on_one_key("features", R"(dtype: "int64")"), Example(Entry("k", Ints({1}) + junk))},
      {on_one_key("features", R"(dtype: "float32" var_len {})"),
       Example(Entry("k", ints + Floats({1})))},
      {on_one_key("features", R"(dtype: "uint8" decode: "raw" var_len {})"),
       Example(Entry("k", Strings(std::vector<std::string>(kLength))))},
      {on_one_key("feature_lists", R"(dtype: "int64")"),
       Lists(Entry("k", junk + Steps({Ints({1})})))},
      {on_one_key("feature_lists", R"(dtype: "int64")"),
       Lists(Entry("k", Steps({Ints({1}) + junk})))},
      {on_one_key("item_features", R"(dtype: "int64")"), Item(Entry("k", Ints({1}) + junk))},
      {Numbered(
           R"(features { name: "f#" dtype: "int64" ragged { partitions { row_lengths: "k" } } })",
           kFeatures),
       Example(Entry("k", junk))},
  };
  for (const Costly& costly : cases) {
    SCOPED_TRACE(costly.config.substr(0, 150));
    const Parsed out = Parse(costly.config, {costly.record});
    EXPECT_EQ(ErrorReason(out.status), costly.reason);
    // Their product would be 25 million cells, of 8 bytes or more.
    EXPECT_LT(out.result.cost.work, size_t{32} << 20);
    EXPECT_LT(out.result.cost.bytes, size_t{32} << 20);
  }
}

TEST_P(CostTest, RecordsAfterAnAbandonedOneKeepTheirOwnValues) {
  const std::string config = Numbered(
      R"(item_features { name: "f#" key: "v" dtype: "int64" ragged { partitions { row_lengths: "n" } } })",
      50);
  const auto item = [](int64_t value) {
    return Item(Entry("v", Ints({value})) + Entry("n", Ints({1})));
  };
  const std::string bad = Item(Entry("v", Floats({1}))) + Times(item(0), 5000);
  const Parsed out = Parse(config, {item(1), bad, item(2) + item(3)}, {.skip_bad_records = true});
  EXPECT_EQ(out.result.refusals.unfinished, 1U);
  EXPECT_THAT(out.result.valid, ElementsAre(1, 0, 1));
  EXPECT_THAT(out.ints("f49/values"), ElementsAre(1, 2, 3));
}

TEST_P(CostTest, ItemsWithNoElementsMeetTheLimit) {
  const Parsed out = Parse(
      Numbered(R"(item_features { name: "f#" dtype: "int64" fixed { shape: 0 default {} } })", 100),
      {Times(Field(1, ""), 200'000)}, {.max_output_bytes = 1 << 20});
  EXPECT_EQ(ErrorReason(out.status), v1::REASON_LIMIT);
}

// Each has one stage that is long for a single record.
std::vector<Costly> LongRecords() {
  constexpr size_t kCount = 600'000;
  const auto one = [](const std::string& rest) { return R"(features { name: "a" )" + rest + "}"; };
  const auto with_a = [](const std::string& list) { return Example(Entry("a", list)); };
  const std::string var_ints = one(R"(dtype: "int64" var_len {})");
  std::vector<int64_t> falling(kCount / 8);
  for (size_t i = 0; i < falling.size(); ++i)
    falling[i] = static_cast<int64_t>((falling.size() - i) / 3 * 977 % 50'021);
  std::string distinct;
  for (size_t i = 0; i < kCount / 8; ++i) distinct += Entry(absl::StrCat(i), "");
  return {
      {var_ints, Example(Times(Entry("other", ""), kCount / 4))},
      {var_ints, Times(Example(""), kCount)},
      {var_ints, "\x7b" + Times("\x78\x01", kCount) + "\x7c"},
      {var_ints, Example(distinct) + Example("")},
      {var_ints, with_a(Ints(std::vector<int64_t>(kCount / 2, 300)))},
      {var_ints, with_a(Field(3, Times("\x08\x01", kCount / 4)))},
      {one(R"(dtype: "float32" fixed { shape: 300000 })"),
       with_a(Floats(std::vector<float>(kCount / 2, 1)))},
      {one(R"(dtype: "string" ragged {})"),
       with_a(Strings(std::vector<std::string>(kCount / 4, "x")))},
      {one(R"(dtype: "string")"), with_a(Strings({std::string(4 * kCount, 'x')}))},
      {one(R"(dtype: "int64" decode: "raw" big_endian: true ragged {})"),
       with_a(Strings({Times("12345678", kCount / 8)}))},
      {one(R"(dtype: "int64" ragged { partitions { value_rowids: "a" } })"),
       with_a(Ints({kCount / 4}))},
      {one(R"(dtype: "int64" sparse { index_keys: "a" size: -1 })"), with_a(Ints(falling))},
      {R"(feature_lists { name: "a" dtype: "int64" var_len {} })",
       Lists(Entry("a", Times(Field(1, Ints({1})), kCount / 8)))},
      {R"(item_features { name: "a" dtype: "string" fixed { default { strings: "x" } } })",
       Times(Field(1, ""), kCount / 8)},
  };
}

TEST_P(CostTest, CancellationStopsAnyStageInsideOneRecord) {
  for (const Costly& costly : LongRecords()) {
    SCOPED_TRACE(costly.config);
    int polls = 0;
    const Parsed whole =
        Parse(costly.config, {costly.record}, {.cancelled = [&] { return ++polls < 0; }});
    ASSERT_TRUE(whole.status.ok()) << whole.status;
    EXPECT_GE(polls, 5);
    for (const int last : {2, polls / 2, polls}) {
      int left = last;
      const Parsed out =
          Parse(costly.config, {costly.record}, {.cancelled = [&] { return --left <= 0; }});
      EXPECT_TRUE(absl::IsCancelled(out.status)) << last;
      EXPECT_EQ(left, 0);
    }
  }
}

TEST(SlicedWorkTest, GivesTheModelsTensors) {
  std::vector<NamedParser> parsers = EveryParser({});
  for (const Costly& costly : LongRecords()) {
    const Case test{PlanOf(costly.config)->config(), {costly.record}, {}};
    EXPECT_EQ(FindDisagreement(test, parsers), std::nullopt) << costly.config;
  }
}

TEST_P(CostTest, DistinctKeysAreCountedInChargedMemory) {
  std::string entries;
  for (int i = 0; i < 50'000; ++i) entries += Entry(absl::StrCat(i), "");
  const Parsed out = Parse(R"(features { name: "a" dtype: "int64" var_len {} })",
                           {Example(entries) + Example(entries + Entry("", ""))});
  EXPECT_THAT(out.result.statistics.features_per_record, ElementsAre(50'001));
  EXPECT_GT(out.result.cost.bytes, 2 * entries.size() + size_t{8} * 50'000);
}

}  // namespace
}  // namespace exparse::testing
