// The tensors of each layout and option, against values worked out by hand.

#include <cmath>

#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

EXPARSE_ON_BOTH_PATHS(LayoutTest);

TEST_P(LayoutTest, FixedTakesItsDefaultWhenAbsentOrKindless) {
  const Parsed out =
      Parse(R"(features { name: "a" dtype: "int64" fixed { shape: 2 default { ints: [8, 9] } } })",
            {Example(Entry("a", Ints({-1, 300}))), "", Example(Entry("a", ""))});
  EXPECT_THAT(out["a"].shape, ElementsAre(3, 2));
  EXPECT_THAT(out.ints("a"), ElementsAre(-1, 300, 8, 9, 8, 9));
}

TEST_P(LayoutTest, PaddedStridesAndPads) {
  const Parsed out = Parse(
      R"(features { name: "a" dtype: "string" padded { shape: 2 allow_missing: true pad { strings: "-" } } })",
      {Example(Entry("a", Strings({"a", "b", "c", ""}))), ""});
  EXPECT_THAT(out["a"].shape, ElementsAre(2, 2, 2));
  EXPECT_THAT(out.strings("a"), ElementsAre("a", "b", "c", "", "-", "-", "-", "-"));
}

TEST_P(LayoutTest, VarLenHasIndicesOrOnRequestRowSplits) {
  const std::string config =
      R"(features { name: "a" dtype: "int64" var_len { names { indices: "where" } } })";
  const std::vector<std::string> records = {Example(Entry("a", Ints({5, 6}))), "",
                                            Example(Entry("a", Ints({7})))};
  const Parsed out = Parse(config, records);
  EXPECT_THAT(out.ints("where"), ElementsAre(0, 0, 0, 1, 2, 0));
  EXPECT_THAT(out.ints("a/values"), ElementsAre(5, 6, 7));
  EXPECT_THAT(out.ints("a/dense_shape"), ElementsAre(3, 2));
  const Parsed compact = Parse(config, records, {.compact_indices = true});
  EXPECT_THAT(compact.ints("where"), ElementsAre(0, 2, 2, 3));
}

TEST_P(LayoutTest, SparseSortsEachRecordAndKeepsEqualIndicesInOrder) {
  const Parsed out =
      Parse(R"(features { name: "x" key: "v" dtype: "int64" sparse { index_keys: "i" size: 9 } })",
            {Example(Entry("i", Ints({4, 1, 4})) + Entry("v", Ints({10, 20, 30})))});
  EXPECT_THAT(out.ints("x/indices"), ElementsAre(0, 1, 0, 4, 0, 4));
  EXPECT_THAT(out.ints("x/values"), ElementsAre(20, 10, 30));
  EXPECT_THAT(out.ints("x/dense_shape"), ElementsAre(1, 9));
}

TEST_P(LayoutTest, RaggedNestsItsPartitions) {
  const Parsed out = Parse(
      R"(features { name: "v" dtype: "int64" ragged { partitions { row_lengths: "n" } partitions { uniform_row_length: 2 } } })",
      {Example(Entry("v", Ints({1, 2, 3, 4, 5, 6})) + Entry("n", Ints({2, 0, 1}))), ""});
  EXPECT_THAT(out["v/values"].shape, ElementsAre(3, 2));
  EXPECT_THAT(out["v/row_splits_0"].values<int32_t>(), ElementsAre(0, 3, 3));
  EXPECT_THAT(out["v/row_splits_1"].values<int32_t>(), ElementsAre(0, 2, 2, 3));
}

TEST_P(LayoutTest, FeatureListsHaveLengthsAndThreeColumnIndices) {
  const std::string list = Steps({Ints({1}), Ints({2})});
  const Parsed out = Parse(
      R"(feature_lists { name: "d" dtype: "int64" padded { allow_missing: true pad { ints: -1 } } }
                              feature_lists { name: "s" dtype: "int64" var_len {} })",
      {"", Lists(Entry("d", list) + Entry("s", Steps({"", Ints({7, 8})})))});
  EXPECT_THAT(out.ints("d"), ElementsAre(-1, -1, 1, 2));
  EXPECT_THAT(out.ints("d/lengths"), ElementsAre(0, 2));
  EXPECT_THAT(out.ints("s/indices"), ElementsAre(1, 1, 0, 1, 1, 1));
}

TEST_P(LayoutTest, RankingPaddingTakesTheDefaultAndIsNotMissing) {
  const Parsed out =
      Parse(R"(features { name: "q" dtype: "int64" }
                              item_features { name: "r" dtype: "int64" }
                              item_features { name: "s" dtype: "int64" fixed { default { ints: 7 } } })",
            {Item(Entry("r", Ints({1}))) + Item(Entry("r", Ints({2})) + Entry("s", Ints({3}))) +
                 ListContext(Entry("q", Ints({5}))),
             ListContext(Entry("q", Ints({6})))});
  EXPECT_THAT(out.ints("q"), ElementsAre(5, 6));
  EXPECT_THAT(out.ints("r"), ElementsAre(1, 2, 0, 0));
  EXPECT_THAT(out.ints("s"), ElementsAre(7, 3, 7, 7));
  EXPECT_THAT(out.ints("list_sizes"), ElementsAre(2, 0));
  EXPECT_EQ(out.result.statistics.features[1].missing, 0U);
  EXPECT_EQ(out.result.statistics.features[2].missing, 1U);
  EXPECT_THAT(out.result.statistics.features_per_record, ElementsAre(4, 1));
}

TEST_P(LayoutTest, SingleDropsTheBatchDimension) {
  const std::string config =
      R"(features { name: "a" dtype: "int64" } features { name: "b" key: "a" dtype: "int64" var_len {} })";
  const Parsed out = Parse(config, {Example(Entry("a", Ints({4})))}, {.single = true});
  EXPECT_THAT(out["a"].shape, IsEmpty());
  EXPECT_THAT(out["b/indices"].shape, ElementsAre(1, 1));
  EXPECT_EQ(Parse(config, {"", ""}, {.single = true}).error().reason(), v1::REASON_INVALID_REQUEST);
}

TEST_P(LayoutTest, EmptyBatchNeedsNoRequiredFeature) {
  const Parsed out = Parse(
      R"(kind: "sequence_example" features { name: "a" dtype: "string" fixed { shape: 3 } })", {});
  EXPECT_THAT(out["a"].shape, ElementsAre(0, 3));
}

TEST_P(LayoutTest, FloatsKeepTheirBits) {
  const std::string signalling_nan("\x01\x00\x80\x7f", 4);
  const Parsed out = Parse(R"(features { name: "a" dtype: "float32" })",
                           {Example(Entry("a", Field(2, Field(1, signalling_nan))))});
  EXPECT_EQ(out["a"].content, signalling_nan);
}

TEST_P(LayoutTest, DecodeConvertsStoredValues) {
  const Parsed out = Parse(R"(features { name: "f" dtype: "float32" decode: "int64" }
                              features { name: "n" dtype: "int32" decode: "int64" }
                              features { name: "r" dtype: "int16" decode: "raw" fixed { shape: 2 } })",
                           {Example(Entry("f", Ints({3})) + Entry("n", Ints({INT32_MIN})) +
                                    Entry("r", Strings({"\x01\x02\xff\xff"}))),
                            Example(Entry("f", Floats({0.5F})) + Entry("n", Ints({INT32_MAX})) +
                                    Entry("r", Strings({"ab", "cd"})))});
  EXPECT_THAT(out["f"].values<float>(), ElementsAre(3.0F, 0.5F));
  EXPECT_THAT(out["n"].values<int32_t>(), ElementsAre(INT32_MIN, INT32_MAX));
  EXPECT_THAT(out["r"].values<int16_t>(), ElementsAre(0x0201, -1, 0x6261, 0x6463));
}

TEST_P(LayoutTest, BigEndianValuesAreSwappedAndDefaultsAreNot) {
  const Parsed out = Parse(
      R"(features { name: "f" dtype: "float32" decode: "raw" big_endian: true fixed { default { floats: 2 } } }
         features { name: "n" key: "f" dtype: "int16" decode: "raw" big_endian: true var_len {} })",
      {Example(Entry("f", Strings({std::string("\x3f\xc0\0\0", 4)}))), ""});
  EXPECT_THAT(out["f"].values<float>(), ElementsAre(1.5F, 2.0F));
  EXPECT_THAT(out["n/values"].values<int16_t>(), ElementsAre(0x3fc0, 0));
}

TEST_P(LayoutTest, EmptyAsMissingTakesAnyTypeOfEmptyList) {
  const Parsed out = Parse(
      R"(features { name: "a" dtype: "int64" empty_as_missing: true fixed { default { ints: 7 } } })",
      {Example(Entry("a", Ints({}))), Example(Entry("a", Strings({})))});
  EXPECT_THAT(out.ints("a"), ElementsAre(7, 7));
  EXPECT_EQ(out.result.statistics.features[0].missing, 2U);
}

TEST_P(LayoutTest, StatisticsCountOnlyWhatWasRead) {
  const std::string record = Example(Entry("a", Floats({NAN, 0.1F})) + Entry("other", ""));
  const Parsed out = Parse(R"(value_statistics: true
                              features { name: "a" dtype: "float32" range { max: 0.1 } fixed { shape: 2 default { floats: [nan, 5] } } })",
                           {record + record, "", Example(Entry("a", Floats({INFINITY, 3})))});
  const Statistics& statistics = out.result.statistics;
  EXPECT_THAT(statistics.features_per_record, ElementsAre(2, 0, 1));
  EXPECT_THAT(statistics.values_per_record, ElementsAre(2, 0, 2));
  EXPECT_EQ(statistics.features[0],
            (FeatureCounts{.missing = 1, .values = 4, .nan = 1, .infinite = 1, .out_of_range = 2}));
  EXPECT_EQ(statistics.moments[0].count, 2U);
  EXPECT_NEAR(statistics.moments[0].sum, 3.1, 1e-6);
  EXPECT_NEAR(statistics.moments[0].sum_of_squares, 9.01, 1e-6);
}

}  // namespace
}  // namespace exparse::testing
