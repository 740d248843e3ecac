#include "service/shared_memory/front.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <thread>
#include <utility>

namespace exparse {
namespace {

constexpr uint64_t kStopId = 0;
// One thread can copy as fast as this many can parse.
constexpr size_t kTurnsPerPoller = 3;

bool Watch(int poller, int operation, int socket, uint32_t events, uint64_t id) {
  epoll_event event = {.events = events, .data = {.u64 = id}};
  return epoll_ctl(poller, operation, socket, &event) == 0;
}

}  // namespace

SharedMemoryFront::SharedMemoryFront(const ServerOptions& options, Engine& engine, Api& api,
                                     ServiceMetrics& metrics)
    : context_{options, engine.budget(), api, metrics},
      pollers_((options.threads + kTurnsPerPoller - 1) / kTurnsPerPoller),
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
  for (const std::shared_ptr<Session>& session : List()) session->End();
  while (sessions_alive_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  eventfd_write(stop_.get(), 1);
  while (sources_alive_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void SharedMemoryFront::Refuse(Descriptor socket) {
  context_.metrics.refused_regions.Increment();
  std::ignore = Doorbell(std::move(socket)).Ring({Bell::kRefusal});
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
  Doorbell doorbell(std::move(socket));
  if (!doorbell.Ring({Bell::kOffer}, file)) return;

  // A socket is nearly always writable, so asking for that posts an event.
  const auto post = [=] { Watch(poller, EPOLL_CTL_MOD, number, EPOLLIN | EPOLLOUT, id); };
  ++sessions_alive_;
  std::shared_ptr<Session> session(
      new Session(context_, std::move(doorbell), std::move(region), std::move(memory), post),
      [this](Session* ended) {
        delete ended;
        --sessions_alive_;
      });
  sessions_.emplace(id, Entry{std::move(session), bytes, number});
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
    const auto found = sessions_.find(id);
    if (found == sessions_.end()) return true;
    entry = found->second;
  }
  if ((event.events & EPOLLOUT) != 0) Watch(poller.get(), EPOLL_CTL_MOD, entry.socket, EPOLLIN, id);
  entry.session->OnEvent();
  if (!entry.session->ended()) return true;

  Watch(poller.get(), EPOLL_CTL_DEL, entry.socket, 0, id);
  const MutexLock lock(mutex_);
  sessions_.erase(id);
  region_bytes_ -= entry.region_bytes;
  Publish();
  return true;
}

void SharedMemoryFront::Publish() {
  context_.metrics.regions.Set(static_cast<double>(sessions_.size()));
  context_.metrics.region_bytes.Set(static_cast<double>(region_bytes_));
}

std::vector<std::shared_ptr<Session>> SharedMemoryFront::List() {
  std::vector<std::shared_ptr<Session>> sessions;
  const MutexLock lock(mutex_);
  sessions.reserve(sessions_.size());
  for (const auto& [id, entry] : sessions_) sessions.push_back(entry.session);
  return sessions;
}

void SharedMemoryFront::Sweep(Clock::time_point now, bool short_of_memory) {
  const bool pressed = refused_lately_.exchange(false) || short_of_memory;
  for (const std::shared_ptr<Session>& session : List())
    now >= end_at_.load() ? session->End() : session->Sweep(now, pressed);
}

void SharedMemoryFront::Drain(std::chrono::milliseconds grace) {
  context_.draining = true;
  end_at_ = Clock::now() + grace;
}

}  // namespace exparse
