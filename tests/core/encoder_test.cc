#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/encoder.h"
#include "core/error.h"
#include "tests/support/encoder_oracle.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

TEST(EncoderTest, RandomColumnsGiveLibprotobufsBytesAndParseBack) {
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    Choices choices(seed);
    ASSERT_EQ(CheckRandomColumns(choices), std::nullopt) << "seed " << seed;
  }
}

TEST(EncoderTest, RefusesWhatARecordCannotHoldByColumnAndRow) {
  const std::vector<uint64_t> counts = {1, 2, 3, uint64_t{1} << 63};
  const std::vector<double> sizes = {0, 0, 1e39, 0};
  const std::vector<int64_t> splits = {0, 2, 2, 4};
  for (const NamedColumn& column :
       {ColumnOf<uint64_t>("x", counts, splits), ColumnOf<double>("x", sizes, splits)}) {
    const v1::Error error = ErrorOf(EncodeRecords({.rows = 3, .features = {column}}).status());
    EXPECT_EQ(error.feature(), "x");
    EXPECT_EQ(error.record_index(), 2);
    EXPECT_THAT(error.message(), HasSubstr("outside the range"));
  }
}

TEST(EncoderTest, RefusesColumnsThatDoNotFitTogether) {
  const std::vector<float> values = {1, 2};
  const auto problem = [](const ColumnBatch& batch) {
    return std::string(EncodeRecords(batch).status().message());
  };
  const NamedColumn x = ColumnOf<float>("x", values);
  EXPECT_THAT(problem({.rows = 3, .features = {x}}), HasSubstr("2 rows"));
  EXPECT_THAT(problem({.rows = 2, .features = {x, x}}), HasSubstr("two columns"));
  EXPECT_THAT(problem({.rows = 2, .feature_lists = {x}}), HasSubstr("level"));
  EXPECT_THAT(problem({.rows = 2, .features = {ColumnOf<float>("\xff", values)}}),
              HasSubstr("UTF-8"));
  EXPECT_THAT(problem({.rows = 1, .features = {ColumnOf<float>("x", values, {0, 3})}}),
              HasSubstr("do not fit"));
}

TEST(EncoderTest, RankingListHasItsItemsAndThenItsContext) {
  const std::vector<uint8_t> grades = {3, 200};
  const EncodedRecords items =
      EncodeRecords({.rows = 2, .features = {ColumnOf<uint8_t>("g", grades)}}).value();
  const std::string query = Entry("q", Strings({"boots"}));
  EXPECT_EQ(EncodeExampleList(Example(query), items).value(),
            Item(Entry("g", Ints({3}))) + Item(Entry("g", Ints({200}))) + ListContext(query));
}

}  // namespace

}  // namespace exparse::testing
