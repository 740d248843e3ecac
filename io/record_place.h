// Says where a record is, in errors.

#ifndef EXPARSE_IO_RECORD_PLACE_H_
#define EXPARSE_IO_RECORD_PLACE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "exparse/v1/error.pb.h"

namespace exparse {

// A file's name as a message may hold it: one line of valid UTF-8.
std::string PrintableName(const std::string& name);

struct RecordPlace {
  std::string file;
  uint64_t number = 0;  // From 0.
  uint64_t offset = 0;  // Of its frame, after decompression.

  std::string ToString() const;
  // The error's message, with this place instead of the record's index in its batch.
  std::string Describe(const v1::Error& error) const;

  // `status` with this place attached, for those who want it apart from the message.
  absl::Status Attach(absl::Status status) const;
  // The status of a record's error, described and with this place attached.
  absl::Status Blame(v1::Error error) const;
  static std::optional<RecordPlace> AttachedTo(const absl::Status& status);
};

// Why a file could not be read on.
struct ReadError {
  enum class Cause : uint8_t {
    kUnreadable,   // Another try may succeed.
    kDamaged,      // The framing or the compression is broken, or a record is too long.
    kOtherFormat,  // The file is of a known format that is not TFRecord, or holds other messages.
  };

  RecordPlace place;
  std::string message;  // It names the file.
  Cause cause = Cause::kDamaged;

  // INVALID_ARGUMENT for kOtherFormat, and else DATA_LOSS, with the place attached.
  absl::Status ToStatus() const;
};

}  // namespace exparse

#endif  // EXPARSE_IO_RECORD_PLACE_H_
