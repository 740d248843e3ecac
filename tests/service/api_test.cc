// The API with no transport in front of it.

#include "service/api/api.h"

#include <future>

#include "core/base/allowance.h"
#include "exparse/v1/service.pb.h"
#include "service/process/resources.h"
#include "tests/support/parsing.h"
#include "tests/support/random_case.h"

namespace exparse::testing {
namespace {

class ApiTest : public ::testing::Test {
 protected:
  // The request arrives in pieces of `step` bytes.
  absl::StatusOr<std::string> Ask(Method method, const std::string& request,
                                  size_t step = SIZE_MAX) {
    std::vector<std::string_view> pieces;
    for (std::string_view rest = request; !rest.empty(); rest.remove_prefix(pieces.back().size()))
      pieces.push_back(rest.substr(0, step));
    std::promise<absl::StatusOr<Reply>> answer;
    api_.Submit(method, pieces, {},
                [&](absl::StatusOr<Reply> reply) { answer.set_value(std::move(reply)); });
    const absl::StatusOr<Reply> reply = answer.get_future().get();
    if (!reply.ok()) return reply.status();
    std::string bytes;
    for (const std::string_view piece : reply->pieces) bytes += piece;
    EXPECT_GE(reply->memory.bytes(), bytes.size());
    return bytes;
  }

  ServerOptions options_ = WithResourceDefaults({.threads = 2, .memory_budget = 256 * kMiB}, {});
  MemoryBudget budget_{MemoryPolicy(options_)};
  ServiceMetrics metrics_{options_, budget_, ""};
  RecentErrors errors_;
  ConfigStore configs_{options_, budget_, metrics_};
  Engine engine_{budget_, 2};
  Api api_{options_, engine_, configs_, metrics_, errors_};
};

// The tensor as protobuf reads it, in any encoding.
void ExpectSame(const v1::ParseResponse& response, const v1::Output& output, const Tensor& want) {
  const bool is_string = want.string_offsets != nullptr;
  const std::string_view offsets(reinterpret_cast<const char*>(want.string_offsets),
                                 is_string ? (want.size() + 1) * sizeof(int32_t) : 0);
  EXPECT_EQ(output.name(), want.info->name);
  EXPECT_EQ(output.has_feature() ? output.feature() : output.name(), want.info->feature);
  EXPECT_EQ(std::pair(output.section(), output.role()),
            std::pair(want.info->section, want.info->role));
  if (const v1::TensorRegion& region = output.region(); output.has_region()) {
    EXPECT_EQ(region.dtype(), want.info->dtype);
    EXPECT_THAT(region.shape(), ::testing::ElementsAreArray(want.shape));
    EXPECT_EQ(response.buffer().substr(region.offset(), region.size()), want.content);
    EXPECT_EQ(response.buffer().substr(region.string_offsets(), offsets.size()), offsets);
    return;
  }
  const v1::Tensor& tensor = output.tensor();
  std::vector<int64_t> shape;
  for (const auto& dim : tensor.tensor_shape().dim()) shape.push_back(dim.size());
  EXPECT_THAT(shape, ::testing::ElementsAreArray(want.shape));
  for (int i = 0; i < tensor.string_val_size(); ++i)
    EXPECT_EQ(tensor.string_val(i), want.string(i));
  if (is_string && tensor.string_offsets().empty()) {
    EXPECT_EQ(tensor.string_val().size(), want.size());
  } else {
    EXPECT_EQ(tensor.tensor_content(), want.content);
    EXPECT_EQ(tensor.string_offsets(), offsets);
  }
}

TEST_F(ApiTest, EveryEncodingCarriesTheParsersTensorsWhereverPiecesEnd) {
  for (uint64_t seed = 0; seed < 90; ++seed) {
    Choices choices(seed);
    const Case test = RandomCase(choices);
    Result want;
    ASSERT_TRUE(Parser()
                    .Parse(**Plan::Compile(test.config), RecordBatch(test.records),
                           {.skip_bad_records = true}, want)
                    .ok());
    v1::ParseRequest request;
    *request.mutable_config() = test.config;
    for (const std::string& record : test.records) request.add_records(record);
    request.set_skip_bad_records(true);
    request.set_statistics(true);
    request.set_encoding(static_cast<v1::Encoding>(seed % 3));
    v1::ParseResponse got;
    ASSERT_TRUE(got.ParseFromString(
        Ask(Method::kParse, request.SerializeAsString() + Field(99, "unknown"), 1 + seed * seed)
            .value()));
    ASSERT_EQ(got.outputs().size(), want.tensors.size());
    for (int i = 0; i < got.outputs_size(); ++i) ExpectSame(got, got.outputs(i), want.tensors[i]);
    EXPECT_THAT(got.valid(), ::testing::ElementsAreArray(want.valid));
    EXPECT_EQ(got.record_errors().size(), want.refusals.errors.size());
    EXPECT_THAT(got.statistics().values(),
                ::testing::ElementsAreArray(want.statistics.values_per_record));
  }
}

TEST_F(ApiTest, ErrorsNameFlagsWhereCoreNamesOptions) {
  v1::ParseRequest request;
  *request.mutable_config() =
      PlanOf(R"(features { name: "a" dtype: "int64" fixed { shape: 100000000 } })")->config();
  request.add_records("");
  const v1::Error error = ErrorOf(Ask(Method::kParse, request.SerializeAsString()).status());
  EXPECT_EQ(error.limit(), "max-response-bytes");
  EXPECT_THAT(error.message(), ::testing::EndsWith("134217728 (max-response-bytes)"));
}

TEST_F(ApiTest, RefusedClientConfigIsNeverDecoded) {
  options_.client_configs = false;
  configs_.SetNamed("own", PlanOf(R"(features { name: "a" dtype: "string" })"));
  Allowance nothing(0);
  Meter meter(nothing);
  std::string strings;
  for (int i = 0; i < 100'000; ++i) strings += Field(3, "");
  const std::string dense = Field(2, Field(1, "a") + Field(4, Field(2, strings)));
  EXPECT_THAT(std::string(configs_.Register(dense, meter).status().message()),
              HasSubstr("no configs from clients"));
  EXPECT_TRUE(
      Ask(Method::kRegisterConfig, Field(1, Field(2, Field(1, "a") + Field(3, "STRING")))).ok());
}

TEST_F(ApiTest, CachedConfigsAreChargedUntilTheirLastUse) {
  Allowance unlimited;
  Meter meter(unlimited);
  ConfigStore::Handle in_use =
      configs_.Register(Field(2, Field(1, "a") + Field(3, "int64")), meter).value();
  configs_.EvictIdle(ConfigStore::Clock::time_point::max());
  EXPECT_GT(budget_.held_by_configs(), in_use->plan->MemoryBytes());
  in_use.reset();
  EXPECT_EQ(budget_.held_by_configs(), 0U);
}

TEST_F(ApiTest, RepeatedConfigTakesNoWorkAndOutlivesItsEviction) {
  v1::Config config;
  for (int i = 0; i < 500; ++i) {
    config.add_features()->set_name(std::to_string(i));
    config.mutable_features(i)->set_dtype("int64");
  }
  const auto work = [&] {
    Allowance allowance;
    Meter meter(allowance);
    EXPECT_EQ(configs_.Register(config.SerializeAsString(), meter).value()->plan->features().size(),
              500U);
    return meter.spent() + allowance.taken();
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_GT(work(), 0U);
    EXPECT_GT(work(), 0U);
    EXPECT_EQ(work(), 0U);
    configs_.EvictIdle(ConfigStore::Clock::time_point::max());
    EXPECT_EQ(budget_.held_by_configs(), 0U);
  }
}

}  // namespace
}  // namespace exparse::testing
