#include "core/config/vocabulary_file.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "core/ids/id_map.h"
#include "core/text.h"

namespace exparse {
namespace {

// With store_frequency, TF Transform writes "COUNT WORD", the commonest first. No record has such a
// word.
bool HasFrequencies(const WordTable::Words& words) {
  constexpr int kLeastLines = 5;
  constexpr int kMostLines = 1000;
  double last = std::numeric_limits<double>::infinity();
  for (int i = 0; i < std::min(words.size(), kMostLines); ++i) {
    const size_t space = words[i].find(' ');
    double count = 0;
    if (space == std::string::npos || !absl::SimpleAtod(words[i].substr(0, space), &count) ||
        count > last)
      return false;
    last = count;
  }
  return words.size() >= kLeastLines;
}

// A word is all of its line, spaces too.
absl::Status AddWords(std::string_view text, WordTable::Words& words, Meter& meter) {
  constexpr size_t kBytesPerWord =
      80;  // Its string, its place in the list, and the allocator's own.
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return absl::InvalidArgumentError("it is UTF-16; save it as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (text.empty()) return absl::InvalidArgumentError("it has no words");
  const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };
  while (!text.empty()) {
    const auto size = static_cast<size_t>(std::ranges::find_if(text, ends_line) - text.begin());
    if (size == 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", words.size() + 1, " is blank, so the IDs of the words after it are in doubt"));
    }
    if (!meter.Spend(8 * Meter::kStep + size) || !meter.allowance().Take(kBytesPerWord + size))
      return WhyStopped(meter.allowance());
    words.Add(std::string(text.substr(0, size)));
    text.remove_prefix(size);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  if (!HasFrequencies(words)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "each line starts with a count, as store_frequency writes it; take the counts out, or if "
      "they are part of the words, list those in the config");
}

absl::Status ReadWords(const std::filesystem::path& config_path, const FileWatcher& watcher,
                       v1::FeatureSpec& spec, Meter& meter) {
  if (HasVocabulary(spec))
    return absl::InvalidArgumentError("the feature has a vocabulary already");
  // Clients can ask for a config's words, so whoever writes configs must not reach other files.
  const std::filesystem::path name = spec.vocabulary_file();
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end())
    return absl::InvalidArgumentError("it must be a path within the config file's folder");
  const std::string path = config_path.parent_path() / name;
  if (watcher) watcher(path);
  // Reading a pipe or a device might never end.
  if (std::error_code ignored; std::filesystem::is_other(path, ignored))
    return absl::InvalidArgumentError("it is not a regular file");
  const absl::StatusOr<std::string> text = ReadWholeFile(path, meter);
  return text.ok() ? AddWords(*text, *spec.mutable_binary_vocabulary(), meter) : text.status();
}

}  // namespace

absl::Status ReadVocabularyFile(const std::string& config_path, const FileWatcher& watcher,
                                v1::FeatureSpec& spec, Meter& meter) {
  if (spec.vocabulary_file().empty()) return absl::OkStatus();
  absl::Status status = ReadWords(config_path, watcher, spec, meter);
  if (absl::IsInvalidArgument(status))
    return FeatureError(spec.name(), absl::StrCat("vocabulary_file ", Quote(spec.vocabulary_file()),
                                                  ": ", status.message()));
  spec.clear_vocabulary_file();
  return status;
}

}  // namespace exparse
