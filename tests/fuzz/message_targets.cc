// The decoders of requests and of responses.

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cpp/response.h"
#include "core/base/allowance.h"
#include "core/compile/compiler.h"
#include "core/config/canonical.h"
#include "core/error.h"
#include "service/api/request_reader.h"
#include "service/api/response_writer.h"
#include "tests/fuzz/targets.h"
#include "tests/support/heap_watch.h"
#include "tests/support/random_case.h"

namespace exparse::testing {
namespace {

// Calls visit(test) for small generated cases.
template <typename Visitor>
void ForEachSmallCase(Visitor visit) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    Choices choices(seed);
    const Case test = RandomCase(choices);
    if (RecordBatch(test.records).bytes() < 300 && test.config.ByteSizeLong() < 300) visit(test);
  }
}

Finding CompareRequests(const v1::ParseRequest& want, const DecodedRequest& got) {
  v1::ParseRequest whole = got.header;
  if (got.config && !whole.mutable_config()->ParseFromArray(got.config->data(),
                                                            static_cast<int>(got.config->size())))
    return "the config's bytes are not valid";
  if (got.has_context) {
    v1::SharedContext context;
    whole.has_config() ? context.mutable_config()->CopyFrom(whole.config())
                       : context.set_config_id(whole.config_id());
    context.set_record(std::string(got.records.context()));
    *whole.mutable_with_context() = context;
  } else if (!got.records.context().empty()) {
    return "a context outlived its field";
  }
  for (size_t i = 0; i < got.records.size(); ++i)
    whole.add_records(std::string(got.records[i].bytes));
  for (const std::string_view name : got.records.names()) whole.add_record_names(std::string(name));
  if (whole.SerializeAsString() != want.SerializeAsString()) return "it differs from protobuf's";
  return std::nullopt;
}

// A client's config must take no more memory than it was charged beforehand.
Finding CheckConfigCost(std::string_view serialized) {
  constexpr size_t kUncharged = size_t{16} << 10;
  // Protobuf and OpenSSL build their tables on first use.
  [[maybe_unused]] static const bool warm = ConfigId(v1::Config()).empty();
  Allowance allowance;
  Meter meter(allowance);
  const HeapWatch heap;
  const auto size = MeasureMessage(serialized, *v1::Config::descriptor(), meter);
  auto config = size.ok() ? DecodeConfig(serialized, *size, meter) : size.status();
  auto checked = config.ok() ? CheckConfig(*std::move(config), meter) : config.status();
  if (checked.ok() && !BuildPlan(*std::move(checked), meter).ok()) return "a checked config fails";
  if (heap.peak() > allowance.taken() + kUncharged)
    return absl::StrCat("a config took ", heap.peak(), " bytes, and was charged ",
                        allowance.taken());
  if (std::max<size_t>(allowance.taken(), meter.spent()) > 2048 * serialized.size() + kUncharged)
    return "a config's cost is out of proportion";
  return std::nullopt;
}

// The first byte is the size of the pieces that the rest arrives in.
Finding FuzzRequest(std::string_view input) {
  if (input.empty()) return std::nullopt;
  const size_t step = size_t{1} + static_cast<uint8_t>(input[0]);
  input.remove_prefix(1);
  std::vector<std::vector<char>> owners;  // Apart, so that a sanitizer sees any read past one.
  std::vector<std::string_view> pieces;
  for (size_t at = 0; at < input.size(); at += step) {
    const std::string_view piece = input.substr(at, step);
    pieces.emplace_back(owners.emplace_back(piece.begin(), piece.end()).data(), piece.size());
  }
  v1::ParseRequest want;
  const bool valid = want.ParseFromArray(input.data(), static_cast<int>(input.size()));
  const auto drop_unknown = [](google::protobuf::Message& message) {
    const bool had_any = !message.GetReflection()->GetUnknownFields(message).empty();
    message.GetReflection()->MutableUnknownFields(&message)->Clear();
    return had_any;
  };
  bool has_unknown = drop_unknown(want);
  if (want.has_with_context()) has_unknown |= drop_unknown(*want.mutable_with_context());

  const RequestLabels labels = ReadRequestLabels(pieces, /*whole=*/true);
  if (valid && !has_unknown && !want.has_with_context() && want.caller().size() <= 1024 &&
      labels.caller != want.caller() && want.ByteSizeLong() == input.size())
    return "the caller differs from protobuf's";
  want.clear_caller();
  want.clear_traceparent();

  const ServerOptions limits;
  Allowance allowance;
  Meter meter(allowance);
  const HeapWatch heap;
  const absl::StatusOr<DecodedRequest> got = ReadParseRequest(pieces, limits, meter);
  if (heap.peak() > 2 * allowance.taken() + 8192) return "it took memory that it was not charged";
  if (std::max<size_t>(allowance.taken(), meter.spent()) > 128 * input.size() + 4096)
    return "its cost is out of proportion";
  if (got.ok()) {
    if (Finding finding = valid ? CompareRequests(want, *got) : std::nullopt) return finding;
    return got->config ? CheckConfigCost(got->config->view()) : std::nullopt;
  }
  // It also refuses groups, any encoding that it does not know, and any name that is too long.
  const bool malformed = got.status().message() == "the request is not valid protobuf";
  if (valid && malformed && !has_unknown && want.ByteSizeLong() == input.size())
    return "a valid request was refused";
  return ErrorReason(got.status()) == v1::REASON_INVALID_REQUEST ? Finding()
                                                                 : "a refusal has no reason";
}

std::vector<std::string> RequestSeeds() {
  std::vector<std::string> seeds;
  ForEachSmallCase([&](const Case& test) {
    v1::ParseRequest request;
    *request.mutable_config() = test.config;
    if (seeds.size() % 4 == 0) request.set_config_id("named");
    if (seeds.size() % 3 == 0 && !test.records.empty()) {
      *request.mutable_with_context()->mutable_config() = test.config;
      request.mutable_with_context()->set_record(test.records[0]);
    }
    for (const std::string& record : test.records) request.add_records(record);
    if (test.options.single) request.add_record_names("name");
    if (seeds.size() % 2 == 0) request.set_caller("checkout");
    request.set_single(test.options.single);
    request.set_encoding(static_cast<v1::Encoding>(seeds.size() % 4));
    seeds.push_back(static_cast<char>(seeds.size() * 37) + request.SerializeAsString());
  });
  return seeds;
}

// Whatever it accepts must be safe to read in full.
Finding FuzzResponse(std::string_view input) {
  const std::vector<char> aligned(input.begin(), input.end());
  const HeapWatch heap;
  const absl::StatusOr<Response> response = Response::View({aligned.data(), aligned.size()});
  // For a string that turns out to be cut short, protobuf reserves up to this and touches none of
  // it.
  const size_t reserved = response.ok() ? 0 : 50'000'000;
  if (heap.peak() > 256 * input.size() + (size_t{64} << 10) + reserved)
    return "its memory is out of proportion";
  if (!response.ok()) return std::nullopt;
  size_t bytes = 0;
  for (const Tensor& tensor : response->tensors()) {
    std::string copy;
    if (tensor.info->dtype == v1::DATA_TYPE_STRING) {
      for (size_t i = 0; i < tensor.size(); ++i) copy += tensor.string(i);
    } else {
      VisitNumeric(tensor.info->dtype, [&]<typename T>(T) {
        for (size_t i = 0; i < tensor.size(); ++i) {
          const T value = tensor.values<T>()[i];
          copy.append(reinterpret_cast<const char*>(&value), sizeof(value));
        }
      });
    }
    if (copy != tensor.content) return "a tensor's shape does not describe its content";
    bytes += copy.size();
  }
  return bytes <= 24 * input.size() ? Finding() : "its tensors are out of proportion";
}

std::vector<std::string> ResponseSeeds() {
  MemoryBudget budget{MemoryPolicy({.threads = 1, .memory_budget = 64 * kMiB})};
  Parser parser;
  v1::ParseRequest request;
  request.set_encoding(v1::ENCODING_SHARED_BUFFER);
  std::vector<std::string> seeds;
  ForEachSmallCase([&](const Case& test) {
    Reservation memory(budget);
    Work work(memory, kMiB, parser, 1, [](Work&) { return true; });
    ParsedBatch batch;
    if (!work.Parse(**Plan::Compile(test.config), RecordBatch(test.records), test.options, batch)
             .ok())
      return;
    request.set_narrow_integers(seeds.size() % 2 == 0);
    const Reply reply = WriteParseResponse(request, batch, work).value();
    std::string& seed = seeds.emplace_back();
    for (const std::string_view piece : reply.pieces) seed += piece;
  });
  return seeds;
}

}  // namespace

const FuzzTarget kFuzzRequest = {"request", FuzzRequest, RequestSeeds};
const FuzzTarget kFuzzResponse = {"response", FuzzResponse, ResponseSeeds};

}  // namespace exparse::testing
