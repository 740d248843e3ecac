// Writes records to local TFRecord files, which appear whole or not at all.

#ifndef EXPARSE_IO_OUTPUT_FILES_H_
#define EXPARSE_IO_OUTPUT_FILES_H_

#include <deque>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "io/draft_file.h"
#include "io/record_writer.h"

namespace exparse {

// Destroying it before Commit leaves any older files as they were.
class OutputFiles {
 public:
  // One path for each shard. The pool is for compressing, and must outlive the files.
  static absl::StatusOr<std::unique_ptr<OutputFiles>> Create(absl::Span<const std::string> paths,
                                                             bool gzip, ThreadPool* pool = nullptr,
                                                             mode_t mode = 0666);

  absl::Status Write(const RecordBatch& records) { return writer_->Write(records); }
  // No file is replaced until all are on the disk.
  absl::Status Commit();

 private:
  std::deque<DraftFile> drafts_;
  std::unique_ptr<RecordWriter> writer_;
};

}  // namespace exparse

#endif  // EXPARSE_IO_OUTPUT_FILES_H_
