// Hides the latency of remote files, by having many requests for their ranges under way at once.

#ifndef EXPARSE_IO_PREFETCHER_H_
#define EXPARSE_IO_PREFETCHER_H_

#include <cstddef>

#include "absl/types/span.h"
#include "io/position.h"
#include "io/selection.h"

namespace exparse {

// About the most bytes that are fetched and not yet read.
inline constexpr size_t kFetchAheadBytes = size_t{128} << 20;

// Makes the files that have `read_range` and a size open through one prefetcher, which starts at
// `cursors`, or at the start if there are none. Each file is then to be read once, in the order of
// its stream. The prefetcher's threads end when the last copy of those files has gone.
void FetchAhead(Selection& selection, absl::Span<const Cursor> cursors);

}  // namespace exparse

#endif  // EXPARSE_IO_PREFETCHER_H_
