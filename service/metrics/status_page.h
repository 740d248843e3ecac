// A page of feature health, for when no Grafana is at hand.

#ifndef EXPARSE_SERVICE_METRICS_STATUS_PAGE_H_
#define EXPARSE_SERVICE_METRICS_STATUS_PAGE_H_

#include <string>

#include "service/server_state.h"

namespace exparse {

// Self-contained HTML.
std::string RenderStatusPage(const ServerState& state);

// A Content-Security-Policy that allows the page's own script and style alone.
std::string StatusPagePolicy();

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_STATUS_PAGE_H_
