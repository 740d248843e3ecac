#include "service/configs/write_watch.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <system_error>

namespace exparse {

WriteWatch::WriteWatch() : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

void WriteWatch::Watch(const std::filesystem::path& folder) {
  const int watch = inotify_add_watch(inotify_.get(), folder.c_str(),
                                      IN_MODIFY | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE);
  if (watch >= 0) folders_[watch] = folder;
}

void WriteWatch::Update(const std::string& folder) {
  namespace fs = std::filesystem;
  constexpr size_t kMostEntries = 4096;
  std::error_code error;
  const fs::path top = fs::canonical(folder, error);
  if (!error) Watch(top);
  fs::recursive_directory_iterator it(top, fs::directory_options::skip_permission_denied, error);
  for (size_t seen = 0; !error && it != fs::recursive_directory_iterator() && seen < kMostEntries;
       it.increment(error), ++seen) {
    if (std::error_code ignored; it->is_directory(ignored) && !it->is_symlink(ignored))
      Watch(it->path());
  }
  ReadEvents();
}

void WriteWatch::ReadEvents() {
  // A change by path, such as truncate(2), is followed by no close.
  constexpr std::chrono::minutes kLongestPause(10);
  const Clock::time_point now = Clock::now();
  std::erase_if(changed_, [&](const auto& file) { return now - file.second > kLongestPause; });
  alignas(inotify_event) std::array<char, 16384> events{};
  for (ssize_t size = 0; (size = read(inotify_.get(), events.data(), events.size())) > 0;) {
    for (const char* next = events.data(); next < events.data() + size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(next);
      next += sizeof(event) + event.len;
      if ((event.mask & IN_IGNORED) != 0) folders_.erase(event.wd);
      const auto folder = folders_.find(event.wd);
      if (folder == folders_.end() || event.len == 0) continue;
      if ((event.mask & IN_MODIFY) != 0) {
        changed_[folder->second / event.name] = now;
      } else {
        changed_.erase(folder->second / event.name);
      }
    }
  }
}

WriteWatch::State WriteWatch::StateOf(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (file.get() < 0 || fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0) return State::kClosed;
  if (errno == EAGAIN) return State::kOpenForWriting;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (!error) Watch(real.parent_path());  // A link may lead out of the folder.
  ReadEvents();
  return changed_.contains(real) ? State::kOpenForWriting : State::kUnknown;
}

}  // namespace exparse
