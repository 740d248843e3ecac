// TFRecord files in memory.

#ifndef EXPARSE_TESTS_SUPPORT_RECORD_FILES_H_
#define EXPARSE_TESTS_SUPPORT_RECORD_FILES_H_

#include <zlib.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/base/tfrecord_frame.h"
#include "io/record_reader.h"
#include "io/record_writer.h"

namespace exparse::testing {

struct StringFile : ByteWriter {
  absl::Status Write(std::string_view more) override {
    bytes += more;
    return absl::OkStatus();
  }
  std::string bytes;
};

inline std::string Framed(const std::vector<std::string>& records) {
  StringFile file;
  RecordWriter writer({&file}, /*gzip=*/false);
  if (!writer.Write(RecordBatch(records)).ok() || !writer.Finish().ok()) throw std::bad_alloc();
  return file.bytes;
}

// A length with the right checksum, and nothing behind it.
inline std::string FalseLength(uint64_t length) {
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof(length));
  const uint32_t checksum = tfrecord::Checksum(bytes);
  return bytes.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
}

// By zlib, which is not the library that inflates it.
inline std::string Deflate(const std::string& bytes, bool gzip, gz_header* header = nullptr) {
  z_stream stream = {};
  deflateInit2(&stream, 1, Z_DEFLATED, (gzip ? 16 : 0) + 9, 1, Z_DEFAULT_STRATEGY);
  if (header != nullptr) deflateSetHeader(&stream, header);
  std::string out(deflateBound(&stream, bytes.size()) + 32, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

// No read gives more than `piece` bytes, as a pipe's may not.
inline Source MemorySource(std::string content, size_t piece = SIZE_MAX) {
  class Reader : public ByteReader {
   public:
    Reader(std::shared_ptr<const std::string> bytes, size_t piece)
        : bytes_(std::move(bytes)), piece_(piece) {}
    absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
      return bytes_->copy(out, std::min(size, piece_), std::min(position, bytes_->size()));
    }

   private:
    std::shared_ptr<const std::string> bytes_;
    size_t piece_;
  };
  return {"memory", [piece, bytes = std::make_shared<const std::string>(std::move(content))](
                        const ShouldStop&) { return std::make_unique<Reader>(bytes, piece); }};
}

struct FileContents {
  std::vector<std::string> records;
  std::optional<ReadError> error;
};

inline FileContents ReadAll(const Source& source, const ReadOptions& options = {}) {
  RecordReader reader(source, options);
  FileContents contents;
  while (const std::unique_ptr<RecordBlock> block = reader.Next())
    contents.records.insert(contents.records.end(), block->records.begin(), block->records.end());
  contents.error = reader.error();
  return contents;
}

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_RECORD_FILES_H_
