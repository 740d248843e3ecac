// The first pass: finds each requested key's value in a record or an item, and counts the keys.

#ifndef EXPARSE_CORE_SCAN_RECORD_SCANNER_H_
#define EXPARSE_CORE_SCAN_RECORD_SCANNER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/decode/batch_job.h"
#include "core/decode/fault_log.h"
#include "core/scan/cell_table.h"
#include "core/scan/key_counter.h"
#include "core/scan/tail_copies.h"

namespace exparse {

// It reads Features and FeatureLists messages alike. A scanner can be reused.
class RecordScanner {
 public:
  // Where a message keeps a map: in the field `tag`, inside the field `outer_tag` unless that is 0.
  struct MapPath {
    uint32_t outer_tag;
    uint32_t tag;
  };

  void Start(const BatchJob& job, FaultLog& faults, TailCopies& tails) {
    job_ = &job;
    faults_ = &faults;
    tails_ = &tails;
    scan_ = {};
  }

  // Makes the next scans prefetch the address `ahead` bytes after each entry.
  void set_ahead(uintptr_t ahead) { scan_.ahead = ahead; }

  // Adds a row to `table` from the maps at `path` in `message`, which is `record` or a part of it.
  // `bounds` are those inside the message. Damage, and a stop, go to the fault log.
  void Scan(CellTable& table, std::string_view message, MapPath path, wire::Bounds bounds,
            size_t record);

  EntryCounts& entries() { return scan_.counts; }

 private:
  // The keys that the batch's context has in this scope, if there are any and keys are counted.
  const KeySet* SharedKeys(const Program::Scope& scope) const;
  wire::Damage ScanSeveralMaps(std::string_view message, MapPath path, wire::Bounds bounds,
                               const KeySet* shared, size_t& keys);
  wire::Damage ScanMap(std::string_view map, wire::Bounds bounds);
  const char* ScanPlain(const char* p, const char* limit);
  wire::Damage ScanRest(const char* p, const char* end, wire::Bounds bounds);
  wire::Damage AddEntry(std::string_view bytes, wire::Bounds bounds);
  bool AddWithoutSlack(std::string_view bytes, wire::Bounds bounds);

  const BatchJob* job_ = nullptr;
  FaultLog* faults_ = nullptr;
  TailCopies* tails_ = nullptr;
  ScanTask scan_;
  const char* slack_end_ = nullptr;  // The record's bytes before this have slack after them.
  KeyCounter counter_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_RECORD_SCANNER_H_
