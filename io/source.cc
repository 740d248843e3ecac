#include "io/source.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>
#include "absl/strings/str_cat.h"

namespace exparse {
namespace {

class PathReader : public ByteReader {
 public:
  PathReader(std::string path, const ShouldStop& stop) : path_(std::move(path)), stop_(stop) {}
  ~PathReader() override {
    if (file_ >= 0) close(file_);
  }

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    if (file_ < 0) {
      // Opening a named pipe would otherwise wait for its writer, with no way to stop.
      file_ = path_ == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                           : open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
      if (file_ < 0) return Failure();
    }
    if (position != position_ &&
        lseek(file_, static_cast<off_t>(position - position_), SEEK_CUR) < 0)
      return Failure();
    position_ = position;
    constexpr int kPollMilliseconds = 50;
    while (!stop_()) {
      pollfd readable = {file_, POLLIN, 0};
      if (poll(&readable, 1, kPollMilliseconds) <= 0) continue;
      const ssize_t count = read(file_, out, size);
      if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      if (count < 0) return Failure();
      position_ += static_cast<uint64_t>(count);
      return static_cast<size_t>(count);
    }
    return absl::CancelledError("reading was stopped");
  }

 private:
  static absl::Status Failure() { return absl::UnavailableError(std::strerror(errno)); }

  const std::string path_;
  const ShouldStop& stop_;
  int file_ = -1;
  uint64_t position_ = 0;
};

class SizeCheckingReader : public ByteReader {
 public:
  SizeCheckingReader(std::unique_ptr<ByteReader> file, uint64_t size, bool exact)
      : file_(std::move(file)), size_(size), exact_(exact) {}

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    absl::StatusOr<size_t> count = file_->Read(position, out, size);
    if (!count.ok()) return count;
    const bool shrank = *count == 0 && position < size_;
    if (!shrank && !(exact_ && *count > 0 && position + *count > size_)) return count;
    return absl::UnavailableError(absl::StrCat("the file had ", size_,
                                               " bytes when it was found, and now has ",
                                               shrank ? "fewer" : "more"));
  }

 private:
  const std::unique_ptr<ByteReader> file_;
  const uint64_t size_;
  const bool exact_;
};

}  // namespace

std::unique_ptr<ByteReader> OpenChecked(const Source& source, bool exact, const ShouldStop& stop) {
  if (!source.size) return source.open(stop);
  return std::make_unique<SizeCheckingReader>(source.open(stop), *source.size, exact);
}

Source PathSource(const std::string& path) {
  return {path == "-" ? "standard input" : path,
          [path](const ShouldStop& stop) { return std::make_unique<PathReader>(path, stop); }};
}

}  // namespace exparse
