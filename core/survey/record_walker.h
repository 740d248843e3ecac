// Shows what records hold under each of their keys, whether or not a plan reads it.

#ifndef EXPARSE_CORE_SURVEY_RECORD_WALKER_H_
#define EXPARSE_CORE_SURVEY_RECORD_WALKER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/decode/cell.h"
#include "core/plan.h"

namespace exparse {

// One key of a record, or of one of its items. It is valid only while it is being visited.
struct Observation {
  // A set of ListKinds, with a bit for each.
  using Kinds = uint8_t;

  v1::Section section = v1::SECTION_UNSPECIFIED;
  std::string_view key;
  // The same for a section and key as long as the walker lives. The plan's keys have their indices
  // in Plan::keys(), and the others follow in the order in which they are first seen.
  size_t id = 0;
  bool requested = false;
  bool is_text = true;      // The key is UTF-8.
  bool unreadable = false;  // The value is damaged, or is not what the plan reads.
  Kinds kinds = 0;          // Of its lists, as they are stored.
  Kinds kinds_with_values = 0;
  size_t count = 0;          // Its values, or the steps of a feature list.
  size_t values = 0;         // In all its steps.
  size_t fewest = SIZE_MAX;  // The values in its shortest list,
  size_t most = 0;           // and in its longest.
  // Only a requested key has its values, decoded as the first feature on it decodes them.
  absl::Span<const double> numbers = {};
  absl::Span<const StringRef> strings = {};

  // A Feature with no kind means the same as no key.
  bool is_absent() const {
    return kinds == 0 && !unreadable && section != v1::SECTION_FEATURE_LISTS;
  }
  // Whether a report may name the key, if the plan does not.
  bool is_nameable() const { return is_text && key.size() <= kMaxNamedKeyBytes; }
  static constexpr size_t kMaxNamedKeyBytes = 200;
};

// It sees values as they are read: with no default or padding, and before they become IDs. Unlike a
// parse it goes on past a feature that is at fault. For one thread at a time.
class RecordWalker {
 public:
  // `plan` may be null. It and `meter` must outlive the walker, and so must every record walked.
  RecordWalker(const Plan* plan, Meter& meter);
  ~RecordWalker();

  // Returns the number of ranking items. Returns nothing if the job has stopped, or if the record
  // is damaged outside its features, in which case no key was visited.
  std::optional<size_t> Walk(std::string_view record, RecordKind kind,
                             absl::FunctionRef<void(const Observation&)> visit);

 private:
  class State;

  const std::unique_ptr<State> state_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SURVEY_RECORD_WALKER_H_
