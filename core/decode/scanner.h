// The first pass over a record: finds each requested key's value, unread.

#ifndef EXPARSE_CORE_DECODE_SCANNER_H_
#define EXPARSE_CORE_DECODE_SCANNER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/allowance.h"
#include "core/decode/cell.h"
#include "core/decode/kernels.h"
#include "core/decode/key_table.h"
#include "core/decode/wire.h"

namespace exparse {

// Reads the entries of Features and FeatureLists messages alike.
class MapScanner {
 public:
  // `kernels` is null to use the general decoder alone.
  MapScanner(const KeyTable& keys, const Kernels* kernels)
      : keys_(keys),
        fast_(kernels == nullptr ? nullptr
                                 : kernels->scan[keys.needs_two_windows() ? 1 : 0].data()) {}

  // While scanning `record`, prefetches the same offsets in `later`. Records are often
  // laid out alike, so those are the bytes that its scan will need.
  void PrefetchAlong(std::string_view record, std::string_view later) {
    ahead_ = Ahead(record.data(), later.data());
  }

  // The cells in a row: one per key, and one that takes all other keys.
  size_t row_size() const { return keys_.size() + 1; }

  // Points row[slot] at the value of each entry of `map`, which has slack after
  // it. `bounds` are those inside the map, and have a meter.
  wire::Damage Scan(std::string_view map, wire::Bounds bounds, Cell* row,
                    EntryCounts& counts) const {
    const char* const end = map.data() + map.size();
    const char* p = ScanPlain(map.data(), end, row, counts);
    return p == end ? wire::Damage() : ScanRest(p, end, bounds, row, counts);
  }

 private:
  // It goes no further than a slice, and so also stops at an entry that ends past one.
  const char* ScanPlain(const char* p, const char* end, Cell* row, EntryCounts& counts) const {
    const char* limit = p + std::min(static_cast<size_t>(end - p), Meter::kSlice);
    return fast_ == nullptr ? p
                            : fast_[counts.mixed() ? 1 : 0](keys_, p, limit, row, counts, ahead_);
  }
  wire::Damage ScanRest(const char* p, const char* end, wire::Bounds bounds, Cell* row,
                        EntryCounts& counts) const;

  const KeyTable& keys_;
  const Kernels::Scan* fast_;
  uintptr_t ahead_ = kPrefetchAhead;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_SCANNER_H_
