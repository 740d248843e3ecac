// Writes columns as Arrow arrays, in which a row that lacks the feature is null.

#ifndef EXPARSE_CORE_TABLE_ARRAY_WRITER_H_
#define EXPARSE_CORE_TABLE_ARRAY_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/columns/column.h"
#include "core/write/arrow_writer.h"

namespace exparse {

// Each level becomes a plain list, unless its rows have one value each. The meter's allowance must
// be at most kMaxOutputBytes, so that the offsets fit int32.
class ArrayWriter {
 public:
  // The arrays are written to buffers that are added to `memory`.
  ArrayWriter(std::vector<Buffer>& memory, Meter& meter) : memory_(memory), meter_(meter) {}

  // `out` has its dtype already. Returns false if the job has stopped.
  [[nodiscard]] bool Write(const Column& column, ArrowColumn& out);

 private:
  template <typename T>
  T* Allocate(size_t count);
  bool WriteValidity(const Level& level, ArrowColumn::Validity& out);
  template <typename StartOf>
  const int32_t* WriteOffsets(const Level& level, StartOf start_of);
  // The values go to the present rows of `places`.
  bool WriteNumbers(const Column& column, const Level& places, ArrowColumn& out);
  bool WriteStrings(const Column& column, const Level& places, ArrowColumn& out);

  std::vector<Buffer>& memory_;
  Meter& meter_;
  Buffer string_starts_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_TABLE_ARRAY_WRITER_H_
