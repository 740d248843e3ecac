// A config, compiled to show records as the rows of a table.

#ifndef EXPARSE_CORE_TABLE_TABLE_PLAN_H_
#define EXPARSE_CORE_TABLE_TABLE_PLAN_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan.h"

namespace exparse {

struct TableOptions {
  // The names of the columns to read, in order. By default they are all read, in the config's
  // order.
  std::optional<std::vector<std::string>> columns = {};
  // The columns whose strings are text, and must be UTF-8. With `all_text`, every such column.
  std::vector<std::string> text = {};
  bool all_text = false;
  // Refuses a record with a key that the config lacks, whichever of its columns are read.
  bool refuse_other_keys = false;
  // If it is given, it ends the message for a record or a column's name that the config does not
  // fit.
  std::string remedy = {};
};

// Each feature is a column, and so is each index key of a sparse feature. A table has no defaults,
// no padding and no fixed `length`, and any of its features may be absent. It is immutable.
struct TablePlan {
  struct Source {
    size_t feature;  // In plan->features().
    DType dtype;     // After the feature's steps.
    bool is_text;
  };

  // Fails with REASON_INVALID_CONFIG, also for a name in `options` that is no column's.
  static absl::StatusOr<std::shared_ptr<const TablePlan>> Compile(v1::Config config,
                                                                  const TableOptions& options);

  std::shared_ptr<const Plan> plan;  // It makes no tensors.
  std::vector<std::string> names;    // Of the columns.
  std::vector<Source> sources;       // Parallel to `names`.
  bool refuses_other_keys = false;
  std::string remedy;
};

// `status`, with the remedy at the end of its message.
absl::Status WithRemedy(const absl::Status& status, const std::string& remedy);

}  // namespace exparse

#endif  // EXPARSE_CORE_TABLE_TABLE_PLAN_H_
