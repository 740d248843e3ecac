#include "service/shared_memory/front.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <thread>
#include <utility>

namespace exparse {
namespace {

constexpr uint64_t kStopId = 0;
// One thread can copy as fast as this many can parse.
constexpr size_t kCpuSlotsPerPoller = 3;

bool Watch(int poller, int operation, int socket, uint32_t events, uint64_t id) {
  epoll_event event = {.events = events, .data = {.u64 = id}};
  return epoll_ctl(poller, operation, socket, &event) == 0;
}

}  // namespace

SharedMemoryFront::SharedMemoryFront(const ServerOptions& options, Engine& engine, Api& api,
                                     ServiceMetrics& metrics)
    : context_{engine.budget(), api, metrics},
      pollers_((options.threads + kCpuSlotsPerPoller - 1) / kCpuSlotsPerPoller),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  for (Descriptor& poller : pollers_) {
    poller = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    if (!Watch(poller.get(), EPOLL_CTL_ADD, stop_.get(), EPOLLIN, kStopId)) {
      poller = Descriptor();  // Out of descriptors. Its share of the clients is refused.
      continue;
    }
    ++sources_alive_;
    engine.AddSource(
        [this, &poller, spinner = Spinner()]() mutable { return HandleEvent(poller, spinner); });
  }
}

SharedMemoryFront::~SharedMemoryFront() {
  for (const std::shared_ptr<ShmServerConnection>& connection : List()) connection->End();
  while (connections_alive_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  eventfd_write(stop_.get(), 1);
  while (sources_alive_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void SharedMemoryFront::Refuse(Descriptor socket) {
  context_.metrics.refused_regions.Increment();
  std::ignore = ControlSocket(std::move(socket)).Send({ControlMessage::kRefusal});
}

void SharedMemoryFront::Adopt(Descriptor socket) {
  const MutexLock lock(mutex_);
  const size_t bytes = context_.budget.policy().NextRegion(region_bytes_);
  const uint64_t id = ++last_id_;
  const int poller = pollers_[id % pollers_.size()].get();
  const int number = socket.get();
  Reservation memory(context_.budget);
  Descriptor file;
  std::unique_ptr<Region> region =
      bytes > 0 && memory.TryAdd(bytes) ? Region::Create(bytes, file) : nullptr;
  if (region == nullptr || !Watch(poller, EPOLL_CTL_ADD, number, EPOLLIN, id)) {
    refused_lately_ = true;
    return Refuse(std::move(socket));
  }
  ControlSocket control_socket(std::move(socket));
  if (!control_socket.Send({ControlMessage::kOffer}, file)) return;

  // A socket is nearly always writable, so asking for that posts an event.
  const auto post = [=] { Watch(poller, EPOLL_CTL_MOD, number, EPOLLIN | EPOLLOUT, id); };
  ++connections_alive_;
  std::shared_ptr<ShmServerConnection> connection(
      new ShmServerConnection(context_, std::move(control_socket), std::move(region),
                              std::move(memory), post),
      [this](ShmServerConnection* ended) {
        delete ended;
        --connections_alive_;
      });
  connections_.emplace(id, Entry{std::move(connection), bytes, number});
  region_bytes_ += bytes;
  Publish();
}

bool SharedMemoryFront::HandleEvent(const Descriptor& poller, Spinner& spinner) {
  epoll_event event = {};
  const auto take_event = [&](int timeout = 0) {
    return epoll_wait(poller.get(), &event, 1, timeout) == 1;
  };
  // With several callers, the CPU is better spent on their batches.
  if (!(context_.api.lone_caller() && spinner.Spin(take_event)) && !take_event(/*timeout=*/-1))
    return true;
  const uint64_t id = event.data.u64;
  if (id == kStopId) {
    --sources_alive_;
    return false;
  }
  Entry entry;
  {
    const MutexLock lock(mutex_);
    const auto found = connections_.find(id);
    if (found == connections_.end()) return true;
    entry = found->second;
  }
  if ((event.events & EPOLLOUT) != 0) Watch(poller.get(), EPOLL_CTL_MOD, entry.socket, EPOLLIN, id);
  entry.connection->OnEvent();
  if (!entry.connection->ended()) return true;

  Watch(poller.get(), EPOLL_CTL_DEL, entry.socket, 0, id);
  const MutexLock lock(mutex_);
  connections_.erase(id);
  region_bytes_ -= entry.region_bytes;
  Publish();
  return true;
}

void SharedMemoryFront::Publish() {
  context_.metrics.regions.Set(static_cast<double>(connections_.size()));
  context_.metrics.region_bytes.Set(static_cast<double>(region_bytes_));
}

std::vector<std::shared_ptr<ShmServerConnection>> SharedMemoryFront::List() {
  std::vector<std::shared_ptr<ShmServerConnection>> connections;
  const MutexLock lock(mutex_);
  connections.reserve(connections_.size());
  for (const auto& [id, entry] : connections_) connections.push_back(entry.connection);
  return connections;
}

void SharedMemoryFront::Sweep(Clock::time_point now, bool short_of_memory) {
  const ShmServerConnection::Demand demand{short_of_memory, refused_lately_.exchange(false)};
  for (const std::shared_ptr<ShmServerConnection>& connection : List())
    now >= end_at_.load() ? connection->End() : connection->Sweep(now, demand);
}

}  // namespace exparse
