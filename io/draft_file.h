// Writes a file whole or not at all.

#ifndef EXPARSE_IO_DRAFT_FILE_H_
#define EXPARSE_IO_DRAFT_FILE_H_

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "io/byte_writer.h"

namespace exparse {

// The bytes go to a hidden file in the same folder, which Commit renames, so a reader sees either
// the old content or the new. The file keeps its mode, and its owner where that is allowed. A pipe
// or a device is written in place. A draft holds no descriptor between calls, so there can be any
// number.
class DraftFile : public ByteWriter {
 public:
  // A new file gets `mode`, less the umask.
  explicit DraftFile(std::string path, mode_t mode = 0666) : path_(std::move(path)), mode_(mode) {}
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  // Removes the draft, unless it was committed.
  ~DraftFile() override;

  // Call these in this order.
  absl::Status Create();
  absl::Status Write(std::string_view bytes) override;
  // Waits until the bytes are on the disk.
  absl::Status Seal();
  absl::Status Commit();

 private:
  // Calls use(descriptor), which returns false on a failure that errno tells.
  absl::Status WithDraft(int flags, absl::FunctionRef<bool(int)> use) const;
  absl::Status Failure() const;

  const std::string path_;
  const mode_t mode_;
  std::optional<struct stat> old_;
  std::filesystem::path target_;
  std::filesystem::path draft_;  // Empty unless it exists.
  int in_place_ = -1;
};

// Writes a small file through a draft. The calling thread holds signals back meanwhile, so no draft
// is left behind unless another thread takes the signal.
absl::Status ReplaceFile(const std::string& path, std::string_view bytes);

// The errno behind a failure of a DraftFile, or 0.
int ErrnoOf(const absl::Status& status);

}  // namespace exparse

#endif  // EXPARSE_IO_DRAFT_FILE_H_
