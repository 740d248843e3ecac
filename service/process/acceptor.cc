#include "service/process/acceptor.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "service/process/log.h"
#include "service/process/resources.h"

namespace exparse {
namespace {

ino_t InodeOfOpen(int descriptor) {
  struct stat file = {};
  return fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

// The last few are kept for probes, scrapes and config files. Linux gives out the lowest number
// that is free, so a high one means that all below it are taken.
bool IsReservedDescriptor(int descriptor) {
  const size_t limit = DescriptorLimit();
  return static_cast<size_t>(descriptor) >= limit - std::min<size_t>(limit / 8, 64);
}

// A number that changes when the peer takes bytes: TCP's count of them, or else the queue's size.
// gVisor leaves TCP's count at zero, which a full connection's never is on Linux.
std::optional<uint64_t> ProgressMark(int connection) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  if (getsockopt(connection, IPPROTO_TCP, TCP_INFO, &info, &size) == 0)
    return info.tcpi_bytes_acked > 0 ? std::optional<uint64_t>(info.tcpi_bytes_acked)
                                     : std::nullopt;
  int queued = 0;
  if (ioctl(connection, SIOCOUTQ, &queued) != 0 || queued == 0) return std::nullopt;
  return queued;
}

int SocketOption(int connection, int name) {
  int value = 0;
  socklen_t size = sizeof(value);
  getsockopt(connection, SOL_SOCKET, name, &value, &size);
  return value;
}

// Linux doubles the number that it is given.
void SetSendBuffer(int connection, int bytes) {
  bytes /= 2;
  setsockopt(connection, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
}

}  // namespace

Acceptor::Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Handler handler)
    : listeners_(std::move(listeners)),
      handler_(std::move(handler)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Run(); }) {}

Acceptor::~Acceptor() {
  Stop();
  close(stop_);
}

void Acceptor::Stop() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_, 1);
  thread_.join();
  listeners_.clear();
}

void Acceptor::Run() {
  constexpr int kPauseMilliseconds = 50;
  std::vector<pollfd> watched = {{stop_, POLLIN, 0}};
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    for (const int listening : listener->sockets()) watched.push_back({listening, POLLIN, 0});
  }
  while (watched[0].revents == 0) {
    poll(watched.data(), watched.size(), -1);
    for (size_t i = 1; i < watched.size(); ++i) {
      // The connection is still waiting, so trying again at once would only spin.
      if (watched[i].revents != 0 && !Accept(watched[i].fd))
        poll(watched.data(), 1, kPauseMilliseconds);
    }
  }
}

bool Acceptor::Accept(int listener) {
  const int connection = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (connection < 0) {
    if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) return true;
    Log(Severity::kError, "accept_failed", {{"cause", std::strerror(errno)}});
    return false;
  }
  if (const bool reserved = IsReservedDescriptor(connection); reserved || !handler_.has_memory()) {
    close(connection);
    handler_.refused();
    Log(Severity::kError, "connection_refused",
        {{"cause", reserved ? "too many open files: the descriptors have run out (ulimit -n)"
                            : "the memory has run out (memory-budget)"}});
    return true;
  }
  const int on = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));  // A Unix socket declines.
  {
    const MutexLock lock(mutex_);
    connections_[connection] = {InodeOfOpen(connection)};
  }
  handler_.accepted(listener, connection);
  return true;
}

void Acceptor::CloseStuck(Clock::time_point now, Clock::duration patience) {
  const MutexLock lock(mutex_);
  std::erase_if(connections_,
                [](const auto& entry) { return InodeOfOpen(entry.first) != entry.second.inode; });
  for (auto& [descriptor, connection] : connections_) {
    pollfd writable = {descriptor, POLLOUT, 0};
    if (poll(&writable, 1, 0) != 0 && !connection.full) continue;
    // Through a copy, which cannot be closed and reused between the check and the act.
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (InodeOfOpen(copy) == connection.inode && IsStuck(copy, connection, now, patience)) {
      shutdown(copy, SHUT_RDWR);
      Log(Severity::kWarning, "stuck_connection_closed");
    }
    close(copy);
  }
}

bool Acceptor::IsStuck(int descriptor, Connection& connection, Clock::time_point now,
                       Clock::duration patience) {
  const std::optional<uint64_t> known_mark = ProgressMark(descriptor);
  const uint64_t mark = known_mark.value_or(0);
  // Where the kernel shows no progress, a busy connection cannot be told from a stuck one, and it
  // is left to the pings and to the limits on its calls.
  if (connection.full && known_mark == connection.full->mark)
    return now - connection.full->since >= patience;
  if (!connection.full && !known_mark) return false;
  if (connection.full) {
    if (connection.full->send_buffer != 0) SetSendBuffer(descriptor, connection.full->send_buffer);
    connection.full.reset();
    return false;
  }
  // A Unix socket that was emptied and filled again could have the same mark. With room for half of
  // that for the time being, it cannot.
  const bool is_unix = SocketOption(descriptor, SO_DOMAIN) == AF_UNIX;
  connection.full = {now, mark, is_unix ? SocketOption(descriptor, SO_SNDBUF) : 0};
  if (is_unix) SetSendBuffer(descriptor, static_cast<int>(mark / 2));
  return false;
}

}  // namespace exparse
