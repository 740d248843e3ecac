#include "service/http_server.h"

#include <httplib.h>
#include <prometheus/text_serializer.h>

#include <iterator>

#include "core/error.h"
#include "service/metrics/config_series.h"
#include "service/metrics/status_page.h"

namespace exparse {
namespace {

constexpr size_t kThreads = 8;
constexpr time_t kTimeoutSeconds = 2;
constexpr char kPlainText[] = "text/plain; charset=utf-8";

std::string RenderMetrics(ServerState& state) {
  std::vector<prometheus::MetricFamily> families = ConfigSeries(state.configs.Snapshots());
  std::ranges::move(state.metrics.Collect(), std::back_inserter(families));
  std::erase_if(families,
                [](const prometheus::MetricFamily& family) { return family.metric.empty(); });
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace

HttpServer::HttpServer(ServerState& state) : server_(std::make_unique<httplib::Server>()) {
  server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  // A connection holds a thread, so none may linger.
  server_->set_keep_alive_max_count(1);
  server_->set_keep_alive_timeout(1);
  server_->set_read_timeout(kTimeoutSeconds);
  // The library would set SO_REUSEPORT, and two servers could then share the port.
  server_->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  // Before any body is read.
  server_->set_pre_routing_handler(
      [](const httplib::Request& request, httplib::Response& response) {
        if (request.method == "GET" || request.method == "HEAD")
          return httplib::Server::HandlerResponse::Unhandled;
        response.status = 405;
        return httplib::Server::HandlerResponse::Handled;
      });

  server_->Get("/healthz", [](const httplib::Request&, httplib::Response& response) {
    response.set_content("ok\n", kPlainText);
  });
  server_->Get("/readyz", [&state](const httplib::Request&, httplib::Response& response) {
    const bool ready = state.ready;
    response.status = ready ? 200 : 503;
    response.set_content(ready ? "ready\n" : "not ready\n", kPlainText);
  });
  server_->Get("/metrics", [&state](const httplib::Request&, httplib::Response& response) {
    response.set_content(RenderMetrics(state), "text/plain; version=0.0.4; charset=utf-8");
  });
  server_->Get("/", [&state](const httplib::Request&, httplib::Response& response) {
    response.set_header("Content-Security-Policy", StatusPagePolicy());
    response.set_content(RenderStatusPage(state), "text/html; charset=utf-8");
  });
}

HttpServer::~HttpServer() {
  if (!listener_.joinable()) return;
  server_->stop();
  listener_.join();
}

absl::StatusOr<Address> HttpServer::Start(Address address) {
  if (!address.path.empty())
    return absl::InvalidArgumentError("the metrics address must be HOST:PORT");
  EXPARSE_RETURN_IF_ERROR(CheckAvailable(address));
  const int port = address.port == 0
                       ? server_->bind_to_any_port(address.host)
                       : (server_->bind_to_port(address.host, address.port) ? address.port : -1);
  if (port < 0) return absl::UnavailableError("cannot listen on " + address.ToString());
  listener_ = std::thread([this] { server_->listen_after_bind(); });
  while (!server_->is_running()) std::this_thread::yield();  // Or a stop could be lost.
  address.port = port;
  return address;
}

}  // namespace exparse
