// Sizes and allocates a batch's tensors, and has the chunks write them.

#ifndef EXPARSE_CORE_ASSEMBLE_ASSEMBLER_H_
#define EXPARSE_CORE_ASSEMBLE_ASSEMBLER_H_

#include <cstddef>
#include <vector>

#include "absl/types/span.h"
#include "core/assemble/part_writer.h"
#include "core/decode/chunk.h"

namespace exparse {

// Allocates the tensors whose size the plan fixes, so that chunks can decode into
// them. False if memory is refused.
[[nodiscard]] bool AllocateInPlaceTensors(const BatchJob& job);

// Makes all other tensors. Reusable. Call its methods in this order.
class Assembler {
 public:
  void Start(const BatchJob& job, absl::Span<const Chunk> chunks);
  // For each chunk, once it is decoded. Chunks may be done in parallel.
  void Measure(size_t chunk);
  // Sets the shapes, and returns the bytes that Allocate will need.
  size_t Size();
  [[nodiscard]] bool Allocate();
  // For each chunk. Chunks may be done in parallel.
  void Write(size_t chunk);

 private:
  // A tensor to allocate.
  struct Piece {
    size_t tensor;
    size_t content_bytes;
    size_t offset_bytes;
  };

  Part& PartOf(size_t staged, size_t chunk) { return parts_[chunk * staged_.size() + staged]; }
  // Pads and places one feature's parts, and returns the part that would follow.
  Part PlaceParts(size_t staged);
  void SizeFeature(size_t staged);
  void SetShape(size_t tensor, absl::Span<const size_t> outer,
                absl::Span<const int64_t> inner = {});

  const BatchJob* job_ = nullptr;
  absl::Span<const Chunk> chunks_;
  absl::Span<const size_t> staged_;
  std::vector<Part> parts_;
  std::vector<Piece> pieces_;
  size_t total_bytes_ = 0;
  size_t next_dim_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ASSEMBLE_ASSEMBLER_H_
