// The first pass over a record: finds each requested key's value, unread.

#ifndef EXPARSE_CORE_DECODE_SCANNER_H_
#define EXPARSE_CORE_DECODE_SCANNER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/decode/cell.h"
#include "core/decode/key_table.h"
#include "core/decode/wire.h"

namespace exparse {

struct EntryCounts {
  uint64_t all = 0;
  uint64_t general = 0;  // Those that the fast path declined.
};

// Reads the entries of Features and FeatureLists messages alike.
class MapScanner {
 public:
  MapScanner(const KeyTable& keys, bool fast_path);

  // The cells in a row: one per key, and one that takes all other keys.
  size_t row_size() const { return keys_.miss() + 1; }

  // Points row[slot] at the value of each entry of `map`, which has slack after
  // it. `depth` is how many levels may nest inside the map.
  wire::Damage Scan(std::string_view map, int depth, Cell* row, EntryCounts& counts) const;

  // Takes entries from `p` on, and returns the first that it declines, or `end`.
  using FastScan = const char* (*)(const KeyTable& keys, const char* p, const char* end, Cell* row,
                                   uint64_t& entries);

 private:
  const KeyTable& keys_;
  FastScan fast_;
};

// Puts the steps of a FeatureList from `p` on into `steps`, until that has
// `capacity` or a step is not plainly encoded. Returns where it stopped.
const char* SplitPlainSteps(const char* p, const char* end, Cell* steps, size_t capacity,
                            size_t& count);

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_SCANNER_H_
