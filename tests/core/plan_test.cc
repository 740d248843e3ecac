#include <google/protobuf/text_format.h>
#include <malloc.h>

#include "absl/base/config.h"
#include "absl/strings/str_cat.h"
#include "core/base/allowance.h"
#include "core/compile/compiler.h"
#include "tests/support/heap_watch.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

TEST(PlanTest, DescribesItsFeaturesAndShapes) {
  const auto plan = PlanOf(R"(
      features { name: "a" dtype: "float32" fixed { shape: [2, 3] } }
      features { name: "b" dtype: "int64" sparse { index_keys: ["i", "j"] size: [4, 5] } }
      feature_lists { name: "c" dtype: "string" padded { shape: 7 allow_missing: true } }
      feature_lists { name: "d" dtype: "int64" ragged { partitions { uniform_row_length: 2 } } })");
  std::vector<std::vector<int64_t>> shapes;
  shapes.reserve(plan->tensors().size());
  for (size_t i = 0; i < plan->tensors().size(); ++i) shapes.push_back(plan->ShapeOf(i));
  constexpr int64_t kBatch = Plan::kBatch;
  constexpr int64_t kVaries = Plan::kVaries;
  EXPECT_EQ(shapes, (std::vector<std::vector<int64_t>>{{kBatch, 2, 3},
                                                       {kVaries},
                                                       {kVaries, 3},
                                                       {3},
                                                       {kBatch, kVaries, 7},
                                                       {kBatch},
                                                       {kVaries, 2},
                                                       {Plan::kBatchPlusOne},
                                                       {kVaries}}));
  const FeatureInfo& list = plan->features()[2];
  EXPECT_EQ(std::tuple(list.spec->name(), list.section, list.dtype, list.required,
                       list.first_tensor, list.tensor_count),
            std::tuple("c", v1::SECTION_FEATURE_LISTS, v1::DATA_TYPE_STRING, false, 4U, 2U));
  EXPECT_TRUE(plan->features()[0].required);
}

TEST(PlanTest, ResultOutlivesItsPlanParserAndRecords) {
  Result result;
  ASSERT_TRUE(
      Parser()
          .Parse(*PlanOf(R"(features { name: "a long feature name" dtype: "string" })"),
                 RecordBatch(std::vector{Example(Entry("a long feature name", Strings({"x"})))}),
                 {}, result)
          .ok());
  const Result moved = std::move(result);
  EXPECT_EQ(moved.Find("a long feature name")->string(0), "x");
}

// Serialized configs, each large or small in its own way.
std::vector<std::string> ConfigsOfEveryShape() {
  const auto many = [](int count, const std::string& prefix, const std::string& rest) {
    std::string text;
    for (int i = 0; i < count; ++i)
      absl::StrAppend(&text, "features { name: '", prefix, i, "' ", rest, "}");
    return text;
  };
  std::string strings = "''";
  std::string ints = "1";
  for (int i = 1; i < 20'000; ++i) strings += ",''", ints += ",1";
  std::string partitions;
  for (int i = 0; i < 16; ++i)
    absl::StrAppend(&partitions, "partitions { row_lengths: 'p", i, "' }");
  std::vector<std::string> configs;
  for (const std::string& text :
       {many(1, "f", "dtype: 'int64' var_len {}"), many(2000, "f", "dtype: 'int64'"),
        many(1025, "a/feature/with/a/long/name/", "dtype: 'string' var_len {}"),
        many(500, "f", "dtype: 'string' fixed { default { strings: 'none' } }"),
        many(20, std::string(5000, 'n'), "dtype: 'float32' ragged {" + partitions + "}"),
        many(1, "f",
             "dtype: 'string' fixed { shape: 20000 default { strings: [" + strings + "] } }"),
        many(1, "f", "dtype: 'float32' fixed { shape: 20000 default { ints: [" + ints + "] } }")}) {
    v1::Config config;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &config));
    configs.push_back(config.SerializeAsString());
  }
  return configs;
}

absl::StatusOr<std::shared_ptr<const Plan>> CompileBytes(const std::string& config,
                                                         Allowance& allowance) {
  Meter meter(allowance);
  const auto size = MeasureMessage(config, *v1::Config::descriptor(), meter);
  auto decoded = size.ok() ? DecodeConfig(config, *size, meter) : size.status();
  auto checked = decoded.ok() ? CheckConfig(*std::move(decoded), meter) : decoded.status();
  return checked.ok() ? BuildPlan(*std::move(checked), meter) : checked.status();
}

TEST(PlanTest, IsChargedWhatItReallyTakes) {
  for (const std::string& config : ConfigsOfEveryShape()) {
    SCOPED_TRACE(config.size());
    Allowance warming;
    ASSERT_TRUE(CompileBytes(config, warming).ok());
#if defined(ABSL_HAVE_ADDRESS_SANITIZER)
    Allowance allowance;
    const HeapWatch heap;
    ASSERT_TRUE(CompileBytes(config, allowance).ok());
    EXPECT_LE(heap.peak(), allowance.taken() + 16'384);
#elif !defined(ABSL_HAVE_THREAD_SANITIZER) && __GLIBC_PREREQ(2, 33)
    // Several, since malloc counts the blocks in its own cache as in use.
    std::vector<std::shared_ptr<const Plan>> plans(config.size() < 100 ? 200 : 3);
    const auto in_use = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    const size_t before = in_use();
    for (auto& plan : plans) plan = CompileBytes(config, warming).value();
    const size_t held = (in_use() - before) / plans.size();
    EXPECT_LE(held, plans[0]->MemoryBytes());
    EXPECT_GE(held, plans[0]->MemoryBytes() * 2 / 3);
#endif
  }
}

TEST(PlanTest, CompilingCanBeCancelledAtAnyPoint) {
  const std::string config = ConfigsOfEveryShape()[1];
  for (int last = 1;; ++last) {
    int left = last;
    const Allowance::Poll poll = [&] { return --left <= 0; };
    Allowance allowance(SIZE_MAX, nullptr, &poll);
    const absl::Status status = CompileBytes(config, allowance).status();
    if (left > 0) {
      EXPECT_TRUE(status.ok());
      EXPECT_GT(last, 20);
      break;
    }
    ASSERT_TRUE(absl::IsCancelled(status)) << last;
  }
}

#ifndef NDEBUG
TEST(PreconditionDeathTest, IsAssertedInDebugBuilds) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const TensorInfo info{"a", "a", v1::SECTION_FEATURES, v1::ROLE_VALUES, v1::DATA_TYPE_INT64};
  const Tensor tensor{&info, {}, {}, nullptr};
  EXPECT_DEATH(tensor.values<double>(), "IsElementOf");
  EXPECT_DEATH(tensor.string(0), "string_offsets");
  EXPECT_DEATH(Buffer().Resize(1), "capacity");
}
#endif

}  // namespace
}  // namespace exparse::testing
