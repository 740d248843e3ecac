// The first page: what is wrong now, the configs, and the recent errors.

#ifndef EXPARSE_SERVICE_HTTP_STATUS_PAGE_H_
#define EXPARSE_SERVICE_HTTP_STATUS_PAGE_H_

#include <vector>

#include "service/configs/config_dir.h"
#include "service/configs/config_store.h"
#include "service/http/http_server.h"
#include "service/metrics/recent_errors.h"

namespace exparse {

HttpResponse RenderStatusPage(const ConfigStore& configs,
                              const std::vector<ConfigDir::BrokenFile>& files,
                              const RecentErrors& errors, const Callers& callers,
                              MemoryBudget& budget, bool ready);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_STATUS_PAGE_H_
