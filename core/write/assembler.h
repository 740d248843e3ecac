// Sizes and allocates a batch's tensors, and has the chunks write them.

#ifndef EXPARSE_CORE_WRITE_ASSEMBLER_H_
#define EXPARSE_CORE_WRITE_ASSEMBLER_H_

#include <cstddef>
#include <vector>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/decode/chunk.h"
#include "core/write/layout.h"

namespace exparse {

// Allocates the tensors whose size the program fixes, so that chunks can decode into them, and
// what the result has for each record. False if memory is refused.
[[nodiscard]] bool AllocateInPlace(const BatchJob& job, Result& result, BatchOutput& output);

// Makes all other tensors. Call its methods in this order. They return false if the job has
// stopped. An assembler can be reused.
class Assembler {
 public:
  [[nodiscard]] bool Start(const BatchJob& job, absl::Span<const Chunk> chunks, Result& result);
  // For each chunk, once it is decoded. Chunks may be done in parallel.
  [[nodiscard]] bool Measure(size_t chunk, Meter& meter);
  // Sets the shapes, and returns the bytes that Allocate will need.
  size_t Size();
  [[nodiscard]] bool Allocate(BatchOutput& output);
  // For each chunk. Chunks may be done in parallel.
  [[nodiscard]] bool Write(size_t chunk, Meter& meter);

 private:
  // A tensor to allocate.
  struct Piece {
    size_t tensor;
    size_t content_bytes;
    size_t offset_bytes;
  };

  absl::Span<Part> PartsOf(size_t staged) {
    return {&parts_[staged * chunks_.size()], chunks_.size()};
  }
  const Program::Feature& FeatureAt(size_t staged) const {
    return job_->program.features()[staged_[staged]];
  }
  bool IsString(const Program::Feature& feature) const {
    return job_->program.tensors()[feature.outputs.values].dtype == v1::DATA_TYPE_STRING;
  }
  // Pads one feature's parts, and places each after the one before.
  void PlaceParts(size_t staged);
  void AddPiece(size_t tensor, absl::Span<const size_t> outer, absl::Span<const int64_t> inner);
  bool WriteValues(const Program::Feature& feature, const Part& part, Meter& meter) const;

  const BatchJob* job_ = nullptr;
  Result* result_ = nullptr;
  absl::Span<const Chunk> chunks_;
  absl::Span<const size_t> staged_;
  std::vector<Part> parts_;
  std::vector<Piece> pieces_;
  size_t total_bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_ASSEMBLER_H_
