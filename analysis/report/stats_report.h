// Statistics, for people.

#ifndef EXPARSE_ANALYSIS_REPORT_STATS_REPORT_H_
#define EXPARSE_ANALYSIS_REPORT_STATS_REPORT_H_

#include "analysis/report/report_page.h"
#include "core/plan.h"
#include "exparse/tfx/v1/statistics.pb.h"

namespace exparse {

// A row for each key that the plan reads, and the names of the other keys.
ReportPage PageOf(const Plan& plan, const tfx::v1::DatasetFeatureStatistics& dataset);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_REPORT_STATS_REPORT_H_
