// Proposes a config for files of records.

#ifndef EXPARSE_ANALYSIS_INFER_H_
#define EXPARSE_ANALYSIS_INFER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/pass.h"

namespace exparse {

struct InferReport {
  struct Key {
    v1::Section section;
    std::string key;
    std::string dtypes;  // Such as "int64" or "float32+int64", or "-" if it never has a kind.
    std::string dtype;   // The one dtype of its values. It is empty if there are several or none.
    uint64_t present;    // The records or items that have it,
    uint64_t units;      // of these many.
    size_t fewest;       // Values in one record, item or step.
    size_t most;
    std::string note;  // Why it is left out or is read in a special way, if it is.
  };

  RecordKind kind = RecordKind::kExample;
  uint64_t records = 0;
  std::vector<Key> keys;  // By section, and then by key.
  // It parses the files that it came from. It fails if no key has one dtype.
  absl::StatusOr<v1::Config> config;
};

// With no `kind`, the records tell theirs.
absl::StatusOr<InferReport> InferFromFiles(const Inputs& inputs, std::optional<RecordKind> kind);

// The config of a table with a column for each key, which loses nothing that the records held. A
// key is a scalar if it always has one value where it is present. `columns` are the names that will
// be read, if not all. It fails if one of those has values of several dtypes.
absl::StatusOr<v1::Config> TableConfigOf(const InferReport& report,
                                         const std::optional<std::vector<std::string>>& columns);

// "no kind", "string", "float32" and "int64", indexed by the field numbers of v1::Feature.
inline constexpr std::array<const char*, 4> kKindDTypes = {"no kind", "string", "float32", "int64"};

// DATA_LOSS, for a record that protobuf cannot read.
absl::Status UnreadableRecordError(const RecordPlace& place, RecordKind kind);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_INFER_H_
