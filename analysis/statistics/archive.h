// Carries summaries between processes of one release. The bytes are no format to store.
//
// A class takes part by a method `void Transfer(Archive& archive)`, which
// calls `archive` with its members. The same method then both writes and reads them.

#ifndef EXPARSE_ANALYSIS_STATISTICS_ARCHIVE_H_
#define EXPARSE_ANALYSIS_STATISTICS_ARCHIVE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace exparse {

class Archive {
 public:
  // An archive that writes.
  Archive() = default;
  // An archive that reads. `bytes` must outlive it.
  explicit Archive(std::string_view bytes) : is_reading_(true), unread_(bytes) {}

  // Writes the values, which it leaves as they are, or reads into them.
  template <typename... T>
  void operator()(T&... values) {
    (Transfer(values), ...);
  }

  bool is_reading() const { return is_reading_; }
  std::string& written() { return written_; }
  // True if reading used exactly the bytes that there were.
  bool is_whole() const { return !ran_out_ && unread_.empty(); }

 private:
  template <typename T>
  void Transfer(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      TransferBytes(reinterpret_cast<char*>(&value), sizeof(value));
    } else if constexpr (requires { value.Transfer(*this); }) {
      value.Transfer(*this);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else {
      size_t size = value.size();
      Transfer(size);
      ran_out_ |= is_reading_ && size > unread_.size();
      if (ran_out_) return;
      if (is_reading_) value.resize(size);
      for (auto& element : value) Transfer(element);
    }
  }

  void TransferBytes(char* bytes, size_t size) {
    if (!is_reading_) {
      written_.append(bytes, size);
    } else if (!(ran_out_ |= size > unread_.size())) {
      unread_.remove_prefix(unread_.copy(bytes, size));
    }
  }

  bool is_reading_ = false;
  bool ran_out_ = false;
  std::string_view unread_;
  std::string written_;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_STATISTICS_ARCHIVE_H_
