// Checks that files parse by a plan, and that they have not drifted from a baseline.

#ifndef EXPARSE_ANALYSIS_CHECK_H_
#define EXPARSE_ANALYSIS_CHECK_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/drift/chart.h"
#include "analysis/drift/verdict.h"
#include "analysis/pass.h"
#include "core/result.h"

namespace exparse {

struct CheckReport {
  // Apart from `refused`, these count only the records that parse.
  struct Feature {
    ReasonCounts refused{};
    uint64_t units = 0;     // Records, or items.
    uint64_t defaults = 0;  // Of the units.
    uint64_t values = 0;
    uint64_t out_of_range = 0;   // Of the values.
    uint64_t unknown_words = 0;  // Of the values.
  };

  uint64_t records = 0;
  uint64_t refused = 0;
  absl::Status reading;             // Why the files were not read to their end, if they were not.
  std::vector<std::string> errors;  // The first few.
  std::vector<Feature> features;    // Parallel to Plan::features().
  std::optional<Report> drift;
  std::map<size_t, std::vector<Bar>> charts;  // Of the features that have drifted.

  // True if the input is at fault, so that the counts would read as a pass and must not be shown.
  bool is_void() const { return refused == 0 && absl::IsInvalidArgument(reading); }
  // OK only if every record was read and parses, and no feature has drifted.
  absl::Status Outcome() const;
};

// Compares a plan with the baseline in a file.
absl::StatusOr<std::shared_ptr<const Comparison>> CompareWithFile(std::shared_ptr<const Plan> plan,
                                                                  const std::string& path);

// `comparison` is of the plan with a baseline, or null. At most `max_errors` records are described.
CheckReport CheckFiles(const std::shared_ptr<const Plan>& plan, const Inputs& inputs,
                       const std::shared_ptr<const Comparison>& comparison, uint64_t max_errors);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_CHECK_H_
