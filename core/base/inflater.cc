#include "core/base/inflater.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/error.h"

namespace exparse {
namespace {

constexpr size_t kInputBytes = size_t{128} << 10;
// The library reads this far ahead, and what it read past a member's end must be read again.
constexpr size_t kHistory = sizeof(uint64_t);

absl::Status Damaged(const char* cause) {
  return absl::DataLossError(absl::StrCat("the compressed data is ", cause));
}

}  // namespace

Inflater::Inflater(bool gzip, std::string_view start, Input input)
    : gzip_(gzip),
      read_input_(std::move(input)),
      input_(kHistory + std::max(start.size(), read_input_ ? kInputBytes : 1)) {
  isal_inflate_init(&state_);
  std::ranges::copy(start, &input_[kHistory]);
  state_.next_in = &input_[kHistory];
  state_.avail_in = static_cast<uint32_t>(start.size());
}

absl::StatusOr<size_t> Inflater::Read(char* out, size_t size) {
  size = std::min<size_t>(size, std::numeric_limits<int32_t>::max());
  state_.next_out = reinterpret_cast<uint8_t*>(out);
  state_.avail_out = static_cast<uint32_t>(size);
  if (status_.ok() && !ended_) status_ = Step();
  const size_t count = size - state_.avail_out;
  if (count == 0 && !status_.ok()) return status_;
  return count;
}

// Reads input only when there is nothing else to do, since a pipe may keep that waiting.
absl::Status Inflater::Step() {
  if (state_.avail_in == 0 && (phase_ != Phase::kData || starved_)) {
    EXPARSE_RETURN_IF_ERROR(Refill());
    ended_ = state_.avail_in == 0 && phase_ == Phase::kBetweenMembers;
    if (state_.avail_in == 0) return ended_ ? absl::OkStatus() : Damaged("cut short");
  }
  return phase_ == Phase::kData ? ReadData() : ReadHeader();
}

absl::Status Inflater::Refill() {
  if (!read_input_) return absl::OkStatus();
  std::memmove(input_.data(), state_.next_in - kHistory, kHistory);
  state_.next_in = &input_[kHistory];
  const absl::StatusOr<size_t> count =
      read_input_(reinterpret_cast<char*>(state_.next_in), kInputBytes);
  if (!count.ok()) return count.status();
  state_.avail_in = static_cast<uint32_t>(*count);
  return absl::OkStatus();
}

absl::Status Inflater::ReadHeader() {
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

absl::Status Inflater::ReadData() {
  const int outcome = isal_inflate(&state_);
  if (outcome == ISAL_INCORRECT_CHECKSUM) return Damaged("damaged: it does not match its checksum");
  if (outcome != ISAL_DECOMP_OK) return Damaged("damaged");
  starved_ = state_.avail_out > 0;
  if (state_.block_state != ISAL_BLOCK_FINISH) return absl::OkStatus();
  const auto unread = static_cast<uint32_t>(state_.read_in_length / 8);
  state_.next_in -= unread;
  state_.avail_in += unread;
  phase_ = Phase::kBetweenMembers;
  return absl::OkStatus();
}

}  // namespace exparse
