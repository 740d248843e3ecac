// The complete protobuf wire reader, with libprotobuf's limits. It never reads
// outside the bytes that it is given.

#ifndef EXPARSE_CORE_DECODE_WIRE_H_
#define EXPARSE_CORE_DECODE_WIRE_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/base/allowance.h"

namespace exparse::wire {

static_assert(std::endian::native == std::endian::little, "tensors and loads are little-endian");

enum Type : uint8_t { kVarint, kFixed64, kBytes, kStartGroup, kEndGroup, kFixed32 };

constexpr uint32_t Tag(uint32_t field, Type type) { return field << 3 | type; }

// All messages in a record use only these two numbers for what they hold.
inline constexpr uint32_t kField1 = Tag(1, kBytes);
inline constexpr uint32_t kField2 = Tag(2, kBytes);

inline constexpr int kMaxNesting = 100;
inline constexpr int kMaxVarintBytes = 10;

template <typename T>
T Load(const char* p) {
  T value;
  std::memcpy(&value, p, sizeof(T));
  return value;
}

inline uint32_t Byte(const char* p) { return static_cast<uint8_t>(*p); }

// What is wrong with some bytes, and where. `what` is null if nothing is.
struct Damage {
  const char* what = nullptr;
  const char* at = nullptr;

  explicit operator bool() const { return what != nullptr; }
};

// The `what` of input past the nesting limit.
extern const char* const kTooDeep;
// The `what` that is no fault of the input: the job was cancelled, or was refused memory.
extern const char* const kStopped;

// What a reader may do inside a message.
struct Bounds {
  int depth;               // How many more levels may nest.
  Meter* meter = nullptr;  // Counts every field, if it is given.

  Bounds Inner(int levels = 1) const { return {depth - levels, meter}; }
};

// Reads a varint of up to `max_bytes` and advances `p`. False if it is cut off
// or too long. Bits past the 64th are dropped.
inline bool ReadVarint(const char*& p, const char* end, int max_bytes, uint64_t& value) {
  value = 0;
  for (int i = 0; i < max_bytes && p != end; ++i) {
    const uint64_t byte = Byte(p++);
    value |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) return true;
  }
  return false;
}

// Iterates over the fields of one message, passing over groups:
//
//   Reader fields(message, bounds);
//   while (fields.Next()) Use(fields.tag(), fields.bytes());
//   if (fields.damage()) ...
class Reader {
 public:
  Reader(std::string_view message, Bounds bounds)
      : p_(message.data()), end_(message.data() + message.size()), bounds_(bounds) {}

  // False at the end, and at damage.
  bool Next() {
    if (p_ == end_ || !Count()) return false;
    // Nearly always: field 1 or 2, with a length of one or two bytes.
    if (end_ - p_ >= 3 && (Byte(p_) == kField1 || Byte(p_) == kField2)) {
      const size_t low = Byte(p_ + 1);
      const size_t more = low >> 7;
      const size_t high = Byte(p_ + 2) * more;
      const size_t size = (low & 0x7F) | high << 7;
      const char* body = p_ + 2 + more;
      if (high < 0x80 && size <= static_cast<size_t>(end_ - body)) {
        tag_ = Byte(p_);
        bytes_ = {body, size};
        p_ = body + size;
        return true;
      }
    }
    return NextGeneral();
  }

  uint32_t tag() const { return tag_; }
  // The field's value as it is encoded, without its tag and length.
  std::string_view bytes() const { return bytes_; }
  // Where the next field starts.
  const char* position() const { return p_; }
  const Damage& damage() const { return damage_; }

 private:
  bool Count() {
    return bounds_.meter == nullptr || bounds_.meter->Spend(Meter::kStep) || Fail(kStopped, p_);
  }
  bool NextGeneral();
  bool ReadField(int depth);
  bool SkipGroup(int depth);
  bool Fail(const char* what, const char* at);

  const char* p_;
  const char* end_;
  Bounds bounds_;
  uint32_t tag_ = 0;
  std::string_view bytes_;
  Damage damage_;
};

// One entry of a map field.
struct Entry {
  std::string_view key;
  std::string_view value;  // The last of `value_count`, which protobuf merges.
  uint32_t value_count = 0;
};

Damage ReadAnyEntry(std::string_view bytes, Bounds bounds, Entry& entry);

inline Damage ReadEntry(std::string_view bytes, Bounds bounds, Entry& entry) {
  // Nearly always: a short key, and then a short value.
  const char* const p = bytes.data();
  const size_t key = bytes.size() >= 4 && bytes.size() < 0x80 ? Byte(p + 1) : bytes.size();
  if (key + 4 > bytes.size() || Byte(p) != kField1 || Byte(p + 2 + key) != kField2 ||
      Byte(p + 3 + key) != bytes.size() - key - 4) {
    return ReadAnyEntry(bytes, bounds, entry);
  }
  entry = {{p + 2, key}, {p + 4 + key, bytes.size() - key - 4}, 1};
  return {};
}

// Calls visit(payload) for each field of `message` with this tag, until one
// returns damage. Passing `visit` through memory would cost more than a short message does.
template <typename Visitor>
[[gnu::always_inline]] inline Damage ForEach(std::string_view message, uint32_t tag, Bounds bounds,
                                             Visitor visit) {
  Reader fields(message, bounds);
  while (fields.Next()) {
    if (fields.tag() != tag) continue;
    if (const Damage damage = visit(fields.bytes())) return damage;
  }
  return fields.damage();
}

// Calls visit(entry) for each entry of a Features or FeatureLists message.
template <typename Visitor>
Damage ForEachEntry(std::string_view map, Bounds bounds, Visitor visit) {
  return ForEach(map, kField1, bounds, [&](std::string_view bytes) {
    Entry entry;
    const Damage damage = ReadEntry(bytes, bounds.Inner(), entry);
    if (!damage) visit(entry);
    return damage;
  });
}

}  // namespace exparse::wire

#endif  // EXPARSE_CORE_DECODE_WIRE_H_
