#include "core/decode/wire.h"

namespace exparse::wire {
namespace {

constexpr int kMaxTagBytes = 5;
constexpr int kMaxLengthBytes = 5;

Type TypeOf(uint32_t tag) { return static_cast<Type>(tag & 7); }

}  // namespace

const char* const kTooDeep = "nesting past the limit (max_nesting)";
const char* const kStopped = "a stop";

bool Reader::Fail(const char* what, const char* at) {
  damage_ = {what, at};
  p_ = end_;
  return false;
}

bool Reader::NextGeneral() {
  while (p_ != end_) {
    const char* start = p_;
    if (!ReadField(bounds_.depth)) return false;
    if (TypeOf(tag_) == kEndGroup) return Fail("the end of a group that was not opened", start);
    if (TypeOf(tag_) != kStartGroup) return true;
  }
  return false;
}

bool Reader::ReadField(int depth) {
  const char* start = p_;
  uint64_t number = 0;
  if (!Count()) return false;
  if (!ReadVarint(p_, end_, kMaxTagBytes, number)) return Fail("a cut or overlong tag", start);
  tag_ = static_cast<uint32_t>(number);
  if (tag_ >> 3 == 0) return Fail("field number 0", start);

  uint64_t size = 0;
  switch (TypeOf(tag_)) {
    case kVarint: {
      const char* value = p_;
      if (!ReadVarint(p_, end_, kMaxVarintBytes, number))
        return Fail("a cut or overlong varint", value);
      bytes_ = {value, static_cast<size_t>(p_ - value)};
      return true;
    }
    case kFixed64: size = 8; break;
    case kFixed32: size = 4; break;
    case kBytes:
      if (!ReadVarint(p_, end_, kMaxLengthBytes, size))
        return Fail("a cut or overlong length", start);
      break;
    case kStartGroup: return depth > 0 ? SkipGroup(depth - 1) : Fail(kTooDeep, start);
    case kEndGroup: return true;
    default: return Fail("an invalid wire type", start);
  }
  if (size > static_cast<size_t>(end_ - p_)) return Fail("a field longer than its message", start);
  bytes_ = {p_, size};
  p_ += size;
  return true;
}

bool Reader::SkipGroup(int depth) {
  const uint32_t opening = tag_;
  const char* start = p_;
  while (p_ != end_) {
    if (!ReadField(depth)) return false;
    if (TypeOf(tag_) != kEndGroup) continue;
    if (tag_ >> 3 != opening >> 3) break;
    tag_ = opening;
    return true;
  }
  return Fail("a group that is not closed", start);
}

Damage ReadAnyEntry(std::string_view bytes, Bounds bounds, Entry& entry) {
  entry = {bytes.substr(0, 0), bytes.substr(0, 0), 0};
  Reader fields(bytes, bounds);
  while (fields.Next()) {
    if (fields.tag() == kField1) {
      entry.key = fields.bytes();
    } else if (fields.tag() == kField2) {
      entry.value = fields.bytes();
      ++entry.value_count;
    }
  }
  return fields.damage();
}

}  // namespace exparse::wire
