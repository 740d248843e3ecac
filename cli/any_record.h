// A record deserialized with no config, for the commands that explore files.

#ifndef EXPARSE_CLI_ANY_RECORD_H_
#define EXPARSE_CLI_ANY_RECORD_H_

#include <string>

#include "absl/status/statusor.h"
#include "analysis/infer.h"
#include "cli/record_files.h"
#include "cli/record_parts.h"
#include "core/config/canonical.h"

namespace exparse {

class AnyRecord {
 public:
  // The parts are valid until the next call.
  absl::StatusOr<RecordParts> Parse(std::string_view bytes, RecordKind kind,
                                    const RecordPlace& place) {
    if (kind == RecordKind::kExample && Read(bytes, example_)) return PartsOf(example_);
    if (kind == RecordKind::kSequenceExample && Read(bytes, sequence_)) return PartsOf(sequence_);
    if (kind == RecordKind::kExampleList && Read(bytes, list_)) return PartsOf(list_);
    return UnreadableRecordError(place, kind);
  }

 private:
  static bool Read(std::string_view bytes, google::protobuf::Message& message) {
    return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  }

  v1::Example example_;
  v1::SequenceExample sequence_;
  v1::ExampleListWithContext list_;
};

inline int CountValues(const v1::Feature& feature) {
  return feature.bytes_list().value_size() + feature.float_list().value_size() +
         feature.int64_list().value_size();
}

}  // namespace exparse

#endif  // EXPARSE_CLI_ANY_RECORD_H_
