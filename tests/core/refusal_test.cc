// Which records are refused, and what is said about them.

#include "tests/support/parsing.h"
#include "tests/support/record_files.h"

namespace exparse::testing {
namespace {

using namespace std::string_literals;

EXPARSE_ON_BOTH_PATHS(RefusalTest);

constexpr char kInts[] = R"(features { name: "a" dtype: "int64" var_len {} })";
constexpr char kRequired[] = R"(features { name: "age" dtype: "int64" })";

std::string Groups(int depth) { return std::string(depth, '\x23') + std::string(depth, '\x24'); }

TEST_P(RefusalTest, DamageIsRefused) {
  const std::string good = Example(Entry("a", Ints({1})) + Entry("b", Ints({2})));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"cut at an entry boundary", good.substr(0, good.size() - Entry("b", Ints({2})).size())},
      {"four zero bytes", std::string(4, '\0')},
      {"varint cut by its run", Example(Entry("a", Field(3, Field(1, "\x01\x80"))))},
      {"varint of 11 bytes",
       Example(Entry("a", Field(3, Field(1, std::string(10, '\x80') + "\x01"))))},
      {"float run of 6 bytes", Example(Entry("a", Field(2, Field(1, "123456"))))},
      {"list past its feature", Example(Entry("a", "\x1a\x05\x0a\x01\x01"))},
      {"damage in a list that another replaces",
       Example(Entry("a", Field(2, Field(1, "123")) + Ints({1})))},
      {"tag of 6 bytes", Varint(0x0a, 6) + "\x00"s},
      {"length of 6 bytes", "\x0a" + Varint(0, 6)},
      {"wire type 7", "\x0f"},
      {"group not closed", "\x23"},
      {"group closed by another's end", "\x23\x2c"},
      {"group not opened", "\x24"},
      {"101 levels", Groups(101)},
      {"101 levels, 4 of them messages", Example(Entry("a", Field(3, Groups(97))))},
  };
  for (const auto& [name, record] : cases) {
    const v1::Error error = Parse(kInts, {good, good, good, good, record, good}).error();
    EXPECT_EQ(error.reason(), v1::REASON_MALFORMED) << name;
    EXPECT_EQ(error.record_index(), 4) << name;
  }
}

TEST_P(RefusalTest, UnusualEncodingsAreAccepted) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"two packed runs", Example(Entry("a", Field(3, Field(1, "\x01") + Field(1, "\x02"))))},
      {"the list twice", Example(Entry("a", Ints({1}) + Ints({2})))},
      {"the value twice, around the key",
       Example(Field(1, Field(2, Ints({1})) + Field(1, "a") + Field(2, Ints({2}))))},
      {"unpacked", Example(Entry("a", Field(3, "\x08\x01\x08\x02")))},
      {"damage in an overridden entry",
       Example(Entry("a", "\xff")) + Example(Entry("a", Ints({1, 2})))},
      {"damage in an unrequested entry", Example(Entry("a", Ints({1, 2})) + Entry("\xff", "\xff"))},
      {"100 levels", Groups(100) + Example(Entry("a", Ints({1, 2}) + Field(3, Groups(96))))},
  };
  for (const auto& [name, record] : cases) {
    const Parsed out = Parse(kInts, {record});
    EXPECT_THAT(out.ints("a/values"), ElementsAre(1, 2)) << name;
  }
}

TEST_P(RefusalTest, NestingLimitCanBeLowered) {
  EXPECT_TRUE(Parse(kInts, {Groups(5)}, {.max_nesting = 5}).status.ok());
  EXPECT_THAT(Parse(kInts, {Groups(6)}, {.max_nesting = 5}).error().message(),
              HasSubstr("max_nesting"));
}

TEST_P(RefusalTest, ValuesNeverMoveBetweenRecords) {
  // The counts are right in total, and wrong in each record.
  const std::vector<std::string> records = {
      Example(Entry("v", Ints({1, 2})) + Entry("i", Ints({1}))),
      Example(Entry("v", Ints({3})) + Entry("i", Ints({1, 1})))};
  for (const std::string layout :
       {R"(ragged { partitions { row_lengths: "i" } })", R"(sparse { index_keys: "i" size: 5 })"}) {
    const v1::Error error =
        Parse(R"(features { name: "x" key: "v" dtype: "int64" )" + layout + "}", records).error();
    EXPECT_TRUE(error.has_record_index() && error.record_index() == 0) << layout;
    EXPECT_EQ(error.feature(), "x");
  }
}

TEST_P(RefusalTest, ErrorGivesFoundAgainstExpectedAndNoValue) {
  const auto plan = PlanOf(
      R"(features { name: "a" dtype: "int64" } features { name: "b" dtype: "int32" decode: "int64" })");
  const std::vector<std::string> records = {
      Example(Entry("a", Strings({"secret"})) + Entry("b", Ints({123456789012})))};
  RecordBatch batch(records);
  batch.AddName("row\xff\n");
  Result result;
  EXPECT_EQ(Parser({.fast_path = GetParam()}).Parse(*plan, batch, {}, result).message(),
            "record 0 (\"row\xEF\xBF\xBD\\n\"), feature \"a\": found a string list, expected an "
            "int64 list; also failing: \"b\"");
  EXPECT_THAT(result.tensors, IsEmpty());
  batch.AddName("one too many");
  EXPECT_EQ(ErrorOf(Parser().Parse(*plan, batch, {}, result)).reason(), v1::REASON_INVALID_REQUEST);
}

TEST_P(RefusalTest, HintsNameThePlainCause) {
  const std::string age = Entry("age", Ints({1}));
  const std::string list = R"(feature_lists { name: "age" dtype: "int64" })";
  const std::vector<std::array<std::string, 3>> cases = {
      {kRequired, Example(Entry("AGE", Ints({1}))), "letter case"},
      {kRequired, Example(Entry("age", Ints({}))), "empty_as_missing"},
      {kRequired, Lists(Entry("age", Steps({Ints({1})}))),
       "in the feature lists, but was asked of the context"},
      {list, Example(age), "in the context, but was asked of the feature lists"},
      {R"(item_features { name: "age" dtype: "int64" })", Item("") + ListContext(age),
       "asked of the items"},
      {kRequired, Lists(Entry("other", Steps({Ints({1})}))), "SequenceExample"},
      {kRequired, Item(age) + ListContext(age), "ranking list"},
      {kRequired, FalseLength(5) + "12345", "TFRecord"},
      {kRequired, "\x1f\x8b\x08\0"s, "gzip"},
      {kRequired, R"({"age": 1})", "text"},
      {R"(features { name: "age" dtype: "float32" })", Example(age), "decode"},
  };
  for (const auto& [config, record, hint] : cases)
    EXPECT_THAT(Parse(config, {record}).error().hint(), HasSubstr(hint));
  EXPECT_EQ(Parse(kRequired, {Example(Entry("height", Ints({1})))}).error().hint(), "");
  // It starts with a plausible length, but with no checksum of it.
  EXPECT_EQ(Parse(kRequired, {"\x09" + std::string(40, '\0')}).error().hint(), "");
}

TEST_P(RefusalTest, SkipLeavesNothingOfABadRecord) {
  const std::string config =
      std::string(kInts) + kRequired +
      R"(features { name: "z" dtype: "int64" fixed { default { ints: 9 } } })";
  const std::string good = Example(Entry("a", Ints({1})) + Entry("age", Ints({2})));
  const std::string bad =
      Example(Entry("a", Ints({7, 7, 7})) + Entry("age", Ints({7})) + Entry("z", Ints({7, 7})));
  const Parsed out = Parse(config, {good, bad, good}, {.skip_bad_records = true});
  EXPECT_THAT(out.result.valid, ElementsAre(1, 0, 1));
  EXPECT_THAT(out.ints("age"), ElementsAre(2, 0, 2));
  EXPECT_THAT(out.ints("z"), ElementsAre(9, 9, 9));
  EXPECT_THAT(out.ints("a/dense_shape"), ElementsAre(3, 1));
  EXPECT_EQ(out.result.statistics.features[0], (FeatureCounts{.values = 2}));
  EXPECT_EQ(out.result.statistics.features[2].missing, 2U);
}

TEST_P(RefusalTest, SkipSurvivesARecordOfManyBadStepsOrItems) {
  const std::string wide = R"({ name: "v" dtype: "float32" )";
  const std::string row = Floats(std::vector<float>(1024));
  std::string items;
  for (int i = 0; i < 100'000; ++i) items += Item("");
  const std::vector<std::array<std::string, 3>> cases = {
      {"feature_lists " + wide + "padded { shape: 1024 } }", Lists(Entry("v", Steps({row}))),
       Lists(Entry("v", Steps(std::vector<std::string>(100'000))))},
      {"item_features " + wide + "fixed { shape: 1024 } }", Item(Entry("v", row)), items}};
  for (const auto& [config, good, bad] : cases) {
    const Parsed out =
        Parse(config, {good, bad, good}, {.skip_bad_records = true, .max_output_bytes = 1 << 20});
    EXPECT_THAT(out.result.valid, ElementsAre(1, 0, 1));
    EXPECT_THAT(out["v"].shape, ElementsAre(3, 1, 1024));
  }
}

TEST_P(RefusalTest, SkipCapsItsErrorsButCountsThemAll) {
  const Parsed out = Parse(kRequired, std::vector<std::string>(300), {.skip_bad_records = true});
  EXPECT_EQ(out.result.refusals.errors.size(), Refusals::kMaxErrors);
  EXPECT_EQ(out.result.refusals.by_reason[v1::REASON_MISSING], 300U);
}

TEST_P(RefusalTest, HugeOutputIsRefusedBeforeItIsAllocated) {
  std::vector<std::string> records(100'000);
  records[0] = Example(Entry("a", Ints(std::vector<int64_t>(300'000))));
  const std::vector<std::string> configs = {
      R"(features { name: "a" dtype: "int64" padded { allow_missing: true } })",
      R"(features { name: "a" dtype: "int64" fixed { shape: 300000 } })",
      // Its string offsets would overflow int32.
      R"(features { name: "s" dtype: "string" fixed { default { strings: ")" +
          std::string(30'000, 'x') + "\" } } }"};
  for (const std::string& config : configs) {
    size_t allocated = 0;
    const auto count = [&](size_t bytes) { return (allocated += bytes) > 0; };
    EXPECT_EQ(Parse(config, records, {.max_output_bytes = SIZE_MAX, .reserve_memory = count})
                  .error()
                  .limit(),
              "max_output_bytes");
    EXPECT_LT(allocated, size_t{16} << 20);
  }
}

TEST_P(RefusalTest, RowIdCannotAskForMoreRowsThanFit) {
  const Parsed out =
      Parse(R"(features { name: "v" dtype: "int64" ragged { partitions { value_rowids: "i" } } })",
            {Example(Entry("v", Ints({1})) + Entry("i", Ints({int64_t{1} << 40})))});
  EXPECT_EQ(out.error().reason(), v1::REASON_PARTITION);
}

TEST_P(RefusalTest, AnyAllocationMayBeRefused) {
  const std::string config =
      R"(features { name: "a" dtype: "int32" decode: "int64" sparse { index_keys: "i" size: 9 } }
                                features { name: "r" dtype: "uint8" decode: "raw" var_len {} }
                                feature_lists { name: "l" dtype: "float32" ragged {} }
                                feature_lists { name: "s" dtype: "string" })";
  const std::string record =
      Example(Entry("a", Ints({1, 2})) + Entry("i", Ints({2, 1})) +
              Entry("r", Strings({"bytes"}))) +
      Lists(Entry("l", Steps({Floats({1, 2})})) + Entry("s", Steps({Strings({"x"})})));
  for (int allowed = 0;; ++allowed) {
    int left = allowed;
    const Parsed out = Parse(config, std::vector(50, record),
                             {.reserve_memory = [&](size_t) { return left-- > 0; }});
    if (left >= 0) {
      EXPECT_TRUE(out.status.ok());
      EXPECT_GT(allowed, 10);
      break;
    }
    ASSERT_EQ(out.error().reason(), v1::REASON_OVERLOADED) << allowed;
  }
}

TEST_P(RefusalTest, CancellationStopsTheParse) {
  int polls = 0;
  EXPECT_TRUE(absl::IsCancelled(
      Parse(kInts, std::vector<std::string>(500'000), {.cancelled = [&] { return ++polls == 3; }})
          .status));
  EXPECT_EQ(polls, 3);
}

}  // namespace
}  // namespace exparse::testing
