// Keeps captured records as TFRecord files, within a limit on their bytes.

#ifndef EXPARSE_SERVICE_CAPTURE_CAPTURE_DIR_H_
#define EXPARSE_SERVICE_CAPTURE_CAPTURE_DIR_H_

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "core/record_batch.h"

namespace exparse {

// Each Write makes one whole file, which only the server's user can read. To make room it deletes
// the oldest files of whichever folder holds the most, so that a busy config cannot crowd out the
// others. It never deletes a file that it would not have named so. For one thread at a time.
class CaptureDir {
 public:
  CaptureDir(std::filesystem::path root, size_t max_bytes)
      : root_(std::move(root)), max_bytes_(max_bytes) {}

  // Makes the folder if need be, and counts the files that an earlier run left.
  absl::Status Open();
  // `kind` is the name of the folder inside the config's.
  absl::Status Write(const std::string& config, const char* kind, const RecordBatch& records);

  static size_t FileBytes(const RecordBatch& records);
  size_t bytes() const { return bytes_; }
  size_t max_bytes() const { return max_bytes_; }

 private:
  struct Folder {
    std::map<std::string, size_t> files;  // Their bytes, by name, which is also by age.
    size_t bytes = 0;
  };
  using Folders = std::map<std::filesystem::path, Folder>;

  void Add(const std::filesystem::path& file, size_t bytes);
  absl::Status DeleteOldest(Folders::iterator folder);
  absl::Status MakeRoom(size_t bytes);

  const std::filesystem::path root_;
  const size_t max_bytes_;
  Folders folders_;  // None is empty.
  size_t bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CAPTURE_CAPTURE_DIR_H_
