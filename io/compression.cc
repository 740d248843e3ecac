#include "io/compression.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/tfrecord_frame.h"
#include "core/error.h"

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

class Inflater : public ByteReader {
 public:
  Inflater(std::unique_ptr<ByteReader> file, std::string_view start, Compression compression,
           const ShouldStop& stop)
      : file_(std::move(file)),
        gzip_(compression == Compression::kGzip),
        stop_(stop),
        input_(kHistory + std::max(start.size(), kInputBytes)),
        file_position_(start.size()) {
    isal_inflate_init(&state_);
    std::memcpy(&input_[kHistory], start.data(), start.size());
    state_.next_in = &input_[kHistory];
    state_.avail_in = static_cast<uint32_t>(start.size());
  }

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    while (!stop_()) {
      const bool skipping = position_ < position;
      const size_t wanted = std::min<uint64_t>(
          {size, skipping ? position - position_ : size, std::numeric_limits<int32_t>::max()});
      state_.next_out = reinterpret_cast<uint8_t*>(out);
      state_.avail_out = static_cast<uint32_t>(wanted);
      if (status_.ok() && !ended_) status_ = Step();
      const size_t count = wanted - state_.avail_out;
      position_ += count;
      if (count > 0 && !skipping) return count;
      if (count == 0 && !status_.ok()) return status_;
      if (ended_) return 0;
    }
    return absl::CancelledError("reading was stopped");
  }

 private:
  static constexpr size_t kInputBytes = size_t{128} << 10;
  // The library reads this far ahead, and what it read past a member's end must be read again.
  static constexpr size_t kHistory = sizeof(uint64_t);

  enum class Phase { kBetweenMembers, kHeader, kData };

  static absl::Status Damaged(const char* cause) {
    return absl::DataLossError(absl::StrCat("the compressed data is ", cause));
  }

  // Reads the file only when there is nothing else to do, since a pipe may keep that waiting.
  absl::Status Step() {
    if (state_.avail_in == 0 && (phase_ != Phase::kData || starved_)) {
      EXPARSE_RETURN_IF_ERROR(Refill());
      ended_ = state_.avail_in == 0 && phase_ == Phase::kBetweenMembers;
      if (state_.avail_in == 0) return ended_ ? absl::OkStatus() : Damaged("cut short");
    }
    return phase_ == Phase::kData ? ReadData() : ReadHeader();
  }

  absl::Status Refill() {
    std::memmove(input_.data(), state_.next_in - kHistory, kHistory);
    state_.next_in = &input_[kHistory];
    const absl::StatusOr<size_t> count =
        file_->Read(file_position_, reinterpret_cast<char*>(state_.next_in), kInputBytes);
    if (!count.ok()) return count.status();
    file_position_ += *count;
    state_.avail_in = static_cast<uint32_t>(*count);
    return absl::OkStatus();
  }

  absl::Status ReadHeader() {
    // Some writers pad a file with zeros.
    for (; phase_ == Phase::kBetweenMembers && state_.avail_in > 0 && *state_.next_in == 0;
         --state_.avail_in)
      ++state_.next_in;
    if (state_.avail_in == 0) return absl::OkStatus();
    if (std::exchange(phase_, Phase::kHeader) == Phase::kBetweenMembers) {
      // Files joined with cat have several members.
      isal_inflate_reset(&state_);
      state_.crc_flag = gzip_ ? ISAL_GZIP_NO_HDR_VER : ISAL_ZLIB_NO_HDR_VER;
      isal_gzip_header_init(&gzip_header_);
      zlib_header_ = {};
    }
    const int outcome = gzip_ ? isal_read_gzip_header(&state_, &gzip_header_)
                              : isal_read_zlib_header(&state_, &zlib_header_);
    if (outcome == ISAL_END_INPUT) return absl::OkStatus();
    if (outcome != ISAL_DECOMP_OK || zlib_header_.dict_flag != 0)
      return Damaged("damaged: a header is not valid");
    phase_ = Phase::kData;
    return absl::OkStatus();
  }

  absl::Status ReadData() {
    const int outcome = isal_inflate(&state_);
    if (outcome == ISAL_INCORRECT_CHECKSUM)
      return Damaged("damaged: it does not match its checksum");
    if (outcome != ISAL_DECOMP_OK) return Damaged("damaged");
    starved_ = state_.avail_out > 0;
    if (state_.block_state != ISAL_BLOCK_FINISH) return absl::OkStatus();
    const auto unread = static_cast<uint32_t>(state_.read_in_length / 8);
    state_.next_in -= unread;
    state_.avail_in += unread;
    phase_ = Phase::kBetweenMembers;
    return absl::OkStatus();
  }

  const std::unique_ptr<ByteReader> file_;
  const bool gzip_;
  const ShouldStop& stop_;
  std::vector<uint8_t> input_;
  uint64_t file_position_;
  uint64_t position_ = 0;
  inflate_state state_ = {};
  isal_gzip_header gzip_header_ = {};
  isal_zlib_header zlib_header_ = {};
  Phase phase_ = Phase::kBetweenMembers;
  bool starved_ = false;  // It holds back no output.
  bool ended_ = false;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Compression> CompressionOf(std::string_view start) {
  // A plain file's first length can look like any of the others.
  if (start.size() < 2 || tfrecord::StartsWithHeader(start)) return Compression::kNone;
  if (start.starts_with("\x1f\x8b")) return Compression::kGzip;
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
  return std::make_unique<Inflater>(std::move(file), start, compression, stop);
}

}  // namespace exparse
