// The fast path: loops that take only the plain encoding, and leave the rest to the
// general decoder. Those of the second pass decode one key down many records. Within
// a column the dtype is fixed and the lengths are alike, so they need no dispatch and
// their branches predict well, whatever the order of the keys.

#ifndef EXPARSE_CORE_DECODE_KERNELS_H_
#define EXPARSE_CORE_DECODE_KERNELS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/allowance.h"
#include "core/buffer.h"
#include "core/decode/cell.h"
#include "core/decode/key_table.h"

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
  uint64_t long_entries = 0;  // Those that it took, with a length of more than one byte.

  // True if both short and long entries are common.
  bool mixed() const { return 16 * long_entries > all && 16 * long_entries < 15 * all; }
};

// Decodes cells that must each hold `count` elements, which is at least 1.
struct ExactTask {
  CellRun cells;
  uint32_t* tally;  // tally[unit] grows by the values read.
  size_t count;
  char* out;                   // Room for all the units. A kernel may scribble on later ones.
  const char* scalar_default;  // For a missing scalar; null to decline it.
  Meter* meter;
  size_t missing = 0;
  size_t known_finite = 0;  // Units of floats that need no check for NaN and infinity.
};

// Appends the elements of cells that may hold any number.
struct VariableTask {
  CellRun cells;
  uint32_t* tally;
  Buffer* values;
  Meter* meter;
  int64_t* ends;  // ends[unit] is set to the elements in `values` after that unit.
  // Whether to make room for all that a declined cell could hold. Only one column of a key may,
  // since the cell may turn out to hold nothing.
  bool may_grow;
  size_t missing = 0;
  size_t empty = 0;  // Of those that are not missing.
};

// A kernel never judges: the general decoder says what anything it declines means.
// All bytes that it is given have slack after them. It counts its work only inside a cell longer
// than a slice, and declines that cell if the job is cancelled.
struct Kernels {
  // Points row[slot] at the value of each map entry from `p` on, and counts them.
  // Returns the first that it declines, or `end`. Prefetches the address `ahead` bytes after
  // each entry, which may be any address at all.
  using Scan = const char* (*)(const KeyTable& keys, const char* p, const char* end, Cell* row,
                               EntryCounts& counts, uintptr_t ahead);
  // Indexed by KeyTable::needs_two_windows(), then by EntryCounts::mixed().
  std::array<std::array<Scan, 2>, 2> scan;

  // Adds a FeatureList's steps from `p` on to the `count` in `steps`, up to
  // `capacity`. Returns where it stopped. Prefetches as a scan does.
  const char* (*split_steps)(const char* p, const char* end, Cell* steps, size_t capacity,
                             size_t& count, uintptr_t ahead);

  // These take the cells from `unit` on, and return the first that they decline, or
  // cells.count. Indexed by ListKind.
  std::array<size_t (*)(ExactTask& task, size_t unit), 4> exact;
  std::array<size_t (*)(VariableTask& task, size_t unit), 4> variable;

  bool (*all_finite)(const float* values, size_t count);
};

// The kernels for the best SIMD target that this CPU runs and Highway allows.
const Kernels& ChooseKernels();

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_KERNELS_H_
