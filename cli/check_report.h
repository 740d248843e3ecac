// What `exparse check` found, as text and as JSON.

#ifndef EXPARSE_CLI_CHECK_REPORT_H_
#define EXPARSE_CLI_CHECK_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/drift/verdict.h"
#include "core/plan.h"
#include "core/result.h"

namespace exparse {

struct CheckReport {
  // Apart from `refused`, these count only the records that parse.
  struct Feature {
    ReasonCounts refused{};
    uint64_t units = 0;     // Records, or items.
    uint64_t defaults = 0;  // Of the units.
    uint64_t values = 0;
    uint64_t out_of_range = 0;  // Of the values.
  };

  uint64_t records = 0;
  uint64_t refused = 0;
  bool read_to_end = true;
  std::vector<std::string> errors;  // The first few.
  std::vector<Feature> features;    // Parallel to Plan::features().
  std::optional<Report> drift;
};

// The config's ID and tensors.
std::string FormatOutputs(const Plan& plan);

std::string FormatReport(const Plan& plan, const CheckReport& report);
std::string FormatReportJson(const Plan& plan, const CheckReport& report);

}  // namespace exparse

#endif  // EXPARSE_CLI_CHECK_REPORT_H_
