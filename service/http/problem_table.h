// What is wrong now, with its cause and since when. Both pages lead with it.

#ifndef EXPARSE_SERVICE_HTTP_PROBLEM_TABLE_H_
#define EXPARSE_SERVICE_HTTP_PROBLEM_TABLE_H_

#include <vector>

#include "service/configs/config_dir.h"
#include "service/http/page_text.h"
#include "service/metrics/config_metrics.h"

namespace exparse {

void AddProblemTable(const std::vector<ConfigSnapshot>& configs,
                     const std::vector<ConfigDir::BrokenFile>& files, PageText& page);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_PROBLEM_TABLE_H_
