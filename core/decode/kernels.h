// The fast path: loops that take only the plain encoding, and leave the rest to the
// general decoder. Those of the second pass decode one key down many records. Within
// a column the dtype is fixed and the lengths are alike, so they need no dispatch and
// their branches predict well, whatever the order of the keys.

#ifndef EXPARSE_CORE_DECODE_KERNELS_H_
#define EXPARSE_CORE_DECODE_KERNELS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/decode/cell.h"
#include "core/scan/scalar_cell.h"

namespace exparse {

// In a scan, each address comes from the load before, so a cache miss stalls it.
inline constexpr size_t kPrefetchAhead = 4096;

// How far to prefetch, so as to walk `later` in step with `now`.
inline uintptr_t Ahead(const char* now, const char* later) {
  return reinterpret_cast<uintptr_t>(later) - reinterpret_cast<uintptr_t>(now);
}

struct EntryCounts {
  uint64_t all = 0;
  uint64_t general = 0;       // Those that the fast path declined.
  uint64_t unrequested = 0;   // Those whose keys no feature reads.
  uint64_t long_entries = 0;  // Those that it took, with a length of more than one byte.

  // True if both short and long entries are common.
  bool mixed() const { return 16 * long_entries > all && 16 * long_entries < 15 * all; }
};

// What the records are like, which decides the fastest way to scan them.
enum class ScanMode : uint8_t {
  kUsual,
  kMixedLengths,
  kCountingKeys,  // It tells ScanTask::counter of every key.
};

class CellTable;
class KeyCounter;

// Fills the newest row of a table from map entries.
struct ScanTask {
  CellTable* table = nullptr;
  KeyCounter* counter = nullptr;
  EntryCounts counts;
  // The address this far after each long entry is prefetched. It may be any address at all.
  uintptr_t ahead = kPrefetchAhead;
};

// Decodes cells that must each hold `count` elements, which is at least 1.
struct ExactTask {
  absl::Span<const Cell> cells;
  size_t count;
  char* out;  // It has room for all the units. A kernel may scribble on later ones.
  Meter* meter;
  size_t known_finite = 0;  // Units of floats that need no check for NaN and infinity.
};

// Appends the elements of cells that may hold any number.
struct VariableTask {
  absl::Span<const Cell> cells;
  Buffer* values;
  Meter* meter;
  int64_t* ends;  // ends[unit] is set to the elements in `values` after that unit.
  // Whether to make room for all that a declined cell could hold. Only one input of a key may,
  // since the cell may turn out to hold nothing.
  bool may_grow;
  size_t missing = 0;
  size_t empty = 0;  // Of those that are not missing.
};

// What a column of scalars held.
struct ScalarCounts {
  size_t present;
  bool all_finite;
};

// A kernel never judges: the general decoder says what anything it declines means.
// All bytes that it is given have slack after them. It counts its work only inside a cell longer
// than a slice, and declines that cell if the job is cancelled.
struct Kernels {
  // Takes the map entries from `p` on, and returns the first that it declines, or `end`.
  using Scan = const char* (*)(ScanTask& task, const char* p, const char* end);
  // Indexed by KeyTable::needs_two_windows(), and then by ScanMode.
  std::array<std::array<Scan, 3>, 2> scan;

  // Adds a FeatureList's steps from `p` on to the `count` in `steps`, up to
  // `capacity`. Returns where it stopped. Prefetches as a scan does.
  const char* (*split_steps)(const char* p, const char* end, Cell* steps, size_t capacity,
                             size_t& count, uintptr_t ahead);

  // These take the cells from `unit` on, and return the first that they decline, or
  // cells.size(). Indexed by ListKind.
  std::array<size_t (*)(ExactTask& task, size_t unit), 4> exact;
  std::array<size_t (*)(VariableTask& task, size_t unit), 4> variable;

  // These decode a column of scalars, and are indexed by ListKind. `spread` writes a number for
  // every cell, which is `fill` where the cell is empty, and adds 1 to `tally`, if any, for the
  // others.
  std::array<ScalarCounts (*)(absl::Span<const ScalarCell> cells, const char* fill, char* out,
                              uint32_t* tally),
             4>
      spread;
  // `pack` writes the values alone, and their rows, and returns how many. It needs room for all
  // cells.
  std::array<size_t (*)(absl::Span<const ScalarCell> cells, char* out, uint32_t* rows), 4> pack;

  bool (*all_finite)(const float* values, size_t count);
};

// The kernels for the best SIMD target that this CPU runs and Highway allows.
const Kernels& ChooseKernels();

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_KERNELS_H_
