// Both ends of a shared-memory connection, each against a peer that the input plays.

#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "clients/cpp/shm_connection.h"
#include "exparse/v1/service.pb.h"
#include "service/process/resources.h"
#include "service/shared_memory/front.h"
#include "tests/fuzz/targets.h"

namespace exparse::testing {
namespace {

// The input is a series of moves, each an Action and then its arguments.
enum Action : uint8_t {
  kRingControlMessage,
  kSendBytes,
  kFillRing,
  kPassRegion,
  kRevoke,
  kLetItAct,
  kActions
};

class Peer {
 public:
  Peer(std::string_view moves, Descriptor socket)
      : moves_(moves), control_socket_(std::move(socket)) {}

  // Waits for the other end's offer.
  bool TakeRegion() {
    pollfd readable = {control_socket_.socket(), POLLIN, 0};
    poll(&readable, 1, -1);
    Descriptor file;
    if (control_socket_.Receive([](const ControlMessage&) { return true; }, &file))
      region_ = Region::Map(file);
    return region_ != nullptr;
  }

  // let_act() gives the other end a chance to see the moves so far.
  template <typename LetAct>
  void Play(LetAct let_act) {
    while (!moves_.empty()) {
      const auto action = static_cast<Action>(Byte() % kActions);
      if (action == kRingControlMessage) {
        std::ignore = control_socket_.Send(
            {static_cast<ControlMessage::Kind>(Byte() % 9), Number(), Number(), Number()});
      } else if (action == kSendBytes) {
        const std::string_view bytes = Bytes();
        send(control_socket_.socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      } else if (action == kPassRegion) {
        Descriptor file;
        std::unique_ptr<Region> region =
            Region::Create(Byte() < 240 ? Region::kSmallest : 100, file);
        std::ignore = control_socket_.Send({ControlMessage::kOffer}, file);
        if (region_ == nullptr) region_ = std::move(region);
      } else if (action == kLetItAct) {
        let_act();
        std::ignore = control_socket_.Receive([](const ControlMessage&) { return true; });
      } else if (region_ != nullptr && action == kFillRing) {
        std::ranges::copy(Bytes(), region_->ring().begin());
      } else if (region_ != nullptr) {
        region_->Revoke();
      }
    }
    let_act();
  }

  bool has_revoked() const { return region_ != nullptr && region_->revoked(); }
  int socket() const { return control_socket_.socket(); }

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
  ControlSocket control_socket_;
  std::unique_ptr<Region> region_;
};

std::array<Descriptor, 2> SocketPair() {
  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

struct ControlSocketServer {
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
  static ControlSocketServer* const server = new ControlSocketServer;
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
      if (waits == 5)
        server->front.Sweep(ShmServerConnection::Clock::now() + std::chrono::seconds(3), true);
    });
  }
  const auto give_up = ShmServerConnection::Clock::now() + std::chrono::seconds(20);
  while (!server->front.drained() && ShmServerConnection::Clock::now() < give_up)
    std::this_thread::yield();
  if (!server->front.drained()) return "the connection outlived its client";
  if (server->budget.in_flight() != 0) return "memory is still reserved";
  if (server->metrics.open_calls.Value() != 0) return "a call is still open";
  Intake::Ticket ticket;
  const bool intake_is_empty = server->api.rules().Admit(ticket, SIZE_MAX / 2, [] {});
  server->api.rules().Leave(ticket);
  return intake_is_empty ? Finding() : "a place in the intake is still held";
}

// Whatever the server did, the connection stays inside its own memory. A sanitizer is the judge.
Finding PlayServer(std::string_view moves) {
  static const std::string request(3 * Region::kSmallest, 'r');
  const std::string_view piece =
      std::string_view(request).substr(0, moves.size() % 2 == 0 ? 10 : SIZE_MAX);
  auto [ours, theirs] = SocketPair();
  ShmConnection connection(std::move(theirs));
  Finding finding;
  Peer server(moves, std::move(ours));
  server.Play([&] {
    if (connection.state() == ShmConnection::State::kIdle)
      connection.Start({&piece, 1}, ControlMessage::kCall, ShmConnection::Clock::now());
    connection.Advance();
    if (connection.state() != ShmConnection::State::kAnswered) return;
    if (server.has_revoked()) finding = "it took an answer from a revoked region";
    connection.TakeAnswer();
  });
  return finding;
}

Finding FuzzControlSocket(std::string_view input) {
  if (input.empty()) return std::nullopt;
  return (input[0] & 1) == 0 ? PlayClient(input.substr(1)) : PlayServer(input.substr(1));
}

std::vector<std::string> ControlSocketSeeds() {
  v1::ParseRequest request;
  v1::FeatureSpec& spec = *request.mutable_config()->add_features();
  spec.set_name("a");
  spec.set_dtype("int64");
  spec.mutable_fixed()->add_shape(50'000);
  request.add_records("");
  request.set_skip_bad_records(true);
  const std::string body = request.SerializeAsString();
  const auto size = static_cast<char>(body.size());
  const auto control = [](ControlMessage::Kind kind, char position_base, char position,
                          char size_base, char bytes) {
    return std::string{kRingControlMessage,
                       static_cast<char>(kind),
                       position_base,
                       position,
                       size_base,
                       bytes,
                       0,
                       0,
                       kLetItAct};
  };
  const std::string fill = std::string{kFillRing, size} + body;
  const std::string offer = {1, kPassRegion, 0, kLetItAct};
  const char exactly = '\x80';
  return {'\0' + fill + control(ControlMessage::kCall, 0, size, 0, size) +
              control(ControlMessage::kTaken, 3, exactly, 0, 0),
          '\0' + control(ControlMessage::kStreamBatch, 3, exactly, 4, exactly) +
              control(ControlMessage::kWritten, 4, exactly, 0, 0),
          offer + fill + control(ControlMessage::kAnswer, 0, size, 0, size),
          offer + control(ControlMessage::kTaken, 3, exactly, 0, 0) +
              control(ControlMessage::kAnswer, 3, exactly, 4, exactly)};
}

}  // namespace

const FuzzTarget kFuzzControlSocket = {"control_socket", FuzzControlSocket, ControlSocketSeeds};

}  // namespace exparse::testing
