#include "service/address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/text.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;

// Each of these returns the obstacle, or an empty string.

std::string SocketObstacle(const std::string& path) {
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof(name.sun_path)) return "the path is too long for a Unix socket";
  path.copy(name.sun_path, path.size());
  std::error_code ignored;
  if (access(fs::absolute(path, ignored).parent_path().c_str(), W_OK) != 0) {
    return absl::StrCat("its folder is not writable: ", std::strerror(errno));
  }
  if (!fs::exists(path, ignored)) return "";
  if (!fs::is_socket(path, ignored)) return "the path exists and is not a socket";
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const absl::Cleanup close_probe = [&] { close(probe); };
  if (connect(probe, reinterpret_cast<const sockaddr*>(&name), sizeof(name)) == 0 ||
      errno == EAGAIN) {
    return "the socket is in use";
  }
  return errno == ECONNREFUSED ? "" : std::strerror(errno);
}

std::string PortObstacle(const Address& address) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found)) {
    return gai_strerror(error);
  }
  const absl::Cleanup free_found = [&] { freeaddrinfo(found); };
  for (const addrinfo* info = found; info != nullptr; info = info->ai_next) {
    const int probe = socket(info->ai_family, SOCK_STREAM, 0);
    const absl::Cleanup close_probe = [&] { close(probe); };
    const int on = 1;
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (bind(probe, info->ai_addr, info->ai_addrlen) != 0 &&
        (errno == EADDRINUSE || errno == EACCES)) {
      return errno == EADDRINUSE ? "the port is in use" : std::strerror(errno);
    }
  }
  return "";
}

}  // namespace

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

absl::Status CheckAvailable(const Address& address) {
  const std::string obstacle =
      address.path.empty() ? PortObstacle(address) : SocketObstacle(address.path);
  if (obstacle.empty()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", address.ToString(), ": ", obstacle));
}

}  // namespace exparse
