#include "io/output_files.h"

#include <vector>

#include "core/error.h"

namespace exparse {

absl::StatusOr<std::unique_ptr<OutputFiles>> OutputFiles::Create(
    absl::Span<const std::string> paths, bool gzip, ThreadPool* pool, mode_t mode) {
  auto files = std::make_unique<OutputFiles>();
  std::vector<ByteWriter*> shards;
  for (const std::string& path : paths) {
    EXPARSE_RETURN_IF_ERROR(files->drafts_.emplace_back(path, mode).Create());
    shards.push_back(&files->drafts_.back());
  }
  files->writer_ = std::make_unique<RecordWriter>(shards, gzip, pool);
  return files;
}

absl::Status OutputFiles::Commit() {
  EXPARSE_RETURN_IF_ERROR(writer_->Finish());
  for (DraftFile& draft : drafts_) EXPARSE_RETURN_IF_ERROR(draft.Seal());
  for (DraftFile& draft : drafts_) EXPARSE_RETURN_IF_ERROR(draft.Commit());
  return absl::OkStatus();
}

}  // namespace exparse
