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
};

// The `what` of the damage that DecodeList returns when memory is refused.
extern const char* const kNoMemory;

// Decodes the Feature in `cell`, of any kind and in any legal encoding, into
// `list`. `depth` is how many levels may nest inside the Feature.
wire::Damage DecodeList(const Cell& cell, int depth, Allowance& allowance, DecodedList& list);

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_GENERAL_LIST_H_
