#include "io/draft_file.h"

#include <fcntl.h>
#include <unistd.h>
#include <csignal>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "io/record_place.h"

namespace exparse {
namespace {

constexpr char kErrnoPayload[] = "exparse/errno";

bool WriteAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
  return true;
}

}  // namespace

int ErrnoOf(const absl::Status& status) {
  int number = 0;
  const auto payload = status.GetPayload(kErrnoPayload);
  return payload && absl::SimpleAtoi(std::string(*payload), &number) ? number : 0;
}

DraftFile::~DraftFile() {
  if (in_place_ >= 0) close(in_place_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status DraftFile::Failure() const {
  const int number = errno;
  absl::Status status =
      absl::DataLossError(absl::StrCat(PrintableName(path_), ": ", std::strerror(number)));
  status.SetPayload(kErrnoPayload, absl::Cord(absl::AlphaNum(number).Piece()));
  return status;
}

absl::Status DraftFile::WithDraft(int flags, absl::FunctionRef<bool(int)> use) const {
  const int file = open(draft_.c_str(), flags | O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
                        old_ ? 0600 : mode_);
  if (file < 0) return Failure();
  absl::Status status = use(file) ? absl::OkStatus() : Failure();
  // A network file system may report a failed write only now.
  return close(file) != 0 && status.ok() ? Failure() : status;
}

absl::Status DraftFile::Create() {
  if (struct stat old = {}; stat(path_.c_str(), &old) == 0) {
    if (!S_ISREG(old.st_mode)) {
      in_place_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
      return in_place_ < 0 ? Failure() : absl::OkStatus();
    }
    old_ = old;
  }
  // The path is made whole, since the process may change its folder before Commit.
  std::error_code ignored;
  target_ = std::filesystem::absolute(path_, ignored);
  // A link is written through, even if its target does not exist yet.
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks && std::filesystem::is_symlink(target_, ignored); ++links)
    target_ = target_.parent_path() / std::filesystem::read_symlink(target_, ignored);
  std::random_device random;
  draft_ = target_.parent_path() / absl::StrCat(".exparse-", random(), random());
  absl::Status status = WithDraft(O_CREAT | O_EXCL, [](int) { return true; });
  if (!status.ok()) draft_.clear();
  return status;
}

absl::Status DraftFile::Write(std::string_view bytes) {
  if (in_place_ >= 0) return WriteAll(in_place_, bytes) ? absl::OkStatus() : Failure();
  return WithDraft(0, [&](int file) { return WriteAll(file, bytes); });
}

absl::Status DraftFile::Seal() {
  if (in_place_ >= 0) return absl::OkStatus();
  return WithDraft(0, [&](int file) {
    if (old_) {
      // Only root may give a file away. If even the group cannot be kept, its rights must not pass
      // to another group.
      const bool kept_group = fchown(file, old_->st_uid, old_->st_gid) == 0 ||
                              fchown(file, static_cast<uid_t>(-1), old_->st_gid) == 0;
      if (fchmod(file, old_->st_mode & (kept_group ? 0777 : 0707)) != 0) return false;
    }
    return fsync(file) == 0;
  });
}

absl::Status DraftFile::Commit() {
  if (in_place_ < 0 && rename(draft_.c_str(), target_.c_str()) != 0) return Failure();
  draft_.clear();
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::string& path, std::string_view bytes) {
  sigset_t held;
  sigset_t before;
  // A pipe may keep the writer waiting for ever, and has no draft.
  std::error_code ignored;
  std::filesystem::is_other(path, ignored) ? sigemptyset(&held) : sigfillset(&held);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  const absl::Cleanup unblock = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  DraftFile file(path);
  EXPARSE_RETURN_IF_ERROR(file.Create());
  EXPARSE_RETURN_IF_ERROR(file.Write(bytes));
  EXPARSE_RETURN_IF_ERROR(file.Seal());
  return file.Commit();
}

}  // namespace exparse
