// The complete decoder of a Feature, for whatever the kernels decline.

#ifndef EXPARSE_CORE_DECODE_GENERAL_LIST_H_
#define EXPARSE_CORE_DECODE_GENERAL_LIST_H_

#include "core/buffer.h"
#include "core/decode/cell.h"
#include "core/decode/wire.h"

namespace exparse {

struct DecodedList {
  ListKind kind = ListKind::kNone;
  Buffer values;  // Of StringRef, float or int64_t, by `kind`.

  size_t size() const {
    if (kind == ListKind::kBytes) return values.size() / sizeof(StringRef);
    return values.size() / (kind == ListKind::kFloat ? sizeof(float) : sizeof(int64_t));
  }
};

// Decodes the Feature in `cell`, of any kind and in any legal encoding, into
// `list`. `bounds` are those inside the Feature, and have a meter.
wire::Damage DecodeList(const Cell& cell, wire::Bounds bounds, DecodedList& list);

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_GENERAL_LIST_H_
