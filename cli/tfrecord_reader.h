// Streams the records of a TFRecord file.

#ifndef EXPARSE_CLI_TFRECORD_READER_H_
#define EXPARSE_CLI_TFRECORD_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace exparse {

// Holds one record at a time, and verifies every checksum. The content, not the
// name, tells whether the file is plain, gzip or zlib.
class TfRecordReader {
 public:
  // "-" is standard input.
  static absl::StatusOr<TfRecordReader> Open(const std::string& path);

  TfRecordReader(TfRecordReader&&) noexcept;
  ~TfRecordReader();

  // Reads the next record, or returns false at the end. An error names the file, the
  // record's number (from 0) and its offset.
  absl::StatusOr<bool> Next(std::string& record);

  // The path as messages should give it.
  const std::string& name() const { return name_; }
  // How much of the file itself has been read.
  uint64_t file_bytes_read() const;

 private:
  class Source;

  TfRecordReader(std::string name, std::unique_ptr<Source> source);
  absl::Status Damaged(const std::string& cause) const;

  std::string name_;
  std::unique_ptr<Source> source_;
  uint64_t records_ = 0;
  uint64_t offset_ = 0;  // Of the next record, after decompression.
};

}  // namespace exparse

#endif  // EXPARSE_CLI_TFRECORD_READER_H_
