#include "core/config/vocabulary_file.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/inflater.h"
#include "core/base/text.h"
#include "core/base/tfrecord_frame.h"
#include "core/error.h"

namespace exparse {
namespace {

// With store_frequency, TF Transform writes "COUNT WORD". Reserved tokens have the count -1, and
// fingerprint_shuffle puts the lines in any order.
bool HasFrequencies(const WordList& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t space = words[i].find(' ');
    double count = 0;
    if (space == std::string::npos ||
        !absl::SimpleAtod(std::string(words[i].substr(0, space)), &count))
      return false;
  }
  return true;
}

// A word is all of its line, spaces too.
absl::Status AddLines(std::string_view text, WordList& words, Meter& meter) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return absl::InvalidArgumentError("it is UTF-16; save it as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  // A carriage return ends a line only in a file with no line feeds. Otherwise it is dropped
  // wherever it stands, as TensorFlow drops it.
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  const auto lines = static_cast<size_t>(std::ranges::count(text, line_end)) + 1;
  if (!words.Reserve(lines, text.size(), meter.allowance())) return WhyStopped(meter.allowance());
  while (!text.empty()) {
    std::string word(text.substr(0, text.find(line_end)));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    std::erase(word, '\r');
    if (word.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", words.size() + 1, " is blank, so the IDs of the words after it are in doubt"));
    }
    if (!words.Add(word, meter)) return WhyStopped(meter.allowance());
  }
  return absl::OkStatus();
}

absl::Status AddRecords(std::string_view file, WordList& words, Meter& meter) {
  constexpr size_t kFrameBytes = tfrecord::kHeaderBytes + tfrecord::kChecksumBytes;
  bool stopped = !words.Reserve(file.size() / kFrameBytes, file.size(), meter.allowance());
  const auto add = [&](std::string_view word) { return !(stopped = !words.Add(word, meter)); };
  if (!stopped && tfrecord::ForEachRecord(file, add)) return absl::OkStatus();
  return stopped ? WhyStopped(meter.allowance())
                 : absl::InvalidArgumentError("it is a TFRecord file that is damaged or cut short");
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
absl::Status AddWords(absl::StatusOr<std::string> bytes, WordList& words, Meter& meter) {
  if (bytes.ok() && tfrecord::StartsWithGzip(*bytes)) bytes = Gunzip(*bytes, meter);
  if (!bytes.ok()) return bytes.status();
  EXPARSE_RETURN_IF_ERROR(tfrecord::StartsWithHeader(*bytes) ? AddRecords(*bytes, words, meter)
                                                             : AddLines(*bytes, words, meter));
  if (words.size() == 0) return absl::InvalidArgumentError("it has no words");
  if (!HasFrequencies(words)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "each line starts with a count, as store_frequency writes it; take the counts out, or if "
      "they are part of the words, list those in the config");
}

absl::Status ReadWords(const std::filesystem::path& config_path, const std::filesystem::path& name,
                       const FileWatcher& watcher, WordList& words, Meter& meter) {
  // Clients can ask for a config's words, so whoever writes configs must not reach other files.
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end())
    return absl::InvalidArgumentError("it must be a path within the config file's folder");
  const std::string path = config_path.parent_path() / name;
  if (watcher) watcher(path);
  // Reading a pipe or a device might never end.
  if (std::error_code ignored; std::filesystem::is_other(path, ignored))
    return absl::InvalidArgumentError("it is not a regular file");
  return AddWords(ReadWholeFile(path, meter), words, meter);
}

}  // namespace

absl::StatusOr<WordList> ReadVocabularyFile(const std::string& config_path, const std::string& name,
                                            const FileWatcher& watcher, Meter& meter) {
  WordList words;
  absl::Status status = ReadWords(config_path, name, watcher, words, meter);
  if (absl::IsInvalidArgument(status))
    return absl::InvalidArgumentError(
        absl::StrCat("vocabulary_file ", Quote(name), ": ", status.message()));
  if (!status.ok()) return status;
  return words;
}

}  // namespace exparse
