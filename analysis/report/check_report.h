// What a check found, for people and as JSON.

#ifndef EXPARSE_ANALYSIS_REPORT_CHECK_REPORT_H_
#define EXPARSE_ANALYSIS_REPORT_CHECK_REPORT_H_

#include <string>

#include "analysis/check.h"
#include "analysis/report/report_page.h"
#include "core/plan.h"

namespace exparse {

// The config's ID and tensors.
std::string FormatOutputs(const Plan& plan);

ReportPage PageOf(const Plan& plan, const CheckReport& report);
std::string FormatReportJson(const Plan& plan, const CheckReport& report);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_REPORT_CHECK_REPORT_H_
