// What a layout's writer is given, and what it must do. A batch is parsed in chunks of records, and
// each chunk writes its own part of every tensor.

#ifndef EXPARSE_CORE_WRITE_LAYOUT_H_
#define EXPARSE_CORE_WRITE_LAYOUT_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/columns/column.h"
#include "core/compile/program.h"
#include "core/decode/batch_job.h"
#include "core/result.h"

namespace exparse {

// One chunk's part of one feature.
struct Part {
  const Column* column = nullptr;
  size_t first_record = 0;
  size_t elements = 0;  // With padding.
  size_t string_bytes = 0;
  size_t elements_before = 0;  // In earlier chunks.
  size_t string_bytes_before = 0;
  // The batch's longest row in each varying dimension, unless the layout is ragged.
  std::array<size_t, 2> longest{};
};

// One feature of a whole batch.
struct FeatureParts {
  const BatchJob& job;
  const Program::Feature& feature;
  absl::Span<const Part> parts;

  size_t elements() const { return parts.back().elements_before + parts.back().elements; }
  template <typename T>
  T* out(size_t tensor) const {
    return job.output.tensors[tensor].as<T>();
  }
};

// Gives a tensor the shape `outer` followed by `inner`.
using ShapeSetter = absl::FunctionRef<void(size_t tensor, absl::Span<const size_t> outer,
                                           absl::Span<const int64_t> inner)>;

struct LayoutWriter {
  // Sets the shape of each of the feature's tensors.
  void (*size)(const FeatureParts& all, ShapeSetter set_shape);
  // Writes one part of each tensor but the values. Returns false if the job is cancelled.
  bool (*write)(const FeatureParts& all, size_t part, Meter& meter);
};

extern const LayoutWriter kDenseWriter;
extern const LayoutWriter kSparseWriter;
extern const LayoutWriter kRaggedWriter;

// Indexed by Program::Layout.
inline constexpr std::array kLayoutWriters = {&kDenseWriter, &kSparseWriter, &kRaggedWriter};

// Writes the number of children in each row of `level`.
void WriteLengths(const Level& level, int64_t* out);

// Writes one part of the row splits of a level, to a tensor of int32 or int64. Returns false if
// the job is cancelled.
[[nodiscard]] bool WriteRowSplits(const FeatureParts& all, size_t part, size_t level, size_t tensor,
                                  Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_LAYOUT_H_
