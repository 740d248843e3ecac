#include "core/decode/general_list.h"

#include <cstring>

namespace exparse {

const char* const kNoMemory = "out of memory";

namespace {

using wire::Damage;

// Each of these takes a packed run or one unpacked value, which look alike.

Damage AppendVarints(std::string_view run, Allowance& allowance, Buffer& values) {
  const char* const end = run.data() + run.size();
  for (const char* p = run.data(); p != end;) {
    const char* start = p;
    uint64_t value = 0;
    if (!wire::ReadVarint(p, end, wire::kMaxVarintBytes, value))
      return {"a cut or overlong varint", start};
    if (!values.Append(value, allowance)) return {kNoMemory, start};
  }
  return {};
}

Damage AppendFloats(std::string_view run, Allowance& allowance, Buffer& values) {
  if (run.size() % sizeof(float) != 0)
    return {"a float run that is no multiple of 4 bytes", run.data()};
  char* out = values.Extend<char>(run.size(), allowance);
  if (out == nullptr) return {kNoMemory, run.data()};
  std::memcpy(out, run.data(), run.size());
  return {};
}

Damage AppendField(ListKind kind, uint32_t tag, std::string_view bytes, Allowance& allowance,
                   Buffer& values) {
  const bool delimited = tag == wire::kField1;
  if (kind == ListKind::kInt64 && (delimited || tag == wire::Tag(1, wire::kVarint))) {
    return AppendVarints(bytes, allowance, values);
  }
  if (kind == ListKind::kFloat && (delimited || tag == wire::Tag(1, wire::kFixed32))) {
    return AppendFloats(bytes, allowance, values);
  }
  if (kind == ListKind::kBytes && delimited &&
      !values.Append(StringRef{bytes.data(), bytes.size()}, allowance)) {
    return {kNoMemory, bytes.data()};
  }
  return {};
}

}  // namespace

Damage DecodeList(const Cell& cell, int depth, Allowance& allowance, DecodedList& list) {
  list.kind = ListKind::kNone;
  list.values.Resize(0);
  return cell.ForEachPart(depth, [&](std::string_view feature) -> Damage {
    wire::Reader lists(feature, depth);
    while (lists.Next()) {
      const uint32_t field = lists.tag() >> 3;
      if (field > static_cast<uint32_t>(ListKind::kInt64) ||
          lists.tag() != wire::Tag(field, wire::kBytes)) {
        continue;
      }
      // The lists are a oneof: the same kind merges, and another replaces.
      const auto kind = static_cast<ListKind>(field);
      if (kind != list.kind) list.values.Resize(0);
      list.kind = kind;
      wire::Reader fields(lists.bytes(), depth - 1);
      while (fields.Next()) {
        if (const Damage damage =
                AppendField(kind, fields.tag(), fields.bytes(), allowance, list.values)) {
          return damage;
        }
      }
      if (fields.damage()) return fields.damage();
    }
    return lists.damage();
  });
}

}  // namespace exparse
