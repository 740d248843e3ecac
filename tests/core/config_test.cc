#include <google/protobuf/wrappers.pb.h>

#include <set>

#include "core/config/canonical.h"
#include "core/message_converter.h"
#include "core/survey/record_kind.h"
#include "exparse/v1/service.pb.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

TEST(ConfigTest, BadFeatureIsRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"(dtype: "complex64")", "unsupported dtype"},
      {R"(dtype: "int32")", "need decode"},
      {R"(dtype: "string" decode: "raw")", "integer or floating"},
      {R"(dtype: "float64" decode: "int64")", "float32, bool or another integer"},
      {R"(dtype: "int64" decode: "zip")", "unknown decode"},
      {R"(dtype: "int64" big_endian: true)", "needs decode \"raw\""},
      {R"(dtype: "int64" fixed { shape: 3 default { ints: [1, 2] } })",
       "has 2 values, but needs 3"},
      {R"(dtype: "int64" fixed { default { floats: 1.5 } })", "has floats"},
      {R"(dtype: "int64" fixed { default { strings: "1" } })", "has strings"},
      {R"(dtype: "string" fixed { default { ints: 1 } })", "has numbers"},
      {R"(dtype: "float32" fixed { default { ints: 1 floats: 1 } })", "just one of"},
      {R"(dtype: "uint8" decode: "raw" fixed { default { ints: 256 } })", "does not fit uint8"},
      {R"(dtype: "int64" fixed { shape: -1 })", "unknown or negative dimension"},
      {R"(dtype: "int64" fixed { shape: [0, 1099511627776, 1099511627776] })", "overflows"},
      {R"(dtype: "int64" padded { shape: 0 allow_missing: true })", "no elements"},
      {R"(dtype: "int64" padded {})", "allow_missing"},
      {R"(dtype: "int64" padded { allow_missing: true pad { ints: [1, 2] } })", "scalar"},
      {R"(dtype: "int64" sparse {})", "index keys"},
      {R"(dtype: "int64" sparse { index_keys: "i" })", "0 sizes"},
      {R"(dtype: "int64" sparse { index_keys: "i" size: -2 })", "negative"},
      {R"(dtype: "float32" sparse { index_keys: "x" size: 2 })", "both float32 and int64"},
      {R"(dtype: "int64" ragged { row_splits_dtype: "int8" })", "int32 or int64"},
      {R"(dtype: "int64" ragged { partitions {} })", "empty"},
      {R"(dtype: "int64" ragged { partitions { uniform_row_length: 0 } })", "positive"},
      {R"(dtype: "int64" var_len { names { indices: "n" values: "n" } })", "used twice"},
  };
  for (const auto& [body, cause] : cases) {
    EXPECT_THAT(ProblemIn("# A comment.\nfeatures { name: \"x\" " + body + " }"),
                ::testing::AllOf(::testing::StartsWith("f:2: feature \"x\": "), HasSubstr(cause)));
  }
}

TEST(ConfigTest, BadConfigIsRefused) {
  const std::string x = R"({ name: "x" dtype: "int64" })";
  EXPECT_THAT(ProblemIn(""), HasSubstr("no features"));
  EXPECT_THAT(ProblemIn("features " + x + "features " + x), HasSubstr("used twice"));
  EXPECT_THAT(ProblemIn("feature_lists " + x + "item_features " + x), HasSubstr("both"));
  EXPECT_THAT(ProblemIn("kind: 'csv' features " + x), HasSubstr("unknown kind"));
  EXPECT_THAT(ProblemIn("kind: 'example' feature_lists " + x),
              HasSubstr("need kind sequence_example"));
  EXPECT_THAT(ProblemIn(R"(feature_lists { name: "x" dtype: "int64" fixed {} })"),
              HasSubstr("must be padded"));
  EXPECT_THAT(
      ProblemIn(
          R"(value_statistics: true features { name: "x" dtype: "int64" range { min: 2 max: 1 } })"),
      HasSubstr("empty"));

  v1::Config newer;
  ASSERT_TRUE(newer.ParseFromString(Field(2, Field(3, "int64") + Field(99, "an option"))));
  EXPECT_THAT(std::string(Plan::Compile(newer).status().message()), HasSubstr("does not know"));
}

TEST(ConfigTest, IdFollowsMeaningAndNotSpelling) {
  const std::string id = IdOf(
      R"(features { name: "a" dtype: "float32" fixed { default { ints: 1 } } } features { name: "b" dtype: "string" })");
  EXPECT_EQ(
      id,
      IdOf(
          "\xEF\xBB\xBF\r\n"
          R"({"kind": "Example", "features": [{"name": "b", "key": "b", "dtype": "STRING", "fixed": {}},)"
          "\r\n"
          R"({"name": "a", "dtype": "float32", "fixed": {"default": {"floats": [1.00000000001]}}}]})"));
  EXPECT_NE(
      id,
      IdOf(
          R"(features { name: "a" dtype: "float32" fixed { default { ints: 2 } } } features { name: "b" dtype: "string" })"));
}

// Users store configs and IDs. If this fails, mend the code and not the test.
TEST(ConfigTest, StoredConfigKeepsItsId) {
  const auto plan = PlanOf(R"(
      value_statistics: true
      features { name: "a" key: "" dtype: "int16" decode: "raw" empty_as_missing: true range { min: 0 }
                 fixed { shape: 2 default { ints: [-1, 2] } } }
      features { name: "b" dtype: "string" padded { allow_missing: true pad { bytes: "\xff" } } }
      features { name: "c" dtype: "float32" fixed { default { floats: 0.1 } } }
      features { name: "d" dtype: "int64" sparse { index_keys: "i" size: 3 already_sorted: true names { values: "v" } } }
      feature_lists { name: "e" dtype: "int64" ragged { partitions { row_lengths: "n" } partitions { uniform_row_length: 2 } } }
      feature_lists { name: "f" dtype: "string" var_len {} })");
  EXPECT_EQ(plan->id(), "29a63bdef1a660432bc5b164d08030b15b484343331cc0d989009c5f881c1946");
  EXPECT_EQ(IdOf(ConfigToJson(plan->config())), plan->id());
  EXPECT_GT(plan->MemoryBytes(), plan->config().ByteSizeLong());
}

TEST(ConfigTest, TensorsOfOneNameKeepTheirId) {
  EXPECT_EQ(IdOf(R"(features { name: "tags" dtype: "string" var_len {} }
                    features { name: "tags/values" dtype: "int64" })"),
            "6fb3cc957b7215f3efe4ea405c40f873d39e8757e85cf8a2a28ba2586adeea21");
}

TEST(ConfigTest, IdTakesFieldsOfEveryType) {
  namespace pb = google::protobuf;
  std::set<std::string> ids;
  const auto add = [&](auto message, auto value) {
    message.set_value(value);
    ids.insert(ConfigId(message));
  };
  add(pb::FloatValue(), 1.5F);
  add(pb::Int32Value(), -1);
  add(pb::UInt32Value(), 2U);
  add(pb::UInt64Value(), uint64_t{3});
  for (const v1::Reason reason : {v1::REASON_DTYPE, v1::REASON_SHAPE}) {
    v1::Error error;
    error.set_reason(reason);
    ids.insert(ConfigId(error));
  }
  v1::RecordStatistics repeated;
  repeated.add_features(4);
  ids.insert(ConfigId(repeated));
  EXPECT_EQ(ids.size(), 7U);
}

// A map's order is arbitrary, and so would the ID be.
TEST(ConfigTest, HasNoMap) {
  const google::protobuf::FileDescriptor& file = *v1::Config::descriptor()->file();
  for (int i = 0; i < file.message_type_count(); ++i) {
    for (int j = 0; j < file.message_type(i)->field_count(); ++j)
      EXPECT_FALSE(file.message_type(i)->field(j)->is_map());
  }
}

TEST(ConfigFileTest, ErrorsGiveTheLine) {
  const std::string start = "{\n  \"features\": [\n    {\"name\": \"a\", \"dtype\": \"int64\"},\n";
  const std::vector<std::array<std::string, 3>> cases = {
      {start + "  ]\n}", "f:4: ", "syntax error"},
      {start + "{\"name\": \"b\", \"dtipe\": \"int64\"}]}", "f:4: ", "dtipe"},
      {start + "\n{\"name\": \"b\", \"dtype\": \"int\"}]}", "f:5: ", "unsupported dtype"},
      {start + "{}],\n\"feature\": []}", "f:5: ", "unknown field \"feature\""},
      {"features {\r\n  name: 'a'\r\n  dtipe: 'int64'\r\n}", "f:3: ", "dtipe"},
      {start + "{\"dtype\": \"int64\"}]}", "f:4: ", "has no name"},
      {start + "\n{\"name\": 3}]}", "f:5: ", "3"},
      {start + "{\"name\": null, \"dtype\": \"int64\"}]}", "f:4: ", "has no name"},
      {start + "{\"vocabulary\": [\"a\",\nnull]}]}", "f:5: ", "a list cannot hold null"},
      {"// A comment.\n" + start + "{}]}", "f:1: ", "last read: '/'"},
      {"\nfeaturez {}", "f:2: ", "featurez"},
      {std::string("\xFF\xFE{\0", 4), "f:1: ", "UTF-8"},
  };
  for (const auto& [text, place, cause] : cases) {
    EXPECT_THAT(ProblemIn(text), ::testing::AllOf(::testing::StartsWith(place), HasSubstr(cause)));
  }
  EXPECT_THAT(std::string(CompileConfigFile("/no/such.json").status().message()),
              HasSubstr("No such file"));
}

TEST(RecordKindTest, TellsTheKindsApart) {
  const std::string entry = Entry("a", Ints({1}));
  EXPECT_EQ(GuessRecordKind(Example(entry)), RecordKind::kExample);
  EXPECT_EQ(GuessRecordKind(Lists(Entry("a", Steps({Ints({1})})))), RecordKind::kSequenceExample);
  EXPECT_EQ(GuessRecordKind(Item(entry)), RecordKind::kExampleList);
  EXPECT_EQ(GuessRecordKind(ListContext(entry)), RecordKind::kExampleList);
  EXPECT_EQ(GuessRecordKind(""), std::nullopt);
}

TEST(MessageConverterTest, ConvertsMessagesOfThePlansKind) {
  const auto plan = PlanOf(R"(features { name: "a" dtype: "int64" })");
  std::vector<v1::Example> examples(1);
  Result result;
  EXPECT_EQ(ErrorOf(ConvertMessages(*plan, examples, {}, result)).reason(), v1::REASON_MISSING);
  (*examples[0].mutable_features()->mutable_feature())["a"].mutable_int64_list()->add_value(4);
  ASSERT_TRUE(ConvertMessages(*plan, examples, {}, result).ok());
  EXPECT_THAT(result.Find("a")->values<int64_t>(), ElementsAre(4));
  EXPECT_EQ(result.Find("b"), nullptr);
  EXPECT_EQ(
      ErrorOf(ConvertMessages(*plan, std::vector<v1::SequenceExample>(), {}, result)).reason(),
      v1::REASON_INVALID_REQUEST);
}

}  // namespace
}  // namespace exparse::testing
