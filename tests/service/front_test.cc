// The parts of the gRPC front whose edge cases a real client cannot be made to show in good time.

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <netinet/in.h>
#include <cstring>
#include "service/api/intake.h"
#include "service/process/acceptor.h"
#include "tests/support/parsing.h"
#include "tests/support/waiting.h"

// In this program TCP reports nothing about a connection, as on gVisor.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getsockopt(int socket, int level, int name, void* value, socklen_t* size) noexcept {
  const auto result = static_cast<int>(syscall(SYS_getsockopt, socket, level, name, value, size));
  if (result == 0 && level == IPPROTO_TCP && name == TCP_INFO) std::memset(value, 0, *size);
  return result;
}

namespace exparse::testing {
namespace {

TEST(IntakeTest, StreamsEnterInOrderAndOneAlwaysMay) {
  Intake intake(100);
  std::array<Intake::Ticket, 4> tickets;
  std::vector<size_t> woken;
  const auto enter = [&](size_t i, size_t bytes) {
    return intake.Enter(tickets[i], bytes, [&woken, i] { woken.push_back(i); });
  };
  EXPECT_TRUE(enter(0, 500));
  EXPECT_FALSE(enter(1, 90));
  EXPECT_FALSE(enter(2, 90));
  EXPECT_FALSE(enter(3, 1));
  intake.Leave(tickets[0]);
  EXPECT_THAT(woken, ElementsAre(1));
  intake.Leave(tickets[2]);  // It gives up waiting.
  EXPECT_THAT(woken, ElementsAre(1, 2, 3));
  for (Intake::Ticket& ticket : tickets) intake.Leave(ticket);
  EXPECT_TRUE(enter(0, 500));
}

TEST(AcceptorTest, ClosesAFullSocketOnlyIfItsPeerTakesNothing) {
  const std::string path = ::testing::TempDir() + "exparse-acceptor-" + std::to_string(getpid());
  std::vector<std::unique_ptr<Listener>> listeners;
  listeners.push_back(Listener::Open("unix:" + path, 0600).value());
  std::atomic<int> served = -1;
  Acceptor acceptor(
      std::move(listeners),
      {[] { return true; }, [&](int, int connection) { served = connection; }, [] {}});
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(name.sun_path, path.size());
  const int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  ASSERT_EQ(connect(peer, reinterpret_cast<sockaddr*>(&name), sizeof(name)), 0);
  ASSERT_TRUE(Eventually([&] { return served >= 0; }));

  std::string bytes(4096, 'x');
  const auto fill = [&] {
    while (send(served, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0) {
    }
    return errno;
  };
  auto now = Acceptor::Clock::now();
  const auto check = [&] {
    acceptor.CloseStuck(now += std::chrono::seconds(10), std::chrono::seconds(15));
  };
  // It is full whenever it is looked at, but in between its peer has read.
  for (int i = 0; i < 5; ++i) {
    ASSERT_EQ(fill(), EAGAIN);
    check();
    check();
    while (read(peer, bytes.data(), bytes.size()) > 0) {
    }
    ASSERT_EQ(fill(), EAGAIN);
  }
  for (int i = 0; i < 4; ++i) check();
  EXPECT_EQ(fill(), EPIPE);
  close(peer);
  close(served);
}

TEST(AcceptorTest, KeepsAHealthyConnectionWhereTheKernelShowsNoProgress) {
  std::vector<std::unique_ptr<Listener>> listeners;
  listeners.push_back(Listener::Open("127.0.0.1:0", 0).value());
  sockaddr_storage name = {};
  socklen_t size = sizeof(name);
  getsockname(listeners[0]->sockets()[0], reinterpret_cast<sockaddr*>(&name), &size);
  std::atomic<int> served = -1;
  Acceptor acceptor(
      std::move(listeners),
      {[] { return true; }, [&](int, int connection) { served = connection; }, [] {}});
  const int peer = socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(connect(peer, reinterpret_cast<sockaddr*>(&name), size), 0);
  ASSERT_TRUE(Eventually([&] { return served >= 0; }));

  std::string bytes(size_t{64} << 10, 'x');
  while (send(served, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0) {
  }
  auto now = Acceptor::Clock::now();
  for (int i = 0; i < 5; ++i) {
    acceptor.CloseStuck(now += std::chrono::seconds(10), std::chrono::seconds(15));
    while (recv(peer, bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
    }
  }
  EXPECT_TRUE(
      Eventually([&] { return send(served, "x", 1, MSG_NOSIGNAL) == 1 || errno == EPIPE; }));
  EXPECT_NE(errno, EPIPE);
  close(peer);
  close(served);
}

}  // namespace
}  // namespace exparse::testing
