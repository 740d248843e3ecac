#include "io/file_system.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "io/record_place.h"

namespace exparse {

absl::StatusOr<FileSystem::Entry> FileSystem::Stat(const std::string& path) const {
  using Kind = Entry::Kind;
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return Entry{path};
    return absl::UnavailableError(absl::StrCat(PrintableName(path), ": ", std::strerror(errno)));
  }
  if (S_ISDIR(file.st_mode)) return Entry{path, Kind::kFolder, {}, {{file.st_dev, file.st_ino}}};
  return S_ISREG(file.st_mode) ? Entry{path, Kind::kFile, file.st_size} : Entry{path, Kind::kPipe};
}

absl::StatusOr<std::vector<FileSystem::Entry>> FileSystem::List(const std::string& folder) const {
  std::vector<Entry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator it(folder.empty() ? "." : folder, error), end;
       !error && it != end; it.increment(error)) {
    const std::string path = std::filesystem::path(folder) / it->path().filename();
    Entry& entry = entries.emplace_back(Stat(path).value_or(Entry{path}));
    // A broken link counts as a file, so that reading it fails.
    if (entry.kind == Entry::Kind::kNothing) entry.kind = Entry::Kind::kFile;
  }
  if (error)
    return absl::UnavailableError(absl::StrCat(PrintableName(folder), ": ", error.message()));
  return entries;
}

Source FileSystem::Open(const Entry& file) const {
  Source source = PathSource(file.path == "-" ? "./-" : file.path);
  source.can_reread = file.kind != Entry::Kind::kPipe;
  source.size = file.size;
  return source;
}

}  // namespace exparse
