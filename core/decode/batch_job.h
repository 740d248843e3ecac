// What all the chunks of a batch share.

#ifndef EXPARSE_CORE_DECODE_BATCH_JOB_H_
#define EXPARSE_CORE_DECODE_BATCH_JOB_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/allowance.h"
#include "core/compile/program.h"
#include "core/decode/kernels.h"
#include "core/parse_options.h"
#include "core/record_batch.h"

namespace exparse {

// Where a tensor's bytes are written.
struct Destination {
  char* content = nullptr;
  int32_t* string_offsets = nullptr;

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(content);
  }
};

// Each chunk writes only its own rows of these.
struct BatchOutput {
  std::vector<Destination> tensors;  // Parallel to Program::tensors().
  // One for each record. `valid` is null unless bad records are skipped.
  uint32_t* features_per_record = nullptr;
  uint32_t* values_per_record = nullptr;
  uint8_t* valid = nullptr;
};

struct SharedContext;

struct BatchJob {
  const Program& program;
  const RecordBatch& records;
  const ParseOptions& options;
  const Kernels* kernels;  // Null turns the fast path off.
  size_t max_output_bytes;
  Allowance& allowance;
  const BatchOutput& output;
  // The batch's context, once it is decoded.
  const SharedContext* context = nullptr;
  // The job's one record is a context. The keys that it lacks are no fault, and take no default.
  bool is_context = false;
  // If a context has been joined to each of the records instead, its size.
  size_t joined_bytes = 0;
  // The IDs in the crosses of lists that the chunks have measured so far.
  mutable std::atomic<size_t> crossed_ids = 0;

  // The same job, with other records and no context.
  BatchJob With(const RecordBatch& others, const ParseOptions& their_options,
                const BatchOutput& their_output) const {
    return {program, others, their_options, kernels, max_output_bytes, allowance, their_output};
  }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_BATCH_JOB_H_
