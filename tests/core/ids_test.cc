// Values to IDs, and the decodes of bytes. The expected hashes are TensorFlow's.

#include "absl/strings/str_cat.h"
#include "core/config/canonical.h"
#include "core/steps/fingerprint.h"
#include "tests/support/heap_watch.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

TEST(FingerprintTest, IsFrozenAtEveryRangeOfLength) {
  std::string text;
  uint64_t all = 0;
  for (size_t size = 0; size <= 300; ++size) {
    all = all * 31 + Fingerprint64(text);
    text += static_cast<char>(size * 167 + 200);
  }
  EXPECT_EQ(all, 11276209350415109380U);
}

TEST(IdsTest, PlanIsChargedForItsVocabulary) {
  v1::Config config;
  v1::FeatureSpec& spec = *config.add_features();
  spec.set_name("word");
  spec.set_dtype("string");
  for (int i = 0; i < 50'000; ++i)
    spec.add_vocabulary(std::string(static_cast<size_t>(i % 30), 'w') + std::to_string(i));
  ASSERT_TRUE(Plan::Compile(config).ok());  // Libraries build their tables on first use.
  const HeapWatch heap;
  const auto plan = Plan::Compile(config).value();
  EXPECT_GE(plan->MemoryBytes(), heap.held());
}

TEST(IdsTest, FeaturesWithTheSameWordsShareThem) {
  v1::Config config;
  v1::FeatureSpec& first = *config.add_features();
  first.set_name("query");
  first.set_dtype("string");
  for (int i = 0; i < 50'000; ++i) first.add_vocabulary(absl::StrCat("word ", i));
  const size_t alone = Plan::Compile(config).value()->MemoryBytes();
  for (const char* name : {"title", "body"}) (*config.add_features() = first).set_name(name);
  const auto plan = Plan::Compile(config).value();
  EXPECT_LT(plan->MemoryBytes(), alone + 10'000);
  EXPECT_EQ(ConfigId(plan->config()), plan->id());
  EXPECT_EQ(plan->config().features(2).vocabulary_size(), 50'000);
}

TEST(IdsTest, CrossOverTheLimitIsRefusedBeforeItIsBuilt) {
  for (const int inputs : {2, 16}) {
    std::string config = R"(features { name: "x" hash_buckets: 9 cross {)";
    for (int i = 0; i < inputs; ++i) config += R"(inputs { key: "k" dtype: "int64" var_len {} })";
    const std::vector<std::string> records = {
        Example(Entry("k", Ints(std::vector<int64_t>(4096, 1))))};
    Result result;
    const absl::Status status = Parser().Parse(*PlanOf(config + "} }"), RecordBatch(records),
                                               {.max_output_bytes = 64 << 20}, result);
    EXPECT_EQ(ErrorOf(status).limit(), "max_output_bytes");
    EXPECT_LT(result.cost.bytes, size_t{4} << 20);
  }
}

TEST(IdsTest, LongDefaultIsHashedOnce) {
  const auto plan = PlanOf(
      R"(features { name: "a" dtype: "string" hash_buckets: 9 fixed { default { strings: ")" +
      std::string(100'000, 'x') + "\" } } }");
  const std::vector<std::string> records(10'000);
  Result result;
  ASSERT_TRUE(Parser().Parse(*plan, RecordBatch(records), {}, result).ok());
  EXPECT_LT(result.cost.work, 200 * records.size());
}

TEST(IdsTest, OneLongStringCannotBeReadWithoutEnd) {
  const std::string padding = Field(15, std::string(1'000'000, 'x'));
  const std::vector<std::string> records = {
      Example(Entry("k", Strings({"\x08\x03" + Field(2, Field(2, "")) + padding})))};
  for (const char* option :
       {R"(dtype: "string" hash_buckets: 9)", R"(dtype: "int32" decode: "tensor")"}) {
    std::string config;
    for (int i = 0; i < 1000; ++i)
      config += absl::StrCat("features { name: '", i, "' key: 'k' var_len {} ", option, " }");
    Result result;
    const absl::Status status = Parser().Parse(*PlanOf(config), RecordBatch(records),
                                               {.max_output_bytes = 1 << 20}, result);
    EXPECT_EQ(ErrorReason(status), v1::REASON_LIMIT) << option;
  }
}

}  // namespace
}  // namespace exparse::testing
