#include "service/capture/capture_dir.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "core/base/tfrecord_frame.h"
#include "core/error.h"
#include "io/output_files.h"
#include "io/record_place.h"

namespace exparse {
namespace {

constexpr std::string_view kCapturePrefix = "capture-";
constexpr std::string_view kCaptureSuffix = ".tfrecord";
constexpr size_t kMostFilesInFolder = 10'000;

// A file takes whole blocks of the disk.
size_t OnDisk(size_t bytes) {
  constexpr size_t kBlockBytes = 4096;
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

absl::Status FolderError(const std::filesystem::path& path, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat(PrintableName(path), ": ", cause));
}

absl::Status MakePrivateFolder(const std::filesystem::path& path) {
  struct stat folder = {};
  if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || lstat(path.c_str(), &folder) != 0)
    return FolderError(path, std::strerror(errno));
  // In a folder that others may write to, one of them may have made it first.
  if (!S_ISDIR(folder.st_mode) || folder.st_uid != geteuid())
    return FolderError(path, "it is not a folder of the server's own user");
  if ((folder.st_mode & 0077) != 0 && chmod(path.c_str(), 0700) != 0)
    return FolderError(path, std::strerror(errno));
  return absl::OkStatus();
}

}  // namespace

size_t CaptureDir::FileBytes(const RecordBatch& records) {
  return records.bytes() + records.size() * (tfrecord::kHeaderBytes + tfrecord::kChecksumBytes);
}

absl::Status CaptureDir::Open() {
  using Walk = std::filesystem::recursive_directory_iterator;
  if (mkdir(root_.c_str(), 0700) != 0 && errno != EEXIST)
    return FolderError(root_, std::strerror(errno));
  if (access(root_.c_str(), W_OK | X_OK) != 0) return FolderError(root_, std::strerror(errno));
  std::error_code error;
  for (Walk it(root_, std::filesystem::directory_options::skip_permission_denied, error);
       !error && it != Walk(); it.increment(error)) {
    if (it.depth() < 2) continue;
    it.disable_recursion_pending();
    const std::string name = it->path().filename();
    std::error_code gone;
    const size_t bytes = it->file_size(gone);
    if (!gone && name.starts_with(kCapturePrefix) && name.ends_with(kCaptureSuffix))
      Add(it->path(), bytes);
  }
  return error ? FolderError(root_, error.message()) : MakeRoom(0);
}

void CaptureDir::Add(const std::filesystem::path& file, size_t bytes) {
  Folder& folder = folders_[file.parent_path()];
  folder.files[file.filename()] = OnDisk(bytes);
  folder.bytes += OnDisk(bytes);
  bytes_ += OnDisk(bytes);
}

absl::Status CaptureDir::DeleteOldest(Folders::iterator folder) {
  auto& [files, bytes] = folder->second;
  const std::filesystem::path file = folder->first / files.begin()->first;
  // Someone may have moved it away, to keep it.
  if (unlink(file.c_str()) != 0 && errno != ENOENT) return FolderError(file, std::strerror(errno));
  bytes -= files.begin()->second;
  bytes_ -= files.begin()->second;
  files.erase(files.begin());
  if (files.empty()) folders_.erase(folder);
  return absl::OkStatus();
}

absl::Status CaptureDir::MakeRoom(size_t bytes) {
  if (bytes > max_bytes_)
    return absl::InvalidArgumentError("the records are larger than all the room (capture-bytes)");
  while (bytes_ + bytes > max_bytes_)
    EXPARSE_RETURN_IF_ERROR(DeleteOldest(std::ranges::max_element(
        folders_, {}, [](const auto& entry) { return entry.second.bytes; })));
  return absl::OkStatus();
}

absl::Status CaptureDir::Write(const std::string& config, const char* kind,
                               const RecordBatch& records) {
  const std::filesystem::path folder = root_ / config / kind;
  const size_t bytes = FileBytes(records);
  EXPARSE_RETURN_IF_ERROR(MakeRoom(OnDisk(bytes)));
  if (const auto known = folders_.find(folder);
      known != folders_.end() && known->second.files.size() >= kMostFilesInFolder)
    EXPARSE_RETURN_IF_ERROR(DeleteOldest(known));
  EXPARSE_RETURN_IF_ERROR(MakePrivateFolder(folder.parent_path()));
  EXPARSE_RETURN_IF_ERROR(MakePrivateFolder(folder));
  // The random part keeps apart the replicas that share a volume.
  const std::filesystem::path path =
      folder /
      absl::StrFormat("%s%s-%08x%s", kCapturePrefix,
                      absl::FormatTime("%Y%m%dT%H%M%E3SZ", absl::Now(), absl::UTCTimeZone()),
                      std::random_device()(), kCaptureSuffix);
  const auto file = OutputFiles::Create({path.string()}, /*gzip=*/false, nullptr, 0600);
  if (!file.ok()) return file.status();
  EXPARSE_RETURN_IF_ERROR((*file)->Write(records));
  EXPARSE_RETURN_IF_ERROR((*file)->Commit());
  Add(path, bytes);
  return absl::OkStatus();
}

}  // namespace exparse
