// One view of a deserialized record of any kind. It refers to the message.

#ifndef EXPARSE_CLI_RECORD_PARTS_H_
#define EXPARSE_CLI_RECORD_PARTS_H_

#include <vector>

#include "exparse/v1/record.pb.h"

namespace exparse {

struct RecordParts {
  const v1::Features* outer = &v1::Features::default_instance();
  const v1::FeatureLists* lists = &v1::FeatureLists::default_instance();
  std::vector<const v1::Features*> items;
};

inline RecordParts PartsOf(const v1::Example& record) {
  return {.outer = &record.features(), .items = {}};
}

inline RecordParts PartsOf(const v1::SequenceExample& record) {
  return {.outer = &record.context(), .lists = &record.feature_lists(), .items = {}};
}

inline RecordParts PartsOf(const v1::ExampleListWithContext& record) {
  RecordParts parts = PartsOf(record.context());
  for (const v1::Example& item : record.examples()) parts.items.push_back(&item.features());
  return parts;
}

}  // namespace exparse

#endif  // EXPARSE_CLI_RECORD_PARTS_H_
