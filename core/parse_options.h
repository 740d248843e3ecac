// What varies from one parse to the next.

#ifndef EXPARSE_CORE_PARSE_OPTIONS_H_
#define EXPARSE_CORE_PARSE_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>

namespace exparse {

// The most output that one parse may make. Every row and every string byte takes
// at least a byte of it, so int32 row splits and string offsets cannot overflow.
inline constexpr size_t kMaxOutputBytes = std::numeric_limits<int32_t>::max();

// One row id can ask for any number of empty rows. A record that asks for this many is
// at fault by itself, and so can be skipped: making a row takes up to 32 bytes.
constexpr size_t MaxRowsFromRowIds(size_t max_output_bytes) { return max_output_bytes / 32; }

// The messages of a ranking list nest this deep, so no lower limit can be set.
inline constexpr int kMinNesting = 5;

struct ParseOptions {
  // Takes exactly one record and drops the batch dimension.
  bool single = false;
  // Fills a bad record's row as an empty record's (defaults, else zeros) and goes
  // on. Result::valid and Result::refusals tell which and why.
  bool skip_bad_records = false;
  // Gives row splits instead of the indices of var_len features. See v1::ParseRequest.
  bool compact_indices = false;
  // With `compact_indices`, keeps a feature's index matrix where that is the smaller of the two.
  bool smallest_indices = false;
  // Adds the step counts of var_len feature lists after the other tensors. See v1::ParseRequest.
  bool step_counts = false;
  // When false, Result::statistics is left empty.
  bool statistics = true;

  // Checked before the output is allocated. Capped at kMaxOutputBytes.
  size_t max_output_bytes = kMaxOutputBytes;
  // Levels of messages and groups in a record, from kMinNesting to 100.
  int max_nesting = 100;
  // The most threads to use, if the parser has a pool.
  size_t max_threads = std::numeric_limits<size_t>::max();

  // These two are optional, and are called from any of those threads.
  // Approves each allocation. A refusal fails the parse with REASON_OVERLOADED.
  std::function<bool(size_t bytes)> reserve_memory = {};
  // Polled every millisecond or so, inside a record too. True fails the parse with CANCELLED.
  std::function<bool()> cancelled = {};

  bool gives_step_counts() const { return step_counts && !single; }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_PARSE_OPTIONS_H_
