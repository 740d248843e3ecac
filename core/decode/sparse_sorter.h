// Puts one unit's sparse values in the order of their indices.

#ifndef EXPARSE_CORE_DECODE_SPARSE_SORTER_H_
#define EXPARSE_CORE_DECODE_SPARSE_SORTER_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/buffer.h"

namespace exparse {

// One record can hold millions, so it sorts in steps that a cancellation can come between. Its
// methods return false if the job has stopped. Reusable.
class SparseSorter {
 public:
  // Finds the order of `count` values, given their indices in each dimension. Equal indices keep
  // the record's order.
  [[nodiscard]] bool FindOrder(absl::Span<const int64_t* const> indices, size_t count,
                               Meter& meter);
  // Puts the `count` elements of a column in that order.
  [[nodiscard]] bool Reorder(char* elements, size_t width, Meter& meter);

 private:
  Buffer order_;  // Empty if they are in order already.
  Buffer scratch_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_SPARSE_SORTER_H_
