#include "io/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <csignal>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "io/record_place.h"

namespace exparse {
namespace {

// These return errno, or 0.

int WriteAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return errno;
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
  return 0;
}

int WriteInPlace(const std::string& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const absl::Cleanup closer = [file] { close(file); };
  return WriteAll(file, bytes);
}

// `old` is null if there is no such file yet.
int WriteAndRename(const std::filesystem::path& target, const struct stat* old,
                   std::string_view bytes) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const absl::Cleanup unblock = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };

  const std::filesystem::path draft =
      target.parent_path() / absl::StrCat(".exparse-", std::random_device()());
  const int file =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old != nullptr ? 0600 : 0666);
  if (file < 0) return errno;
  const absl::Cleanup remove = [&] {
    close(file);
    unlink(draft.c_str());
  };
  if (old != nullptr) {
    // Only root may give a file away. If even the group cannot be kept, its rights must not pass to
    // another group.
    const bool kept_group = fchown(file, old->st_uid, old->st_gid) == 0 ||
                            fchown(file, static_cast<uid_t>(-1), old->st_gid) == 0;
    if (fchmod(file, old->st_mode & (kept_group ? 0777 : 0707)) != 0) return errno;
  }
  if (const int error = WriteAll(file, bytes); error != 0) return error;
  return fsync(file) == 0 && rename(draft.c_str(), target.c_str()) == 0 ? 0 : errno;
}

}  // namespace

absl::Status ReplaceFile(const std::string& path, std::string_view bytes) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  std::error_code ignored;
  const int error = exists && !S_ISREG(old.st_mode)
                        ? WriteInPlace(path, bytes)
                        : WriteAndRename(std::filesystem::weakly_canonical(path, ignored),
                                         exists ? &old : nullptr, bytes);
  if (error == 0) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(PrintableName(path), ": ", std::strerror(error)));
}

}  // namespace exparse
