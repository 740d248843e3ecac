#include "io/record_place.h"

#include <climits>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/error.h"

namespace exparse {
namespace {

// Its payload is the record's number, its offset and the file, with a space between them.
constexpr char kPlacePayload[] = "exparse/record_place";

}  // namespace

std::string PrintableName(const std::string& name) { return Printable(Abridge(name, PATH_MAX)); }

std::string RecordPlace::ToString() const {
  return absl::StrCat(PrintableName(file), ": record ", number);
}

std::string RecordPlace::Describe(const v1::Error& error) const {
  const size_t after_index = error.message().find_first_of(",:");
  if (!error.has_record_index() || after_index == std::string::npos)
    return ToString() + ": " + error.message();
  return ToString() + error.message().substr(after_index);
}

absl::Status RecordPlace::Attach(absl::Status status) const {
  const std::string payload = absl::StrCat(number, " ", offset, " ", file);
  status.SetPayload(kPlacePayload, absl::Cord(absl::string_view(payload)));
  return status;
}

absl::Status RecordPlace::Blame(v1::Error error) const {
  error.set_message(Describe(error));
  return Attach(ToStatus(error));
}

std::optional<RecordPlace> RecordPlace::AttachedTo(const absl::Status& status) {
  const auto payload = status.GetPayload(kPlacePayload);
  if (!payload) return std::nullopt;
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(*payload), absl::MaxSplits(' ', 2));
  return RecordPlace{parts[2], std::stoull(parts[0]), std::stoull(parts[1])};
}

absl::Status ReadError::ToStatus() const {
  return place.Attach(cause == Cause::kOtherFormat ? absl::InvalidArgumentError(message)
                                                   : absl::DataLossError(message));
}

}  // namespace exparse
