// The frame around each record of a TFRecord file: an 8-byte length, its checksum,
// the record, and the record's checksum.

#ifndef EXPARSE_CORE_BASE_TFRECORD_FRAME_H_
#define EXPARSE_CORE_BASE_TFRECORD_FRAME_H_

#include <isa-l/crc.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace exparse::tfrecord {

inline constexpr size_t kLengthBytes = 8;
inline constexpr size_t kChecksumBytes = 4;
inline constexpr size_t kHeaderBytes = kLengthBytes + kChecksumBytes;

// CRC32C, rotated and offset as the format stores it. `bytes` is under 2 GiB.
inline uint32_t Checksum(std::string_view bytes) {
  constexpr uint32_t kOffset = 0xa282ead8;
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return std::rotr(~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U), 15) + kOffset;
}

// True if the `size` bytes at `data` are followed by their checksum.
inline bool ChecksumFollows(const char* data, size_t size) {
  const uint32_t checksum = Checksum({data, size});
  return std::memcmp(data + size, &checksum, kChecksumBytes) == 0;
}

// The checksum is what tells a frame: any 8 bytes are some length.
inline bool StartsWithHeader(std::string_view bytes) {
  return bytes.size() >= kHeaderBytes && ChecksumFollows(bytes.data(), kLengthBytes);
}

// A plain file's first length can look like gzip's magic number.
inline bool StartsWithGzip(std::string_view bytes) {
  return bytes.starts_with("\x1f\x8b") && !StartsWithHeader(bytes);
}

// Calls visit(record) for each record of a whole file's bytes, until it returns false. Returns
// false if it did, or if the file is damaged.
template <typename Visitor>
bool ForEachRecord(std::string_view file, Visitor visit) {
  while (!file.empty()) {
    if (file.size() < kHeaderBytes + kChecksumBytes || !StartsWithHeader(file)) return false;
    uint64_t size = 0;
    std::memcpy(&size, file.data(), kLengthBytes);
    file.remove_prefix(kHeaderBytes);
    if (size > file.size() - kChecksumBytes || !ChecksumFollows(file.data(), size) ||
        !visit(file.substr(0, size)))
      return false;
    file.remove_prefix(size + kChecksumBytes);
  }
  return true;
}

}  // namespace exparse::tfrecord

#endif  // EXPARSE_CORE_BASE_TFRECORD_FRAME_H_
