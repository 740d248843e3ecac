// Decodes a run of consecutive records into columns, on one thread.

#ifndef EXPARSE_CORE_DECODE_CHUNK_H_
#define EXPARSE_CORE_DECODE_CHUNK_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/allowance.h"
#include "core/decode/batch_job.h"
#include "core/decode/column_reader.h"
#include "core/decode/fault_log.h"
#include "core/decode/finisher.h"
#include "core/decode/nested_reader.h"
#include "core/decode/shaper.h"
#include "core/scan/record_scanner.h"

namespace exparse {

// A chunk works through its records in blocks that fit the cache. For each block it scans the
// records into a table, decodes the table key by key, and shapes the features that need it. At the
// end it finishes each feature's column. A chunk can be reused.
class Chunk {
 public:
  enum class Outcome : uint8_t {
    kDone,
    kBadRecord,
    kMustJoin,  // A record has some keys of a feature, and the shared context has the others.
    kStopped,   // The job was cancelled, or was refused memory.
  };

  void Decode(const BatchJob& job, size_t first_record, size_t end_record);
  // After kDone, makes the columns and the statistics. Returns false if the job has stopped.
  [[nodiscard]] bool Finish();

  Outcome outcome() const { return outcome_; }
  size_t first_record() const { return first_record_; }
  size_t rows() const { return end_record_ - first_record_; }
  // By feature, for those that are not decoded in place.
  absl::Span<const Column> columns() const { return finisher_.columns(); }
  // How many values were read for one of the program's inputs.
  size_t ValuesOf(size_t input);
  const Inheritance& inheritance() const { return inheritance_; }
  // For ranking lists, it divides the items among records.
  Level items() const { return nested_.items().View(rows()); }
  // Its per-record vectors are unused: those are written to the batch's output.
  Statistics& statistics() { return statistics_; }
  // True if a record has a key that no feature reads.
  bool saw_other_keys() { return scanner_.entries().unrequested > 0; }
  const FaultLog& faults() const { return faults_; }
  // For the rest of the work on this chunk, by whichever one thread does it.
  Meter& meter() { return *meter_; }

 private:
  Outcome DecodeBlocks();
  bool Reset();
  bool DecodeBlock(size_t first, size_t count);
  void CountValues();

  const BatchJob* job_ = nullptr;
  size_t first_record_ = 0;
  size_t end_record_ = 0;
  size_t block_rows_ = 0;
  std::optional<Meter> meter_;
  wire::Bounds bounds_{};  // Inside a record.
  Outcome outcome_ = Outcome::kDone;
  bool blanking_ = false;  // Records that are already refused are read as empty.

  FaultLog faults_;
  RecordScanner scanner_;
  ColumnReader reader_;
  NestedReader nested_;
  SparseSorter sorter_;
  Finisher finisher_;
  Inheritance inheritance_;
  std::vector<StagedColumn> columns_;  // One for each of the program's inputs.
  Statistics statistics_;
  TailCopies tails_;  // Staged strings may view them.

  // These hold one block.
  std::vector<std::string_view> views_;
  CellTable table_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_CHUNK_H_
