#include "service/process/address.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace exparse {

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  constexpr int kMaxPort = 65535;
  Address address;
  absl::string_view rest = text;
  if (absl::ConsumePrefix(&rest, "unix://") || absl::ConsumePrefix(&rest, "unix:")) {
    address.path = std::string(rest);
  } else if (const size_t colon = rest.rfind(':');
             colon != absl::string_view::npos &&
             absl::SimpleAtoi(rest.substr(colon + 1), &address.port) && address.port >= 0 &&
             address.port <= kMaxPort) {
    address.host =
        std::string(absl::StripSuffix(absl::StripPrefix(rest.substr(0, colon), "["), "]"));
  }
  if (!address.path.empty() || !address.host.empty()) return address;
  return absl::InvalidArgumentError(
      absl::StrCat("the address ", Quote(text), " is neither HOST:PORT nor unix:PATH"));
}

std::string Address::ToString() const {
  if (!path.empty()) return "unix:" + path;
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port)
                                             : absl::StrCat("[", host, "]:", port);
}

}  // namespace exparse
