#include "core/encode/column_writer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include <utility>
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/decode/plain_scalar.h"
#include "core/encode/refusal.h"

namespace exparse {
namespace {

// Returns how many values come before the first that `To` cannot hold.
template <typename From, typename To>
size_t ConvertValues(const char* values, size_t count, To* out) {
  for (size_t i = 0; i < count; ++i) {
    const auto value = wire::Load<From>(values + i * sizeof(From));
    out[i] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
    if constexpr (std::is_same_v<From, uint64_t>) {
      if (out[i] < 0) return i;
    } else if constexpr (std::is_same_v<From, double>) {
      if (std::isinf(out[i]) && !std::isinf(value)) return i;
    }
  }
  return count;
}

}  // namespace

ColumnWriter::ColumnWriter(const NamedColumn& named)
    : named_(&named),
      values_(named.column.values.data()),
      key_(kKeyWindow, 0),
      key_bytes_(FieldBytes(named.name.size())) {
  key_ += named.name;
  PrependHeader(wire::kField1, named.name.size(), &key_[kKeyWindow]);
  if (named.dtype == v1::DATA_TYPE_STRING) {
    kind_ = ListKind::kBytes;
  } else if (named.dtype != v1::DATA_TYPE_UNSPECIFIED) {
    kind_ = IsFloating(named.dtype) ? ListKind::kFloat : ListKind::kInt64;
    const Column& column = named.column;
    const Level& rows = column.levels[0];
    has_scalars_ = column.levels.size() == 1 && column.block == 1 && key_bytes_ <= kKeyWindow &&
                   rows.children() == rows.count &&
                   (rows.offsets == nullptr || rows.Longest() <= 1);
  }
}

absl::Status ColumnWriter::Convert() {
  const DType dtype = named_->dtype;
  if (kind_ == ListKind::kNone || kind_ == ListKind::kBytes || dtype == v1::DATA_TYPE_INT64 ||
      dtype == v1::DATA_TYPE_FLOAT32)
    return absl::OkStatus();
  const Column& column = named_->column;
  const size_t done = VisitNumeric(dtype, [&]<typename From>(From) {
    using To = std::conditional_t<std::is_integral_v<From>, int64_t, float>;
    Allowance unlimited;
    To* out = converted_.Extend<To>(column.size(), unlimited);
    if (out == nullptr) throw std::bad_alloc();
    return ConvertValues<From>(values_, column.size(), out);
  });
  values_ = converted_.data();
  if (done == column.size()) return absl::OkStatus();
  return CannotEncode(
      named_->name, RowOf(column.levels, done / column.block),
      kind_ == ListKind::kInt64 ? kOutsideInt64 : "the number is outside the range of float32");
}

template <ListKind kKind>
[[gnu::always_inline]] inline char* ColumnWriter::WriteFeature(size_t first_child, size_t end_child,
                                                               size_t map, size_t headroom,
                                                               PieceList& pieces) const {
  const size_t first = first_child * named_->column.block;
  const size_t count = end_child * named_->column.block - first;
  const size_t before = pieces.bytes(map);
  headroom += 2 * kMaxFieldHeader;
  char* start = nullptr;
  if constexpr (kKind == ListKind::kInt64) {
    start = pieces.Open(map, headroom, count * wire::kMaxVarintBytes);
    pieces.Close(WriteVarints(values_ + first * sizeof(int64_t), count, start));
  } else if constexpr (kKind == ListKind::kFloat) {
    start = pieces.Open(map, headroom, PieceList::kMaxCopiedBytes);
    const char* const floats = values_ + first * sizeof(float);
    // A constant size spares a scalar the call of memcpy.
    pieces.Close(count == 1 ? pieces.Add(start, {floats, sizeof(float)})
                            : pieces.Add(start, {floats, count * sizeof(float)}));
  } else if constexpr (kKind == ListKind::kBytes) {
    const absl::Span<const StringRef> strings(reinterpret_cast<const StringRef*>(values_) + first,
                                              count);
    size_t room = count * kMaxFieldHeader;
    for (const StringRef& string : strings)
      room += std::min(string.size, PieceList::kMaxCopiedBytes);
    char* out = start = pieces.Open(map, headroom, room);
    for (const StringRef& string : strings) {
      out += string.size < 0x80 ? 2 : 1 + VarintBytes(string.size);
      PrependHeader(wire::kField1, string.size, out);
      out = pieces.Add(out, {string.data, string.size});
    }
    pieces.Close(out);
  } else {
    pieces.Close(start = pieces.Open(map, headroom, 0));
    return start;
  }
  const size_t bytes = pieces.bytes(map) - before;
  // Numbers are one packed run, which an empty list leaves out.
  char* const list =
      kKind == ListKind::kBytes || count == 0 ? start : PrependHeader(wire::kField1, bytes, start);
  return PrependHeader(wire::Tag(static_cast<uint32_t>(kKind), wire::kBytes),
                       bytes + static_cast<size_t>(start - list), list);
}

template <ListKind kKind>
char* ColumnWriter::WriteSteps(size_t first_step, size_t end_step, size_t map, size_t headroom,
                               PieceList& pieces) {
  const Level& steps = named_->column.levels[1];
  char* const start = pieces.Open(map, headroom, 0);
  pieces.Close(start);
  for (size_t step = first_step; step < end_step; ++step) {
    const size_t piece = pieces.count();
    const size_t before = pieces.bytes(map);
    const bool is_present = next_step_ < steps.count && steps.row(next_step_) == step;
    char* const feature =
        is_present ? WriteFeature<kKind>(steps.start(next_step_), steps.start(next_step_ + 1), map,
                                         kMaxFieldHeader, pieces)
                   : WriteFeature<ListKind::kNone>(0, 0, map, kMaxFieldHeader, pieces);
    next_step_ += is_present ? 1 : 0;
    pieces.MoveStart(piece, feature);
    pieces.MoveStart(piece, PrependHeader(wire::kField1, pieces.bytes(map) - before, feature));
  }
  return start;
}

template <ListKind kKind>
void ColumnWriter::WriteRows(size_t first, size_t end, size_t first_map, PieceList& pieces) {
  const Level rows = named_->column.levels[0];
  const bool has_steps = named_->column.levels.size() > 1;
  const size_t key_bytes = key_bytes_;
  const char* const key_end = key_.data() + key_.size();
  const size_t headroom = 2 * kMaxFieldHeader + std::max(key_bytes, kKeyWindow);
  size_t i = next_row_;
  for (; i < rows.count && rows.row(i) < end; ++i) {
    const size_t map = first_map + rows.row(i) - first;
    const size_t piece = pieces.count();
    const size_t before = pieces.bytes(map);
    char* const value =
        has_steps ? WriteSteps<kKind>(rows.start(i), rows.start(i + 1), map, headroom, pieces)
                  : WriteFeature<kKind>(rows.start(i), rows.start(i + 1), map, headroom, pieces);
    pieces.MoveStart(piece, value);
    const size_t value_bytes = pieces.bytes(map) - before;
    char* const header = PrependHeader(wire::kField2, value_bytes, value);
    if (key_bytes <= kKeyWindow) {
      std::memcpy(header - kKeyWindow, key_end - kKeyWindow, kKeyWindow);
    } else {
      std::memcpy(header - key_bytes, key_end - key_bytes, key_bytes);
    }
    char* const key = header - key_bytes;
    pieces.MoveStart(
        piece, PrependHeader(wire::kField1, value_bytes + static_cast<size_t>(value - key), key));
  }
  next_row_ = i;
}

// All of the entry's lengths take one byte, and follow from the number's.
template <ListKind kKind>
void ColumnWriter::WriteScalars(size_t first, size_t end, size_t first_map, PieceList& pieces) {
  const Level rows = named_->column.levels[0];
  const size_t start = std::exchange(next_row_, rows.PositionOf(end));
  const size_t key_bytes = key_bytes_;
  std::array<char, kKeyWindow> key{};
  key_.copy(key.data(), key_bytes, key_.size() - key_bytes);
  constexpr size_t kHeaderBytes = 2 + kScalarHeaderBytes;  // From the key's end to the number.
  const auto write = [=, values = values_](size_t i, char* out) {
    char* const number = out + 2 + key_bytes + kHeaderBytes;
    std::memcpy(out + 2, key.data(), kKeyWindow);
    char* const last =
        kKind == ListKind::kFloat
            ? static_cast<char*>(
                  std::memcpy(number, values + (start + i) * sizeof(float), sizeof(float))) +
                  sizeof(float)
            : WriteVarint(wire::Load<uint64_t>(values + (start + i) * sizeof(int64_t)), number);
    const size_t feature_bytes = kScalarHeaderBytes + static_cast<size_t>(last - number);
    const uint32_t header = ScalarHeader(kKind, feature_bytes);
    std::memcpy(number - kScalarHeaderBytes, &header, kScalarHeaderBytes);
    PrependHeader(wire::kField2, feature_bytes & 0x7F, number - kScalarHeaderBytes);
    PrependHeader(wire::kField1, (key_bytes + 2 + feature_bytes) & 0x7F, out + 2);
    return std::pair(first_map + rows.row(start + i) - first, last);
  };
  pieces.AddEach(next_row_ - start, 2 + key_bytes + kHeaderBytes + wire::kMaxVarintBytes, write);
}

void ColumnWriter::Write(size_t first, size_t end, size_t first_map, PieceList& pieces) {
  if (has_scalars_ && kind_ == ListKind::kFloat)
    return WriteScalars<ListKind::kFloat>(first, end, first_map, pieces);
  if (has_scalars_) return WriteScalars<ListKind::kInt64>(first, end, first_map, pieces);
  // Indexed by ListKind.
  constexpr std::array kWriters = {
      &ColumnWriter::WriteRows<ListKind::kNone>, &ColumnWriter::WriteRows<ListKind::kBytes>,
      &ColumnWriter::WriteRows<ListKind::kFloat>, &ColumnWriter::WriteRows<ListKind::kInt64>};
  (this->*kWriters[static_cast<size_t>(kind_)])(first, end, first_map, pieces);
}

}  // namespace exparse
