// Describes each feature of some files, and saves that as a baseline.

#ifndef EXPARSE_ANALYSIS_STATS_H_
#define EXPARSE_ANALYSIS_STATS_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/pass.h"
#include "analysis/statistics/summary.h"
#include "exparse/tfx/v1/statistics.pb.h"

namespace exparse {

// A record that is damaged, or has a list of another type than the plan reads, is an error. With
// `skip_bad_records`, all that a parse would refuse are left out instead.
absl::StatusOr<Summary> SummarizeFiles(const std::shared_ptr<const Plan>& plan,
                                       const Inputs& inputs, bool skip_bad_records);

// Fails if a baseline written to `path` would replace a file that is something else.
absl::Status CheckBaselinePath(const std::string& path);
// A server that watches the file never sees half of it, and a failure leaves the old file whole.
absl::Status SaveBaseline(const std::shared_ptr<const Plan>& plan,
                          const tfx::v1::DatasetFeatureStatisticsList& statistics,
                          const std::string& path);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_STATS_H_
