// A small HTTP server that no client can hold up.

#ifndef EXPARSE_SERVICE_HTTP_HTTP_SERVER_H_
#define EXPARSE_SERVICE_HTTP_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "service/process/listener.h"

namespace exparse {

struct HttpResponse {
  int status = 200;
  const char* content_type = "text/plain; charset=utf-8";
  std::string security_policy = {};  // For Content-Security-Policy, if any.
  std::string_view body = {};
  std::shared_ptr<const void> owner = {};  // Of the body, unless that is a literal.
};

// One thread does all the I/O and never blocks, so probes are answered however many clients are
// slow. A request has a few seconds and a few kilobytes, and the oldest connection gives way when
// there are too many. Only GET and HEAD are served.
class HttpServer {
 public:
  struct Page {
    std::function<HttpResponse(const std::string& query)> render;
    // Rendered on a second thread, and once for all the clients that are waiting for it.
    bool slow = false;
    bool takes_query = false;  // If not, what follows a "?" is dropped.
  };

  // `pages` are by path. Slow readers are cut off once their bodies come to over
  // `max_unsent_bytes`.
  HttpServer(std::unique_ptr<Listener> listener, std::map<std::string, Page> pages,
             size_t max_unsent_bytes);
  ~HttpServer();

 private:
  class Loop;

  std::unique_ptr<Loop> loop_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_HTTP_SERVER_H_
