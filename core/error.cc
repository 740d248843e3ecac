#include "core/error.h"

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace exparse {
namespace {

constexpr char kPayloadType[] = "type.googleapis.com/exparse.v1.Error";
constexpr size_t kMaxForeignMessageBytes = 1000;

absl::StatusCode CodeOf(v1::Reason reason) {
  switch (reason) {
    case v1::REASON_UNKNOWN_CONFIG: return absl::StatusCode::kNotFound;
    case v1::REASON_LIMIT:
    case v1::REASON_OVERLOADED: return absl::StatusCode::kResourceExhausted;
    default: return absl::StatusCode::kInvalidArgument;
  }
}

v1::Error MakeError(v1::Reason reason, const std::string& message) {
  v1::Error error;
  error.set_code(static_cast<int>(CodeOf(reason)));
  error.set_reason(reason);
  error.set_message(message);
  return error;
}

}  // namespace

absl::Status ToStatus(const v1::Error& error) {
  const auto code = static_cast<absl::StatusCode>(error.code());
  absl::Status status(code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code,
                      error.message());
  // By view: Clang 18 and later cannot link the constructor from a string in a GCC-built Abseil.
  const std::string payload = error.SerializeAsString();
  status.SetPayload(kPayloadType, absl::Cord(absl::string_view(payload)));
  return status;
}

v1::Error ErrorOf(const absl::Status& status) {
  v1::Error error;
  const auto payload = status.GetPayload(kPayloadType);
  if (!payload || !error.ParseFromString(std::string(*payload))) {
    error.set_code(status.raw_code());
    error.set_message(Abridge(std::string(status.message()), kMaxForeignMessageBytes));
  }
  return error;
}

v1::Reason ErrorReason(const absl::Status& status) {
  return status.ok() ? v1::REASON_UNSPECIFIED : ErrorOf(status).reason();
}

absl::Status Refusal(v1::Reason reason, const std::string& message) {
  return ToStatus(MakeError(reason, message));
}

void SetFeature(v1::Error& error, std::string_view name) {
  constexpr size_t kMaxNameBytes = 1000;
  error.set_feature(Abridge(name, kMaxNameBytes));
}

absl::Status FeatureError(const std::string& feature, const std::string& cause) {
  v1::Error error =
      MakeError(v1::REASON_INVALID_CONFIG, "feature " + Quote(feature) + ": " + cause);
  SetFeature(error, feature);
  return ToStatus(error);
}

absl::Status OverloadError(std::string_view limit, std::string_view what) {
  v1::Error error = MakeError(v1::REASON_OVERLOADED, absl::StrFormat("%s; try again", what));
  error.set_limit(std::string(limit));
  return ToStatus(error);
}

absl::Status LimitError(std::string_view limit, std::string_view what, uint64_t bound) {
  v1::Error error =
      MakeError(v1::REASON_LIMIT, absl::StrFormat("%s is over the limit of %d", what, bound));
  error.set_limit(std::string(limit));
  return ToStatus(error);
}

std::string ReasonName(v1::Reason reason) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Reason_Name(reason), "REASON_"));
}

}  // namespace exparse
