// Records that Python holds, as a batch.

#ifndef EXPARSE_BINDINGS_HELD_RECORDS_H_
#define EXPARSE_BINDINGS_HELD_RECORDS_H_

#include <list>

#include "bindings/interpreter.h"
#include "core/record_batch.h"

namespace exparse::bindings {

// `Runs` in _native.pyi. Nothing else may hold the list, since it is read without the GIL. Make and
// destroy it with the GIL.
struct HeldRecords {
  explicit HeldRecords(nb::list runs);

  RecordBatch batch;

 private:
  nb::list runs_;
  std::list<HeldBuffer> buffers_;
};

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_HELD_RECORDS_H_
