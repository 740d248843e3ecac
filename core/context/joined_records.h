// Puts a copy of a batch's context before each record, for when it cannot be shared.

#ifndef EXPARSE_CORE_CONTEXT_JOINED_RECORDS_H_
#define EXPARSE_CORE_CONTEXT_JOINED_RECORDS_H_

#include <cstddef>

#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/record_batch.h"

namespace exparse {

// The methods return false if the job has stopped.
class JoinedRecords {
 public:
  // The bytes of all the records once they are joined. It saturates.
  static size_t BytesOf(const RecordBatch& records);

  // Joins the first `count` records. A context that `is_damaged` stands for each of them alone,
  // since a record's bytes could otherwise complete it by chance.
  [[nodiscard]] bool Join(const RecordBatch& records, size_t count, bool is_damaged, Meter& meter);

  // It has no context.
  const RecordBatch& batch() const { return batch_; }

 private:
  Buffer bytes_;
  RecordBatch batch_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONTEXT_JOINED_RECORDS_H_
