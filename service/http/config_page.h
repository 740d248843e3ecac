// One config's page: its recent figures, and each feature drawn over its baseline.

#ifndef EXPARSE_SERVICE_HTTP_CONFIG_PAGE_H_
#define EXPARSE_SERVICE_HTTP_CONFIG_PAGE_H_

#include <string>
#include <vector>

#include "service/configs/config_dir.h"
#include "service/configs/config_store.h"
#include "service/http/http_server.h"
#include "service/metrics/recent_errors.h"

namespace exparse {

HttpResponse RenderConfigPage(const std::string& query, const ConfigStore& configs,
                              std::vector<ConfigDir::BrokenFile> files, const RecentErrors& errors,
                              MemoryBudget& budget);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_CONFIG_PAGE_H_
