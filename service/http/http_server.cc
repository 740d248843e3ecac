#include "service/http/http_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "service/process/log.h"
#include "service/process/resources.h"

namespace exparse {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMaxHeadBytes = size_t{16} << 10;
constexpr size_t kMaxConnections = 256;
constexpr std::chrono::seconds kRequestTime(5);
constexpr std::chrono::seconds kResponseTime(30);

// One request and its response.
struct Connection {
  explicit Connection(tcp::socket accepted)
      : socket(std::move(accepted)), timer(socket.get_executor()) {
    request.header_limit(kMaxHeadBytes);
  }

  tcp::socket socket;
  asio::steady_timer timer;
  boost::beast::flat_buffer received{kMaxHeadBytes};
  http::request_parser<http::empty_body> request;
  http::response<http::span_body<const char>> response;
  std::shared_ptr<const void> body_owner;
  std::string query;
};

using Handle = std::shared_ptr<Connection>;

}  // namespace

// All but the rendering of slow pages runs on its one thread.
class HttpServer::Loop {
 public:
  Loop(std::unique_ptr<Listener> listener, std::map<std::string, Page> pages,
       size_t max_unsent_bytes)
      : listener_(std::move(listener)),
        pages_(std::move(pages)),
        max_unsent_bytes_(max_unsent_bytes) {
    for (const int listening : listener_->sockets()) {
      int family = 0;
      socklen_t size = sizeof(family);
      getsockopt(listening, SOL_SOCKET, SO_DOMAIN, &family, &size);
      Accept(acceptors_.emplace_back(io_, family == AF_INET6 ? tcp::v6() : tcp::v4(), listening));
    }
    thread_ = std::thread([this] { io_.run(); });
  }

  ~Loop() {
    io_.stop();
    thread_.join();
    renderer_.join();
    error_code ignored;
    for (tcp::acceptor& acceptor : acceptors_)
      acceptor.release(ignored);  // They are the listener's.
  }

 private:
  struct Waiting {
    std::vector<std::weak_ptr<Connection>> connections;
    bool rendering = false;
  };

  void Accept(tcp::acceptor& acceptor) {
    acceptor.async_accept([this, &acceptor](error_code error, tcp::socket socket) {
      // Few enough to leave the descriptors to gRPC.
      const size_t most = std::min(kMaxConnections, DescriptorLimit() / 8);
      if (!open_.empty() && (error || open_.size() >= most)) Close(open_.front());
      if (!error) {
        Read(open_.emplace_back(std::make_shared<Connection>(std::move(socket))));
        return Accept(acceptor);
      }
      Log(Severity::kError, "accept_failed", {{"cause", error.message()}});
      auto pause = std::make_shared<asio::steady_timer>(io_, std::chrono::milliseconds(50));
      pause->async_wait([this, &acceptor, pause](error_code) { Accept(acceptor); });
    });
  }

  // By value, since it may be the list's own.
  void Close(Handle connection) {  // NOLINT(performance-unnecessary-value-param)
    error_code ignored;
    connection->socket.close(ignored);
    connection->timer.cancel();
    open_.remove(connection);
  }

  void CloseAfter(const Handle& connection, std::chrono::seconds time) {
    connection->timer.expires_after(time);
    connection->timer.async_wait([this, connection](error_code cancelled) {
      if (!cancelled) Close(connection);
    });
  }

  void Read(const Handle& connection) {
    CloseAfter(connection, kRequestTime);
    http::async_read_header(
        connection->socket, connection->received, connection->request,
        [this, connection](error_code error, size_t) { Answer(connection, error); });
  }

  void Answer(const Handle& connection, error_code error) {
    if (!connection->socket.is_open()) return;
    CloseAfter(connection, kResponseTime);
    if (error == http::error::header_limit || error == http::error::buffer_overflow)
      return Write(connection, {.status = 431, .body = "the request is too long\n"});
    if (error) return Write(connection, {.status = 400, .body = "the request is not valid HTTP\n"});
    const auto& request = connection->request.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head)
      return Write(connection, {.status = 405, .body = "use GET\n"});
    const std::string target(request.target());
    const auto page = pages_.find(target.substr(0, target.find('?')));
    if (page == pages_.end()) return Write(connection, {.status = 404, .body = "no such page\n"});
    if (page->second.takes_query && target.size() > page->first.size())
      connection->query = target.substr(page->first.size() + 1);
    if (!page->second.slow) return Write(connection, page->second.render(connection->query));
    Waiting& waiting = waiting_[&page->second];
    std::erase_if(waiting.connections, [](const auto& other) { return other.expired(); });
    waiting.connections.push_back(connection);
    if (!waiting.rendering) Render(page->second);
  }

  // It starts after each of their requests came, so none is given stale figures.
  void Render(const Page& page) {
    Waiting& waiting = waiting_[&page];
    std::string query;  // Of the one that has waited longest.
    std::vector<std::weak_ptr<Connection>> served;
    for (const auto& waiter : std::exchange(waiting.connections, {})) {
      const Handle connection = waiter.lock();
      if (connection == nullptr) continue;
      if (served.empty()) query = connection->query;
      (connection->query == query ? served : waiting.connections).push_back(waiter);
    }
    waiting.rendering = !served.empty();
    if (!waiting.rendering) return;
    CutOffSlowReaders();
    asio::post(renderer_, [this, &page, served, query] {
      asio::post(io_, [this, &page, served, response = page.render(query)] {
        for (const auto& waiter : served) {
          if (const Handle connection = waiter.lock()) Write(connection, response);
        }
        Render(page);
      });
    });
  }

  // Spares the two newest bodies, whatever their size: there are often two scrapers.
  void CutOffSlowReaders() {
    std::set<const void*> bodies;
    size_t bytes = 0;
    for (const Handle& connection : std::vector(open_.rbegin(), open_.rend())) {
      if (connection->body_owner == nullptr || bodies.contains(connection->body_owner.get()))
        continue;
      bytes += connection->response.body().size();
      if (bodies.size() >= 2 && bytes > max_unsent_bytes_) {
        Close(connection);
      } else {
        bodies.insert(connection->body_owner.get());
      }
    }
  }

  void Write(const Handle& connection, const HttpResponse& page) {
    auto& response = connection->response;
    response.result(static_cast<unsigned>(page.status));
    response.keep_alive(false);
    response.set(http::field::content_type, page.content_type);
    response.set("X-Content-Type-Options", "nosniff");
    if (!page.security_policy.empty())
      response.set("Content-Security-Policy", page.security_policy);
    response.content_length(page.body.size());
    if (connection->request.get().method() != http::verb::head)
      response.body() = {page.body.data(), page.body.size()};
    connection->body_owner = page.owner;
    http::async_write(connection->socket, response,
                      [this, connection](error_code, size_t) { Close(connection); });
  }

  const std::unique_ptr<Listener> listener_;
  const std::map<std::string, Page> pages_;
  const size_t max_unsent_bytes_;
  asio::io_context io_;
  asio::thread_pool renderer_{1};
  std::list<tcp::acceptor> acceptors_;
  std::list<Handle> open_;  // Oldest first.
  std::map<const Page*, Waiting> waiting_;
  std::thread thread_;
};

HttpServer::HttpServer(std::unique_ptr<Listener> listener, std::map<std::string, Page> pages,
                       size_t max_unsent_bytes)
    : loop_(std::make_unique<Loop>(std::move(listener), std::move(pages), max_unsent_bytes)) {}

HttpServer::~HttpServer() = default;

}  // namespace exparse
