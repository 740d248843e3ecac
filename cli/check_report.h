// What `exparse check` found, as text and as JSON.

#ifndef EXPARSE_CLI_CHECK_REPORT_H_
#define EXPARSE_CLI_CHECK_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/check.h"
#include "analysis/drift/verdict.h"
#include "core/plan.h"
#include "core/result.h"

namespace exparse {

// The config's ID and tensors.
std::string FormatOutputs(const Plan& plan);

std::string FormatReport(const Plan& plan, const CheckReport& report);
std::string FormatReportJson(const Plan& plan, const CheckReport& report);

}  // namespace exparse

#endif  // EXPARSE_CLI_CHECK_REPORT_H_
