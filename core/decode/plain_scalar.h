// The commonest Feature of all: one short value in the plain encoding.

#ifndef EXPARSE_CORE_DECODE_PLAIN_SCALAR_H_
#define EXPARSE_CORE_DECODE_PLAIN_SCALAR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/decode/cell.h"

namespace exparse {

constexpr uint32_t TagOf(ListKind kind) {
  return wire::Tag(static_cast<uint32_t>(kind), wire::kBytes);
}

// A short Feature with one run or one string is: the list's tag and length, the value's tag and
// length, and the value. The Feature's size predicts all four header bytes.
inline constexpr size_t kScalarHeaderBytes = 4;
inline constexpr uint32_t kHeaderStep = 1 << 8 | 1 << 24;  // Both lengths grow with the size.

constexpr uint32_t HeaderAtSizeZero(ListKind kind) {
  return TagOf(kind) - (2 << 8) + (wire::kField1 << 16) - (4 << 24);
}

constexpr uint32_t ScalarHeader(ListKind kind, size_t feature_bytes) {
  return HeaderAtSizeZero(kind) + static_cast<uint32_t>(feature_bytes) * kHeaderStep;
}

// The payload of a Feature that is one list of `kind` with one field, of any length. It reads
// nothing outside the cell.
inline std::optional<std::string_view> ReadOnlyRun(const Cell& cell, ListKind kind) {
  if (cell.size >= Cell::kInParts) return std::nullopt;
  const char* p = cell.data;
  const char* const end = p + cell.size;
  for (const uint32_t tag : {TagOf(kind), wire::kField1}) {
    uint64_t size = 0;
    if (p == end || wire::Byte(p++) != tag || !wire::ReadVarint(p, end, 4, size) ||
        size != static_cast<size_t>(end - p))
      return std::nullopt;
  }
  return std::string_view(p, static_cast<size_t>(end - p));
}

struct PlainScalar {
  ListKind kind = ListKind::kNone;  // kNone if the cell is anything else.
  double number = 0;
  StringRef string = {};
};

// It reads nothing outside the cell.
inline PlainScalar ReadPlainScalar(const Cell& cell) {
  if (cell.size <= kScalarHeaderBytes || cell.size >= 0x80) return {};
  const auto header = wire::Load<uint32_t>(cell.data);
  const char* p = cell.data + kScalarHeaderBytes;
  const size_t size = cell.size - kScalarHeaderBytes;
  if (header == ScalarHeader(ListKind::kBytes, cell.size)) return {ListKind::kBytes, 0, {p, size}};
  if (header == ScalarHeader(ListKind::kFloat, cell.size) && size == sizeof(float))
    return {ListKind::kFloat, wire::Load<float>(p)};
  const char* const end = p + size;
  uint64_t bits = 0;
  if (header != ScalarHeader(ListKind::kInt64, cell.size) ||
      !wire::ReadVarint(p, end, wire::kMaxVarintBytes, bits) || p != end) {
    return {};
  }
  return {ListKind::kInt64, static_cast<double>(static_cast<int64_t>(bits))};
}

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_PLAIN_SCALAR_H_
