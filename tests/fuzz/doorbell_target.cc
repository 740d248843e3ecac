// Both ends of a shared-memory connection, each against a peer that the input plays.

#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "clients/cpp/lane.h"
#include "exparse/v1/service.pb.h"
#include "service/process/resources.h"
#include "service/shared_memory/front.h"
#include "tests/fuzz/targets.h"

namespace exparse::testing {
namespace {

// The input is a series of moves, each an Action and then its arguments.
enum Action : uint8_t {
  kRingBell,
  kSendBytes,
  kFillRing,
  kPassRegion,
  kRevoke,
  kLetItAct,
  kActions
};

class Peer {
 public:
  Peer(std::string_view moves, Descriptor socket) : moves_(moves), doorbell_(std::move(socket)) {}

  // Waits for the other end's offer.
  bool TakeRegion() {
    pollfd readable = {doorbell_.socket(), POLLIN, 0};
    poll(&readable, 1, -1);
    Descriptor file;
    if (doorbell_.Listen([](const Bell&) { return true; }, &file)) region_ = Region::Map(file);
    return region_ != nullptr;
  }

  // let_act() gives the other end a chance to see the moves so far.
  template <typename LetAct>
  void Play(LetAct let_act) {
    while (!moves_.empty()) {
      const auto action = static_cast<Action>(Byte() % kActions);
      if (action == kRingBell) {
        std::ignore =
            doorbell_.Ring({static_cast<Bell::Kind>(Byte() % 9), Number(), Number(), Number()});
      } else if (action == kSendBytes) {
        const std::string_view bytes = Bytes();
        send(doorbell_.socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      } else if (action == kPassRegion) {
        Descriptor file;
        std::unique_ptr<Region> region =
            Region::Create(Byte() < 240 ? Region::kSmallest : 100, file);
        std::ignore = doorbell_.Ring({Bell::kOffer}, file);
        if (region_ == nullptr) region_ = std::move(region);
      } else if (action == kLetItAct) {
        let_act();
        std::ignore = doorbell_.Listen([](const Bell&) { return true; });
      } else if (region_ != nullptr && action == kFillRing) {
        std::ranges::copy(Bytes(), region_->ring().begin());
      } else if (region_ != nullptr) {
        region_->Revoke();
      }
    }
    let_act();
  }

  bool has_revoked() const { return region_ != nullptr && region_->revoked(); }
  int socket() const { return doorbell_.socket(); }

 private:
  uint8_t Byte() {
    const std::string_view byte = Take(1);
    return byte.empty() ? 0 : static_cast<uint8_t>(byte[0]);
  }
  std::string_view Bytes() { return Take(Byte()); }
  std::string_view Take(size_t size) {
    const std::string_view bytes = moves_.substr(0, size);
    moves_.remove_prefix(bytes.size());
    return bytes;
  }
  // A small number, or one near a multiple of the ring's size, a limit or 2^64.
  uint64_t Number() {
    const uint64_t ring = region_ == nullptr ? 0 : region_->ring().size();
    const std::array<uint64_t, 8> near = {128,      128,      ring / 2,          ring,
                                          2 * ring, 4 * kMiB, uint64_t{1} << 32, 0};
    const uint64_t base = near[Byte() % near.size()];
    return base + Byte() - 128;
  }

  std::string_view moves_;
  Doorbell doorbell_;
  std::unique_ptr<Region> region_;
};

std::array<Descriptor, 2> SocketPair() {
  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

struct DoorbellServer {
  ServerOptions options = WithResourceDefaults({.threads = 1, .memory_budget = 16 * kMiB}, {});
  MemoryBudget budget{MemoryPolicy(options)};
  ServiceMetrics metrics{options, budget, ""};
  RecentErrors errors;
  ConfigStore configs{options, budget, metrics};
  Engine engine{budget, 1};
  Api api{options, engine, configs, metrics, errors};
  SharedMemoryFront front{options, engine, api, metrics};
};

// Whatever the client did, all that it held is given back once it has gone.
Finding PlayClient(std::string_view moves) {
  static DoorbellServer* const server = new DoorbellServer;
  {
    auto [ours, theirs] = SocketPair();
    server->front.Adopt(std::move(theirs));
    Peer client(moves, std::move(ours));
    if (!client.TakeRegion()) return "the server offered no region";
    int waits = 0;
    client.Play([&] {
      constexpr timespec kMoment = {0, 200'000};
      pollfd readable = {client.socket(), POLLIN, 0};
      if (++waits < 8) ppoll(&readable, 1, &kMoment, nullptr);
      if (waits == 5) server->front.Sweep(Session::Clock::now() + std::chrono::seconds(3), true);
    });
  }
  const auto give_up = Session::Clock::now() + std::chrono::seconds(20);
  while (!server->front.drained() && Session::Clock::now() < give_up) std::this_thread::yield();
  if (!server->front.drained()) return "the session outlived its client";
  if (server->budget.in_flight() != 0) return "memory is still reserved";
  if (server->metrics.open_calls.Value() != 0) return "a call is still open";
  Intake::Ticket ticket;
  const bool intake_is_empty = server->api.intake().Enter(ticket, SIZE_MAX / 2, [] {});
  server->api.intake().Leave(ticket);
  return intake_is_empty ? Finding() : "a place in the intake is still held";
}

// Whatever the server did, the lane stays inside its own memory. A sanitizer is the judge.
Finding PlayServer(std::string_view moves) {
  static const std::string request(3 * Region::kSmallest, 'r');
  const std::string_view piece =
      std::string_view(request).substr(0, moves.size() % 2 == 0 ? 10 : SIZE_MAX);
  auto [ours, theirs] = SocketPair();
  Lane lane(std::move(theirs));
  Finding finding;
  Peer server(moves, std::move(ours));
  server.Play([&] {
    if (lane.state() == Lane::State::kIdle)
      lane.Start({&piece, 1}, Bell::kCall, Lane::Clock::now());
    lane.Advance();
    if (lane.state() != Lane::State::kAnswered) return;
    if (server.has_revoked()) finding = "it took an answer from a revoked region";
    lane.TakeAnswer();
  });
  return finding;
}

Finding FuzzDoorbell(std::string_view input) {
  if (input.empty()) return std::nullopt;
  return (input[0] & 1) == 0 ? PlayClient(input.substr(1)) : PlayServer(input.substr(1));
}

std::vector<std::string> DoorbellSeeds() {
  v1::ParseRequest request;
  v1::FeatureSpec& spec = *request.mutable_config()->add_features();
  spec.set_name("a");
  spec.set_dtype("int64");
  spec.mutable_fixed()->add_shape(50'000);
  request.add_records("");
  request.set_skip_bad_records(true);
  const std::string body = request.SerializeAsString();
  const auto size = static_cast<char>(body.size());
  const auto bell = [](Bell::Kind kind, char position_base, char position, char size_base,
                       char bytes) {
    return std::string{
        kRingBell, static_cast<char>(kind), position_base, position, size_base, bytes, 0, 0,
        kLetItAct};
  };
  const std::string fill = std::string{kFillRing, size} + body;
  const std::string offer = {1, kPassRegion, 0, kLetItAct};
  const char exactly = '\x80';
  return {
      '\0' + fill + bell(Bell::kCall, 0, size, 0, size) + bell(Bell::kTaken, 3, exactly, 0, 0),
      '\0' + bell(Bell::kStreamBatch, 3, exactly, 4, exactly) +
          bell(Bell::kWritten, 4, exactly, 0, 0),
      offer + fill + bell(Bell::kAnswer, 0, size, 0, size),
      offer + bell(Bell::kTaken, 3, exactly, 0, 0) + bell(Bell::kAnswer, 3, exactly, 4, exactly)};
}

}  // namespace

const FuzzTarget kFuzzDoorbell = {"doorbell", FuzzDoorbell, DoorbellSeeds};

}  // namespace exparse::testing
