#include "io/compression.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/inflater.h"
#include "core/base/tfrecord_frame.h"

namespace exparse {
namespace {

using std::string_view_literals::operator""sv;

// TensorFlow and Hadoop put no magic number before their Snappy blocks, only big-endian sizes.
// The one just before a block is its own. It starts with what it expands to, and then a literal.
bool HasSnappyBlockAt(std::string_view start, size_t at) {
  if (start.size() < at + 5) return false;
  const auto byte = [&](size_t i) { return size_t{static_cast<uint8_t>(start[i])}; };
  const size_t size = byte(at - 3) << 16 | byte(at - 2) << 8 | byte(at - 1);
  if (byte(at - 4) != 0) return false;
  size_t expanded = 0;
  for (size_t i = 0; i < 4; ++i) {
    expanded |= (byte(at + i) & 0x7F) << (7 * i);
    if (byte(at + i) >= 0x80) continue;
    // Snappy shrinks nothing below a 22nd, and grows nothing by over a sixth.
    return (byte(at + i + 1) & 3) == 0 && expanded > 0 && expanded <= 22 * size &&
           size <= 32 + expanded + expanded / 6;
  }
  return false;
}

class InflatingReader : public ByteReader {
 public:
  InflatingReader(std::unique_ptr<ByteReader> file, std::string_view start, Compression compression,
                  const ShouldStop& stop)
      : file_(std::move(file)),
        stop_(stop),
        file_position_(start.size()),
        inflater_(compression == Compression::kGzip, start, [this](char* out, size_t size) {
          absl::StatusOr<size_t> count = file_->Read(file_position_, out, size);
          file_position_ += count.value_or(0);
          return count;
        }) {}

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    while (!stop_()) {
      const bool skipping = position_ < position;
      absl::StatusOr<size_t> count =
          inflater_.Read(out, skipping ? std::min<uint64_t>(size, position - position_) : size);
      position_ += count.value_or(0);
      if (!count.ok() || (*count > 0 && !skipping)) return count;
      if (inflater_.ended()) return 0;
    }
    return absl::CancelledError("reading was stopped");
  }

 private:
  const std::unique_ptr<ByteReader> file_;
  const ShouldStop& stop_;
  uint64_t file_position_;
  uint64_t position_ = 0;
  Inflater inflater_;
};

}  // namespace

absl::StatusOr<Compression> CompressionOf(std::string_view start) {
  // A plain file's first length can look like any of the others.
  if (start.size() < 2 || tfrecord::StartsWithHeader(start)) return Compression::kNone;
  if (tfrecord::StartsWithGzip(start)) return Compression::kGzip;
  const auto first = static_cast<uint8_t>(start[0]);
  constexpr int kDeflate = 8;
  if ((first & 0x8F) == kDeflate && (first << 8 | static_cast<uint8_t>(start[1])) % 31 == 0)
    return Compression::kZlib;

  using Magic = std::pair<std::string_view, const char*>;
  constexpr std::array<Magic, 8> kFormats = {{
      {"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli"},
      {"PAR1", "a Parquet"},
      {"ARROW1", "an Arrow"},
      {"Obj\x01", "an Avro"},
      {"ORC", "an ORC"},
      {"PK\x03\x04", "a zip"},
      {"\x89HDF", "an HDF5"},
      {"\x93NUMPY", "a NumPy"},
  }};
  for (const auto& [magic, format] : kFormats) {
    if (start.starts_with(magic))
      return absl::UnimplementedError(
          absl::StrCat("this is ", format, " file, not a TFRecord file"));
  }
  constexpr std::array<Magic, 5> kCompressions = {{
      {"\xff\x06\0\0sNaPpY"sv, "snappy"},
      {"\x28\xb5\x2f\xfd", "zstd"},
      {"\x04\x22\x4d\x18", "lz4"},
      {"BZh", "bzip2"},
      {"\xfd\x37zXZ", "xz"},
  }};
  const char* name = HasSnappyBlockAt(start, 4) || HasSnappyBlockAt(start, 8) ? "snappy" : nullptr;
  for (const auto& [magic, format] : kCompressions) name = start.starts_with(magic) ? format : name;
  if (name == nullptr) return Compression::kNone;
  return absl::UnimplementedError(absl::StrCat(
      "the file is compressed with ", name, ", and only plain, gzip and zlib files can be read"));
}

std::unique_ptr<ByteReader> Inflate(std::unique_ptr<ByteReader> file, std::string_view start,
                                    Compression compression, const ShouldStop& stop) {
  return std::make_unique<InflatingReader>(std::move(file), start, compression, stop);
}

}  // namespace exparse
