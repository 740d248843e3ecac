#include "core/context/joined_records.h"

#include <string_view>

#include "core/base/saturating.h"

namespace exparse {

size_t JoinedRecords::BytesOf(const RecordBatch& records) {
  return SaturatingAdd(records.bytes(),
                       SaturatingMultiply(records.size(), records.context().size()));
}

bool JoinedRecords::Join(const RecordBatch& records, size_t count, bool is_damaged, Meter& meter) {
  const std::string_view context = records.context();
  size_t bytes = 0;
  for (size_t i = 0; !is_damaged && i < count; ++i)
    bytes += context.size() + records[i].bytes.size();
  if (!bytes_.Reserve(bytes + kSlack, meter.allowance()) ||
      !meter.allowance().Take(count * (sizeof(RecordBatch::Record) + sizeof(std::string_view))))
    return false;
  batch_.Reserve(count);
  char* out = bytes_.data();
  for (size_t i = 0; i < count; ++i) {
    if (!records.names().empty()) batch_.AddName(records.names()[i]);
    if (is_damaged) {
      batch_.Add(context);
      continue;
    }
    const std::string_view record = records[i].bytes;
    if (!meter.Copy(out, context.data(), context.size()) ||
        !meter.Copy(out + context.size(), record.data(), record.size()))
      return false;
    batch_.Add({out, context.size() + record.size()}, {bytes_.data(), bytes_.capacity()});
    out += context.size() + record.size();
  }
  return true;
}

}  // namespace exparse
