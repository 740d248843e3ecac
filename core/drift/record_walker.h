// Shows what a record holds under each of its keys, requested or not.

#ifndef EXPARSE_CORE_DRIFT_RECORD_WALKER_H_
#define EXPARSE_CORE_DRIFT_RECORD_WALKER_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/decode/list_reader.h"
#include "core/plan.h"
#include "core/program.h"

namespace exparse {

// One key of a record, or of one of its items. It is valid only while it is being visited.
struct Sighting {
  v1::Section section;
  std::string_view key;
  // The plan's first column on the key, whose decoding the values have had. Null if there is none,
  // and then there are only counts.
  const Program::Column* column = nullptr;
  ListKind kind = ListKind::kNone;  // As it is stored.
  bool unreadable = false;          // It is damaged, or not what the column reads.
  size_t count = 0;                 // Its values, or the steps of a feature list.
  size_t values = 0;                // In all its steps.
  absl::Span<const double> numbers = {};
  absl::Span<const StringRef> strings = {};
};

// It sees values as they are read: no default, no padding, and strings before they become IDs. It
// shares nothing with a parse, and so slows none. It passes over a key with no kind, and over an
// unrequested one that is too long, or not text. Reusable.
class RecordWalker {
 public:
  static constexpr size_t kMaxKeyBytes = 200;

  // Both must outlive it.
  RecordWalker(const Plan& plan, Meter& meter);

  // Returns the number of ranking items. Nothing if the record is damaged outside its features, in
  // which case none was visited, or if the job has stopped.
  std::optional<size_t> Walk(std::string_view record,
                             absl::FunctionRef<void(const Sighting&)> visit);

 private:
  struct Found {
    v1::Section section;
    std::string_view key;
    Cell cell;
  };

  // Adds the entries of the maps under `tag`. The last for a key wins.
  wire::Damage AddMaps(std::string_view message, uint32_t tag, v1::Section section);
  // These return false if the job has stopped.
  bool Read(const Found& found, Sighting& sighting);
  bool ReadList(const Cell& cell, Sighting& sighting);

  const Program& program_;
  Meter& meter_;
  uint64_t unused_count_ = 0;
  ListReader lists_;
  DecodedList unrequested_;
  Buffer found_;
  absl::flat_hash_map<std::string_view, size_t> places_;  // In `found_`, for the present map.
  Buffer values_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DRIFT_RECORD_WALKER_H_
