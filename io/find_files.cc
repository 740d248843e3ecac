#include "io/find_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "core/error.h"
#include "io/record_reader.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;
using FileEntry = FileSystem::Entry;
using FileEntries = std::vector<FileEntry>;
using EntryKind = FileEntry::Kind;

absl::Status NoFiles(const std::string& pattern, const std::string& cause) {
  return absl::NotFoundError(absl::StrCat(PrintableName(pattern), ": ", cause));
}

bool IsFile(const FileEntry& entry) {
  return entry.kind == EntryKind::kFile || entry.kind == EntryKind::kPipe;
}

bool HasWildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

// `pattern` is one part of a glob.
bool NameMatches(const std::string& pattern, const FileEntry& entry) {
  const std::string name = fs::path(entry.path).filename();
  // Writers keep their logs, checksums and unfinished output under such names.
  const bool hidden = name.starts_with('_') || name.starts_with('.');
  return (!hidden || pattern.starts_with(name[0])) &&
         fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// Sorted, and without the empty objects that stand for folders in an object store.
absl::StatusOr<FileEntries> ListFolder(const FileSystem& system, const std::string& folder) {
  absl::StatusOr<FileEntries> entries = system.List(folder);
  if (!entries.ok()) return entries;
  std::set<std::string> folders = {folder};
  for (const FileEntry& entry : *entries) {
    if (entry.kind == EntryKind::kFolder) folders.insert(entry.path);
  }
  std::erase_if(*entries, [&](const FileEntry& entry) {
    if (entry.path.ends_with('/') || entry.path == folder) return true;
    return IsFile(entry) && entry.size == 0 &&
           (entry.path.ends_with("_$folder$") || folders.contains(entry.path));
  });
  std::ranges::sort(*entries, {}, &FileEntry::path);
  return entries;
}

// Calls visit(entries) for `top` and each folder below it that is not hidden, the shallowest first.
// A folder that links give several paths is visited once.
absl::Status WalkFolders(
    const FileSystem& system, const FileEntry& top,
    absl::FunctionRef<absl::Status(const FileEntry& folder, const FileEntries&)> visit) {
  std::set<std::pair<uint64_t, uint64_t>> seen;
  for (std::deque<FileEntry> folders = {top}; !folders.empty(); folders.pop_front()) {
    const FileEntry& folder = folders.front();
    if (folder.identity && !seen.insert(*folder.identity).second) continue;
    const absl::StatusOr<FileEntries> entries = ListFolder(system, folder.path);
    if (!entries.ok()) return entries.status();
    EXPARSE_RETURN_IF_ERROR(visit(folder, *entries));
    for (const FileEntry& entry : *entries) {
      if (entry.kind == EntryKind::kFolder && NameMatches("*", entry)) folders.push_back(entry);
    }
  }
  return absl::OkStatus();
}

// Adds the files that `parts`, the rest of a glob, match from `from` on.
absl::Status Glob(const FileSystem& system, const FileEntry& from,
                  absl::Span<const std::string> parts, FileEntries& found) {
  if (parts.empty() && IsFile(from)) found.push_back(from);
  if (parts.empty() || from.kind != EntryKind::kFolder) return absl::OkStatus();
  if (!HasWildcard(parts[0])) {
    fs::path path = from.path;
    for (; !parts.empty() && !HasWildcard(parts[0]); parts.remove_prefix(1)) path /= parts[0];
    const absl::StatusOr<FileEntry> entry = system.Stat(path);
    return entry.ok() ? Glob(system, *entry, parts, found) : entry.status();
  }
  const auto match = [&](const FileEntries& entries, const std::string& name,
                         absl::Span<const std::string> rest) {
    for (const FileEntry& entry : entries) {
      if (NameMatches(name, entry)) EXPARSE_RETURN_IF_ERROR(Glob(system, entry, rest, found));
    }
    return absl::OkStatus();
  };
  if (parts[0] != "**") {
    const absl::StatusOr<FileEntries> entries = ListFolder(system, from.path);
    return entries.ok() ? match(*entries, parts[0], parts.subspan(1)) : entries.status();
  }
  system.WillListBelow(from.path);
  return WalkFolders(system, from, [&](const FileEntry& folder, const FileEntries& entries) {
    if (parts.size() == 1) return match(entries, "*", {});
    return parts[1] == "**" || parts[1] == ".." ? Glob(system, folder, parts.subspan(1), found)
                                                : match(entries, parts[1], parts.subspan(2));
  });
}

absl::StatusOr<FileEntries> FindByGlob(const std::string& pattern, const FileSystem& system) {
  // The start is kept as it was typed, since a URL's slashes matter.
  const size_t slash = pattern.rfind('/', pattern.find_first_of("*?["));
  const std::string start =
      slash == std::string::npos ? "" : pattern.substr(0, std::max<size_t>(slash, 1));
  absl::StatusOr<FileEntry> top = system.Stat(start.empty() ? "." : start);
  if (!top.ok()) return top.status();
  top->path = start;
  const fs::path rest = pattern.substr(slash + 1);
  FileEntries found;
  EXPARSE_RETURN_IF_ERROR(
      Glob(system, *top, std::vector<std::string>(rest.begin(), rest.end()), found));
  std::ranges::sort(found, {}, &FileEntry::path);
  found.erase(std::ranges::unique(found, {}, &FileEntry::path).begin(), found.end());
  return found;
}

// The path of one of the entries that is a TFRecord file, if any. Of the files with one extension
// it opens only the first few, since a folder may hold a million images.
std::optional<std::string> FindRecordFile(const FileSystem& system, const FileEntries& entries) {
  constexpr size_t kTriesPerExtension = 8;
  const ReadOptions options;
  std::map<std::string, size_t> tries;
  for (const FileEntry& entry : entries) {
    if (entry.kind == EntryKind::kFile && entry.size != 0 && NameMatches("*", entry) &&
        ++tries[fs::path(entry.path).extension()] <= kTriesPerExtension &&
        RecordReader(system.Open(entry), options).Next() != nullptr) {
      return entry.path;
    }
  }
  return std::nullopt;
}

absl::StatusOr<FileEntries> FindInFolder(const FileEntry& top, const FileSystem& system) {
  FileEntries found;
  EXPARSE_RETURN_IF_ERROR(
      WalkFolders(system, top, [&](const FileEntry& folder, const FileEntries& entries) {
        if (folder.path == top.path) {
          std::ranges::copy_if(entries, std::back_inserter(found), [](const FileEntry& entry) {
            return IsFile(entry) && NameMatches("*", entry);
          });
          return found.empty()
                     ? NoFiles(top.path, "the folder holds no files; for its subfolders', add /**")
                     : absl::OkStatus();
        }
        const std::optional<std::string> below = FindRecordFile(system, entries);
        if (!below) return absl::OkStatus();
        return absl::InvalidArgumentError(
            absl::StrCat(PrintableName(top.path),
                         ": the folder has TFRecord files in its subfolders too, such as ",
                         PrintableName(*below),
                         "; add /** to read them all, or /* for only those directly in it"));
      }));
  return found;
}

struct Shards {
  std::string name;
  int count = 0;
  std::string suffix;

  std::string PathOf(int shard) const {
    return absl::StrFormat("%s-%05d-of-%05d%s", name, shard, count, suffix);
  }
};

std::optional<Shards> ShardsIn(const std::string& pattern) {
  const size_t at = pattern.find_last_of("@/");
  if (at == std::string::npos || pattern[at] != '@') return std::nullopt;
  const size_t end = std::min(pattern.find_first_not_of("0123456789", at + 1), pattern.size());
  Shards shards{pattern.substr(0, at), 0, pattern.substr(end)};
  if (!absl::SimpleAtoi(pattern.substr(at + 1, end - at - 1), &shards.count) || shards.count == 0)
    return std::nullopt;
  return shards;
}

absl::StatusOr<FileEntries> FindShards(const std::string& pattern, const Shards& shards,
                                       const FileSystem& system) {
  FileEntries found;
  // A count that is a slip must not be spelt out whole before the first shard is found missing.
  constexpr int kMostAtOnce = 10'000;
  std::vector<std::string> paths;
  for (int i = 0; i < std::min(shards.count, kMostAtOnce); ++i) paths.push_back(shards.PathOf(i));
  system.WillStat(paths);
  for (int i = 0; i < shards.count; ++i) {
    const std::string path = shards.PathOf(i);
    const absl::StatusOr<FileEntry> entry = system.Stat(path);
    if (!entry.ok()) return entry.status();
    if (!IsFile(*entry))
      return NoFiles(pattern, "the shard " + PrintableName(path) + " is missing");
    found.push_back(*entry);
  }
  return found;
}

// Such a folder has its splits side by side, and JSON files among them.
absl::StatusOr<FileEntries> RefuseTfds(const std::string& pattern,
                                       absl::StatusOr<FileEntries> found) {
  const auto is_info = [](const FileEntry& entry) {
    return fs::path(entry.path).filename() == "dataset_info.json";
  };
  if (!found.ok() || std::ranges::none_of(*found, is_info)) return found;
  return absl::InvalidArgumentError(absl::StrCat(
      PrintableName(pattern),
      ": this is a TFDS folder, whose splits would be read together. Use "
      "TFRecordDataset.from_tfds, or give one split's files, as in FOLDER/*-train.tfrecord*"));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> PathsToWrite(const std::string& pattern) {
  constexpr int kMostShards = 99'999;
  const std::optional<Shards> shards = ShardsIn(pattern);
  if (!shards) return std::vector{pattern};
  if (shards->count > kMostShards) return LimitError("", "the number of shards", kMostShards);
  std::vector<std::string> paths(static_cast<size_t>(shards->count));
  for (int i = 0; std::string & path : paths) path = shards->PathOf(i++);
  return paths;
}

absl::StatusOr<FileEntries> FindFiles(const std::string& pattern, const FileSystem& system) {
  const absl::StatusOr<FileEntry> entry = system.Stat(pattern);
  if (!entry.ok()) return entry.status();
  if (IsFile(*entry)) return FileEntries{*entry};
  if (entry->kind == EntryKind::kFolder) return RefuseTfds(pattern, FindInFolder(*entry, system));
  const std::optional<Shards> shards = ShardsIn(pattern);
  if (!HasWildcard(pattern))
    return shards ? FindShards(pattern, *shards, system)
                  : NoFiles(pattern, "No such file or directory");
  absl::StatusOr<FileEntries> found = RefuseTfds(pattern, FindByGlob(pattern, system));
  if (!found.ok() || !found->empty()) return found;
  // A folder's name may merely look like a glob.
  if (shards && (found = FindShards(pattern, *shards, system)).ok()) return found;
  return NoFiles(pattern, "no file matches");
}

}  // namespace exparse
