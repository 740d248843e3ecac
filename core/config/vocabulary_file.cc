#include "core/config/vocabulary_file.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/inflater.h"
#include "core/base/text.h"
#include "core/base/tfrecord_frame.h"
#include "core/config/canonical.h"
#include "core/error.h"
#include "core/steps/word_table.h"

namespace exparse {
namespace {

// With store_frequency, TF Transform writes "COUNT WORD". Reserved tokens have the count -1, and
// fingerprint_shuffle puts the lines in any order.
bool HasFrequencies(const WordTable::Words& words) {
  return std::ranges::all_of(words, [](const std::string& word) {
    const size_t space = word.find(' ');
    double count = 0;
    return space != std::string::npos && absl::SimpleAtod(word.substr(0, space), &count);
  });
}

bool AddWord(std::string_view word, WordTable::Words& words, Meter& meter) {
  // A word takes its string, its place in the list, and the allocator's overhead.
  constexpr size_t kBytesPerWord = 80;
  if (!meter.Spend(8 * Meter::kStep + word.size()) ||
      !meter.allowance().Take(kBytesPerWord + word.size()))
    return false;
  words.Add(std::string(word));
  return true;
}

// A word is all of its line, spaces too.
absl::Status AddLines(std::string_view text, WordTable::Words& words, Meter& meter) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return absl::InvalidArgumentError("it is UTF-16; save it as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  // A carriage return ends a line only in a file with no line feeds. Otherwise it is dropped
  // wherever it stands, as TensorFlow drops it.
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  while (!text.empty()) {
    std::string word(text.substr(0, text.find(line_end)));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    std::erase(word, '\r');
    if (word.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", words.size() + 1, " is blank, so the IDs of the words after it are in doubt"));
    }
    if (!AddWord(word, words, meter)) return WhyStopped(meter.allowance());
  }
  return absl::OkStatus();
}

// The size is not known beforehand, so it is taken from the allowance a piece at a time.
absl::StatusOr<std::string> Gunzip(std::string_view compressed, Meter& meter) {
  constexpr size_t kPieceBytes = size_t{64} << 10;
  const auto inflater = std::make_unique<Inflater>(true, "", [&](char* out, size_t size) {
    const size_t count = compressed.copy(out, size);
    compressed.remove_prefix(count);
    return count;
  });
  std::string bytes;
  for (std::string piece(kPieceBytes, 0); !inflater->ended();) {
    if (bytes.size() >= kMaxFileBytes)
      return absl::InvalidArgumentError("it must be under 1 GiB once it is decompressed");
    const absl::StatusOr<size_t> count = inflater->Read(piece.data(), piece.size());
    if (!count.ok()) return absl::InvalidArgumentError(count.status().message());
    if (!meter.Spend(Meter::kStep + *count) || !meter.allowance().Take(2 * *count))
      return WhyStopped(meter.allowance());
    bytes.append(piece, 0, *count);
  }
  return bytes;
}

// TF Transform's file_format "text" has a word on each line, and "tfrecord_gzip" one in each
// record.
absl::Status AddWords(absl::StatusOr<std::string> bytes, WordTable::Words& words, Meter& meter) {
  if (bytes.ok() && bytes->starts_with("\x1f\x8b") && !tfrecord::StartsWithHeader(*bytes))
    bytes = Gunzip(*bytes, meter);
  if (!bytes.ok()) return bytes.status();
  bool stopped = false;
  const auto add = [&](std::string_view word) { return !(stopped = !AddWord(word, words, meter)); };
  if (!tfrecord::StartsWithHeader(*bytes)) {
    EXPARSE_RETURN_IF_ERROR(AddLines(*bytes, words, meter));
  } else if (!tfrecord::ForEachRecord(*bytes, add)) {
    return stopped
               ? WhyStopped(meter.allowance())
               : absl::InvalidArgumentError("it is a TFRecord file that is damaged or cut short");
  }
  if (words.empty()) return absl::InvalidArgumentError("it has no words");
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
  return AddWords(ReadWholeFile(path, meter), *spec.mutable_binary_vocabulary(), meter);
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
