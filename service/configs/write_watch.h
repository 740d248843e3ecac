// Tells which files of a folder are still being written.

#ifndef EXPARSE_SERVICE_CONFIGS_WRITE_WATCH_H_
#define EXPARSE_SERVICE_CONFIGS_WRITE_WATCH_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "transport/descriptor.h"

namespace exparse {

// Linux refuses a read lease on a file that is open for writing, but it grants leases only to the
// file's owner and to root. For any other file this goes by inotify: a file is being written from a
// change until it is closed. Not thread-safe.
class WriteWatch {
 public:
  using Clock = std::chrono::steady_clock;

  enum class State : uint8_t {
    kClosed,
    kOpenForWriting,
    // No lease can be had, and no write has been seen since its folder was first watched.
    kUnknown,
  };

  WriteWatch();

  // Takes in what has happened, and watches the folder and any subfolders that are new.
  void Update(const std::string& folder);
  State StateOf(const std::string& path);

 private:
  void Watch(const std::filesystem::path& folder);
  void ReadEvents();

  Descriptor inotify_;
  std::map<int, std::filesystem::path> folders_;  // By watch descriptor, without links.
  // The files that have changed and not been closed since, and when they last changed.
  std::map<std::filesystem::path, Clock::time_point> changed_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_WRITE_WATCH_H_
