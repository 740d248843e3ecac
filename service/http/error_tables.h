// Who has sent what is wrong.

#ifndef EXPARSE_SERVICE_HTTP_ERROR_TABLES_H_
#define EXPARSE_SERVICE_HTTP_ERROR_TABLES_H_

#include <deque>
#include <string>
#include <vector>

#include "service/metrics/callers.h"
#include "service/metrics/recent_errors.h"

namespace exparse {

// Each is a whole section of a page.
std::string ErrorSection(const std::deque<RecentErrors::Entry>& errors);
// It is empty if no batch has failed.
std::string CallerSection(std::vector<Callers::Caller> callers);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_ERROR_TABLES_H_
