#include "io/checked_reader.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/survey/record_kind.h"

namespace exparse {

CheckedReader::CheckedReader(const Source& source, const ReadOptions& options, ContentCheck check,
                             uint64_t number, uint64_t offset)
    : name_(source.name), reader_(source, options, number, offset), check_(check) {
  check_.enabled &= number == 0;
}

std::unique_ptr<RecordBlock> CheckedReader::Next() {
  if (held_.empty() && !refusal_) ReadAndCheck();
  if (held_.empty()) return nullptr;
  std::unique_ptr<RecordBlock> block = std::move(held_.front());
  held_.pop_front();
  return block;
}

void CheckedReader::ReadAndCheck() {
  // How far past the first foreign record to look for one with features.
  constexpr uint64_t kPatienceBytes = uint64_t{1} << 20;
  bool given_up = false;
  do {
    std::unique_ptr<RecordBlock> block = reader_.Next();
    if (block == nullptr) break;
    for (size_t i = 0; i < block->records.size() && check_.enabled && !given_up; ++i) {
      Examine(*block, i);
      given_up = doubt_ && block->OffsetOf(i) - doubt_->place.offset > kPatienceBytes;
    }
    held_.push_back(std::move(block));
  } while (doubt_ && !given_up);
  if (!doubt_) return;
  held_.clear();
  const bool unreadable =
      reader_.error() && reader_.error()->cause == ReadError::Cause::kUnreadable;
  refusal_ = unreadable ? reader_.error() : doubt_;
}

void CheckedReader::Examine(const RecordBlock& block, size_t index) {
  const std::string_view record = block.records[index];
  const auto looks = [&] { return GuessRecordKind(record).value_or(RecordKind::kExample); };
  const RecordKind kind = check_.kind ? *check_.kind : looks();
  const RecordContent content = ContentOf(record, kind);
  if (content == RecordContent::kFeatures) {
    check_.enabled = false;
    doubt_.reset();
  }
  if (doubt_ || content == RecordContent::kFeatures || content == RecordContent::kNothingToTell)
    return;
  const std::string cause =
      content == RecordContent::kOtherKind
          ? absl::StrCat("no record has any features of kind ", NameOf(kind), "; they look like ",
                         NameOf(looks()))
          : "no record has any keys of a tf.Example; the file holds some other protobuf message";
  doubt_ = {{name_, block.first_number + index, block.OffsetOf(index)},
            absl::StrCat(PrintableName(name_), ": ", cause),
            ReadError::Cause::kOtherFormat};
}

}  // namespace exparse
