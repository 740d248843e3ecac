// One pass from files to Arrow record batches.

#ifndef EXPARSE_IO_TABLE_READER_H_
#define EXPARSE_IO_TABLE_READER_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/table/table_plan.h"
#include "core/write/arrow_writer.h"
#include "io/batch_pipeline.h"

namespace exparse {

// The rows are in the order of the files. A batch has up to `batch_size` of them, and fewer if they
// are long or the columns are many, so that memory stays bounded.
class TableReader : public BatchPipeline {
 public:
  struct Settings {
    size_t batch_size = 1;
    size_t max_record_bytes = ReadOptions().max_record_bytes;
    size_t threads = 1;
    bool caller_works = false;  // As in Options.
  };

  TableReader(const std::shared_ptr<const TablePlan>& table, const std::vector<Source>& sources,
              const Settings& settings);

  // The next batch, or null after the last. An error has its place attached, if it has one.
  absl::StatusOr<std::unique_ptr<ArrowExport>> TakeBatch();
};

}  // namespace exparse

#endif  // EXPARSE_IO_TABLE_READER_H_
