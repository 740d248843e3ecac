// Everything an operator can set. Each field has a flag of the same name.

#ifndef EXPARSE_SERVICE_OPTIONS_H_
#define EXPARSE_SERVICE_OPTIONS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "transport/tls.h"

namespace exparse {

inline constexpr size_t kMiB = size_t{1} << 20;

struct ServerOptions {
  std::vector<std::string> listen = {"127.0.0.1:50051"};
  std::string metrics_listen = "127.0.0.1:9464";
  unsigned socket_mode = 0660;
  bool shared_memory = true;
  TlsFiles tls = {};

  std::vector<std::string> config_dir = {};
  bool skip_broken_configs = false;
  bool client_configs = true;

  std::string capture_dir = {};
  size_t capture_bytes = 1024 * kMiB;
  size_t capture_rate = 100;

  // Zero, for these three, follows the container's limits.
  size_t threads = 0;
  size_t memory_budget = 0;
  size_t cache_bytes = 0;

  size_t max_request_bytes = 64 * kMiB;
  size_t max_response_bytes = 512 * kMiB;
  size_t max_records = 1'000'000;
  size_t max_config_bytes = 8 * kMiB;
  size_t max_features = 100'000;
  size_t max_streams = 1024;
  int max_nesting = 100;

  size_t max_metric_configs = 64;
  size_t max_feature_series = 20'000;

  // In seconds.
  double max_connection_age = 0;  // Zero for no limit.
  double slow_batch = 0.25;
  double shutdown_delay = 0;
  double shutdown_grace = 20;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_OPTIONS_H_
