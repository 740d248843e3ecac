#include "clients/cpp/shared_memory.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <sys/resource.h>
#include <sys/stat.h>
#include <algorithm>
#include <mutex>

namespace exparse {
namespace {

// A child of fork must not inherit it from a thread that it does not have.
std::mutex& ConnectionsMutex() {
  static std::mutex* const mutex = [] {
    const auto unlock = [] { ConnectionsMutex().unlock(); };
    pthread_atfork([] { ConnectionsMutex().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

// In a folder like /tmp, anyone can put a socket beside the server's.
bool PeerOwns(const std::string& grpc_path, int connection) {
  struct stat grpc = {};
  ucred peer = {};
  socklen_t size = sizeof(peer);
  return stat(grpc_path.c_str(), &grpc) == 0 &&
         getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == grpc.st_uid || peer.uid == 0);
}

// Linux gives out the lowest number that is free. gRPC needs a few for any number of calls.
bool LeavesEnoughDescriptors(int newest) {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(newest) < limit.rlim_cur / 2;
}

bool IsDead(const std::unique_ptr<ShmConnection>& idle) {
  pollfd hang_up = {idle->socket(), POLLRDHUP, 0};
  return idle->is_inherited() || poll(&hang_up, 1, 0) > 0;
}

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::For(std::string_view target) {
  if (!target.starts_with("unix:")) return nullptr;
  target.remove_prefix(
      std::string_view(target.starts_with("unix:///") ? "unix://" : "unix:").size());
  const std::string path(target);
  // To gRPC these characters make a list, or a URI that stands for some other path.
  if (path.starts_with("//") || path.find_first_of(",%?#") != std::string::npos ||
      path.size() + sizeof(kControlSocketSuffix) > sizeof(sockaddr_un::sun_path)) {
    return nullptr;
  }
  return std::make_shared<SharedMemory>(path);
}

void SharedMemory::Close() {
  const std::lock_guard lock(ConnectionsMutex());
  closed_ = true;
  for (const std::unique_ptr<ShmConnection>& connection : idle_) connection->Shut();
  idle_.clear();
  for (const ShmConnection* connection : taken_) connection->Shut();
}

std::unique_ptr<ShmConnection> SharedMemory::TakeOrConnect() {
  {
    const std::lock_guard lock(ConnectionsMutex());
    // The server has ended these, or has died and left their pages to this process.
    const ShmConnection::Clock::time_point long_ago =
        ShmConnection::Clock::now() - kRegionIdleLimit;
    while (!idle_.empty() && idle_.front()->last_used() < long_ago) idle_.pop_front();
    if (!idle_.empty()) {
      std::unique_ptr<ShmConnection> connection = std::move(idle_.back());
      idle_.pop_back();
      taken_.insert(connection.get());
      return connection;
    }
  }
  return Connect();
}

std::unique_ptr<ShmConnection> SharedMemory::Connect() {
  const std::lock_guard lock(ConnectionsMutex());
  // More calls than this would only wait in the server, with a region each.
  constexpr size_t kMaxConnections = 32;
  if (closed_ || taken_.size() >= kMaxConnections || ShmConnection::Clock::now() < refused_until_)
    return nullptr;
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  (grpc_path_ + kControlSocketSuffix).copy(name.sun_path, sizeof(name.sun_path));
  Descriptor opened(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!LeavesEnoughDescriptors(opened.get()) ||
      connect(opened.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0 ||
      !PeerOwns(grpc_path_, opened.get())) {
    return nullptr;
  }
  auto connection = std::make_unique<ShmConnection>(std::move(opened));
  taken_.insert(connection.get());
  return connection;
}

void SharedMemory::Return(std::unique_ptr<ShmConnection> connection, bool reusable) {
  constexpr std::chrono::seconds kAskAgainAfter(1);
  const std::lock_guard lock(ConnectionsMutex());
  taken_.erase(connection.get());
  if (connection->state() == ShmConnection::State::kRefused)
    refused_until_ = ShmConnection::Clock::now() + kAskAgainAfter;
  // The idle ones may have been lost with it.
  if (connection->state() == ShmConnection::State::kLost && connection->has_answered())
    std::erase_if(idle_, IsDead);
  if (reusable && !closed_ && connection->state() == ShmConnection::State::kIdle) {
    idle_.push_back(std::move(connection));
  } else {
    connection->Shut();  // Closing it is not enough while a child of fork has it too.
  }
}

std::unique_ptr<SharedCall> SharedCall::Open(std::shared_ptr<SharedMemory> memory, bool stream) {
  std::unique_ptr<ShmConnection> connection = memory == nullptr ? nullptr : memory->TakeOrConnect();
  if (connection == nullptr) return nullptr;
  return std::make_unique<SharedCall>(std::move(memory), std::move(connection), stream);
}

SharedCall::~SharedCall() {
  // To the server a stream lasts as long as its connection.
  if (connection_ != nullptr) memory_->Return(std::move(connection_), /*reusable=*/!stream_);
}

void SharedCall::Send(std::vector<std::string_view> request, Clock::time_point deadline) {
  unanswered_.push_back({std::move(request), deadline});
  if (unanswered_.size() > 1) Step({});
  Settle();
}

void SharedCall::Settle() {
  while (connection_ != nullptr && !unanswered_.empty()) {
    switch (connection_->state()) {
      case ShmConnection::State::kIdle:
        connection_->Start(unanswered_.front().pieces,
                           stream_ ? ControlMessage::kStreamBatch : ControlMessage::kCall,
                           unanswered_.front().deadline);
        break;
      case ShmConnection::State::kSending:
      case ShmConnection::State::kAwaiting: return;
      case ShmConnection::State::kAnswered:
        answers_.push_back(connection_->TakeAnswer());
        unanswered_.pop_front();
        break;
      case ShmConnection::State::kLost:
      case ShmConnection::State::kRefused: {
        // The server ends connections that are idle or old, so the loss of one says nothing of the
        // server.
        const bool try_another = connection_->has_answered() || connection_->is_inherited();
        memory_->Return(std::move(connection_), /*reusable=*/false);
        connection_ = try_another ? memory_->Connect() : nullptr;
      }
    }
  }
}

bool SharedCall::Step(Clock::time_point until) {
  if (!is_busy()) return false;
  const Clock::time_point now = Clock::now();
  const Clock::duration left = std::max(std::min(until, connection_->due()), now) - now;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(left);
  const timespec timeout = {seconds.count(), std::chrono::nanoseconds(left - seconds).count()};
  pollfd control = {connection_->socket(), POLLIN, 0};
  const auto has_message = [&] { return poll(&control, 1, 0) > 0; };
  if (!connection_->is_inherited() && !connection_->spinner().Spin(has_message, until) &&
      ppoll(&control, 1, &timeout, nullptr) <= 0 && Clock::now() < connection_->due()) {
    return false;
  }
  server_is_slow_ = false;
  connection_->Advance();
  Settle();
  return true;
}

// A request that is half sent holds its place in the server, and others wait behind it.
void SharedCall::Flush() {
  constexpr std::chrono::milliseconds kPatience(250);
  while (connection_ != nullptr && connection_->state() == ShmConnection::State::kSending &&
         !server_is_slow_)
    server_is_slow_ = !Step(Clock::now() + kPatience);
}

bool SharedCall::Wait(Clock::time_point until) {
  const auto settled = [this] { return !answers_.empty() || connection_ == nullptr; };
  while (!settled() && Step(until) && Clock::now() < until) {
  }
  return settled();
}

std::optional<Buffer> SharedCall::Take() {
  if (answers_.empty()) return std::nullopt;
  Buffer answer = std::move(answers_.front());
  answers_.pop_front();
  return answer;
}

}  // namespace exparse
