// The structs of Arrow's C data interface, which fixes their fields and the order of those.
// See https://arrow.apache.org/docs/format/CDataInterface.html.

#ifndef EXPARSE_CORE_COLUMNS_ARROW_INTERFACE_H_
#define EXPARSE_CORE_COLUMNS_ARROW_INTERFACE_H_

#include <cstdint>

namespace exparse {

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema* out);
  int (*get_next)(ArrowArrayStream*, ArrowArray* out);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_ARROW_INTERFACE_H_
