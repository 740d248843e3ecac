// The input of a parse.

#ifndef EXPARSE_CORE_RECORD_BATCH_H_
#define EXPARSE_CORE_RECORD_BATCH_H_

#include <cstddef>
#include <string_view>
#include <vector>

namespace exparse {

// The parser loads whole vectors, so it reads up to this far past a record.
inline constexpr size_t kSlack = 160;

// Views of serialized records. The bytes must stay in place during a parse.
class RecordBatch {
 public:
  struct Record {
    std::string_view bytes;
    bool has_slack;
  };

  RecordBatch() = default;

  // From any range of strings or string views.
  template <typename Strings>
  explicit RecordBatch(const Strings& records) {
    for (const auto& record : records) Add(record);
  }

  // Adds a record. The parser reads it in place, and copies only the entries near its end.
  void Add(std::string_view record) { Add(record, record); }

  // Adds a record that lies inside `buffer`. The parser copies none of it,
  // unless it is within kSlack of the buffer's end.
  void Add(std::string_view record, std::string_view buffer) {
    const char* record_end = record.data() + record.size();
    const auto after = static_cast<size_t>(buffer.data() + buffer.size() - record_end);
    records_.push_back({record, after >= kSlack});
    bytes_ += record.size();
  }

  void Reserve(size_t records) { records_.reserve(records); }

  // Names the next record, for errors. Name all records or none.
  void AddName(std::string_view name) { names_.push_back(name); }

  // Gives the batch a shared context: one record that counts as if it stood before each of the
  // others, so that their own keys override it. It is decoded only once.
  void SetContext(std::string_view context) { context_ = context; }

  void Clear() {
    context_ = {};
    records_.clear();
    names_.clear();
    bytes_ = 0;
  }

  // `count` of the records, from `first` on, without their names.
  RecordBatch Slice(size_t first, size_t count) const {
    RecordBatch slice;
    slice.context_ = context_;
    slice.records_.assign(records_.data() + first, records_.data() + first + count);
    for (const Record& record : slice.records_) slice.bytes_ += record.bytes.size();
    return slice;
  }

  size_t size() const { return records_.size(); }
  size_t bytes() const { return bytes_; }  // Without the context.
  std::string_view context() const { return context_; }
  const Record& operator[](size_t index) const { return records_[index]; }
  const std::vector<std::string_view>& names() const { return names_; }

 private:
  std::vector<Record> records_;
  std::vector<std::string_view> names_;
  std::string_view context_;
  size_t bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_RECORD_BATCH_H_
