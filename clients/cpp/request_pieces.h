// A serialized ParseRequest, with no copy of its records.

#ifndef EXPARSE_CLIENTS_CPP_REQUEST_PIECES_H_
#define EXPARSE_CLIENTS_CPP_REQUEST_PIECES_H_

#include <string_view>
#include <vector>

#include "core/record_batch.h"

namespace exparse {

// The message is `pieces`, end to end. The first is left empty, for the fields that are not records
// or their names. The batch's context is not among them. Moving it keeps them valid.
struct RequestPieces {
  // Each record is sent with `before` joined to it.
  explicit RequestPieces(const RecordBatch& records, std::string_view before = {});
  RequestPieces(RequestPieces&&) = default;

  std::vector<std::string_view> pieces;

 private:
  std::vector<uint8_t> prefixes_;  // The tag and length before each.
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_REQUEST_PIECES_H_
