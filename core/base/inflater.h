// Inflates gzip or zlib data, a piece at a time.

#ifndef EXPARSE_CORE_BASE_INFLATER_H_
#define EXPARSE_CORE_BASE_INFLATER_H_

#include <isa-l/igzip_lib.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace exparse {

// It takes several members joined, and zeros between or after them.
class Inflater {
 public:
  // Writes up to `size` more bytes of the compressed data, and returns how many. 0 means its end.
  using Input = std::function<absl::StatusOr<size_t>(char* out, size_t size)>;

  // The data is `start`, and then what `input` gives, unless that is null.
  Inflater(bool gzip, std::string_view start, Input input);

  // Writes up to `size` bytes, and returns how many. That may be 0 before the end, so that no call
  // takes long. It gives all that comes before any damage, and fails the call after that.
  absl::StatusOr<size_t> Read(char* out, size_t size);
  bool ended() const { return ended_; }

 private:
  enum class Phase : uint8_t { kBetweenMembers, kHeader, kData };

  absl::Status Step();
  absl::Status Refill();
  absl::Status ReadHeader();
  absl::Status ReadData();

  const bool gzip_;
  const Input read_input_;
  std::vector<uint8_t> input_;
  inflate_state state_ = {};
  isal_gzip_header gzip_header_ = {};
  isal_zlib_header zlib_header_ = {};
  Phase phase_ = Phase::kBetweenMembers;
  bool starved_ = false;  // The library holds back no output.
  bool ended_ = false;
  absl::Status status_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_BASE_INFLATER_H_
