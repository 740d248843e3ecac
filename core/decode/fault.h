// Why a record is refused, as numbers. Text is made only if someone will read it.

#ifndef EXPARSE_CORE_DECODE_FAULT_H_
#define EXPARSE_CORE_DECODE_FAULT_H_

#include <cstddef>
#include <optional>

#include "core/decode/cell.h"
#include "core/decode/wire.h"
#include "exparse/v1/error.pb.h"

namespace exparse {

// The rule that a row id breaks if it asks for more rows than the limit on output allows.
inline constexpr char kTooManyRows[] = "no more rows than fit the limit on output";

// The rule of decode "tensor". The fault's `found` is then the string's position in its list.
inline constexpr char kSerializedTensor[] = "a serialized tensor";

// The rule of decode "zlib". With REASON_SHAPE, the data inflates to more than `expected` values.
inline constexpr char kZlibData[] = "zlib data";

struct Fault {
  v1::Reason reason = v1::REASON_UNSPECIFIED;
  size_t record = 0;                 // In the batch.
  std::optional<size_t> input = {};  // Of the program; none for damage outside a feature.
  std::optional<size_t> step = {};   // The step or item within the record.
  ListKind found_kind = ListKind::kNone;
  size_t found = 0;  // A count. For REASON_MALFORMED, an offset in the record.
  size_t expected = 0;
  // For REASON_MALFORMED, the damage. Otherwise `what`, if set, is the broken
  // rule, in words.
  wire::Damage damage = {};
  bool in_shape = false;  // Found by the Shaper, after every input was read.
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_FAULT_H_
