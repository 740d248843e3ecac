// A batch's shared context, as its chunks see it.

#ifndef EXPARSE_CORE_CONTEXT_SHARED_CONTEXT_H_
#define EXPARSE_CORE_CONTEXT_SHARED_CONTEXT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/columns/column.h"
#include "core/decode/batch_job.h"
#include "core/result.h"
#include "core/scan/key_set.h"

namespace exparse {

struct SharedContext {
  // By key of the program: whether the context has it, and how many values were read from it.
  std::vector<uint8_t> has_key;
  std::vector<uint32_t> key_values;
  // The features whose keys it has. It has all the keys of each.
  std::vector<size_t> features;

  // By feature, its one row as a column of IDs or values, unless that is in place in `output`.
  absl::Span<const Column> columns;
  const BatchOutput* output = nullptr;
  const Statistics* statistics = nullptr;

  // With statistics, all the keys of its outer and its inner map, whether requested or not.
  std::array<KeySet, 2> keys;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONTEXT_SHARED_CONTEXT_H_
