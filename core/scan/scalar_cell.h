// One value of a feature with exactly one, as the scan stores it.
//
// The scan checks and copies such a value with no branch on its kind or its length. The size of its
// Feature picks a "form", which has the bytes that the plain encoding must have, and the shuffle
// that moves the value into a cell.

#ifndef EXPARSE_CORE_SCAN_SCALAR_CELL_H_
#define EXPARSE_CORE_SCAN_SCALAR_CELL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/decode/cell.h"
#include "core/decode/plain_scalar.h"

namespace exparse {

// Where a key's values go in the table of scalars. `kind` is kNone for other keys.
struct ScalarPlace {
  uint32_t first_cell = 0;
  ListKind kind = ListKind::kNone;
  // The feature is decoded in place and has no range. The rest is then all that its reader needs.
  bool is_plain = false;
  bool required = false;
  uint32_t input = 0;
  uint32_t tensor = 0;
  std::array<char, sizeof(int64_t)> fill{};
};

// All zeros stand for no value. Otherwise the last byte is not zero, and the first are a varint's
// bytes, a float's bits, or a string's address and size.
struct alignas(16) ScalarCell {
  static constexpr uint64_t kPresent = uint64_t{1} << 56;

  uint64_t low = 0;
  uint64_t high = 0;

  bool present() const { return high != 0; }
  StringRef string() const { return {reinterpret_cast<const char*>(low), high % kPresent}; }

  static ScalarCell Of(StringRef string) {
    return {reinterpret_cast<uintptr_t>(string.data), string.size | kPresent};
  }
  // From one element of a column.
  static ScalarCell Of(ListKind kind, const char* element) {
    if (kind == ListKind::kBytes) return Of(wire::Load<StringRef>(element));
    if (kind == ListKind::kFloat) return {wire::Load<uint32_t>(element), kPresent};
    const auto bits = wire::Load<uint64_t>(element);
    ScalarCell cell{0, bits >> 56 | bits >> 63 << 8 | kPresent};
    for (int byte = 0; byte < 8; ++byte) cell.low |= (bits >> 7 * byte & 0x7F) << 8 * byte;
    return cell;
  }
};

// The plain encoding of a Feature of one kind and size that has one value.
struct alignas(64) ScalarForm {
  using Bytes = std::array<uint8_t, sizeof(ScalarCell)>;
  static constexpr uint8_t kZero = 0x80;  // In a shuffle, it gives a zero byte.

  // The Feature's first bytes, under `mask`, must equal `expected`. By default none can.
  Bytes mask{};
  Bytes expected{1};
  Bytes shuffle{};
  Bytes address_mask{};  // It keeps the value's address, for a string.
};

// A Feature of this size or more has no form.
inline constexpr size_t kFormsPerKind = 0x80;

constexpr ScalarForm MakeScalarForm(ListKind kind, size_t value_bytes) {
  ScalarForm form;
  const uint32_t header = ScalarHeader(kind, kScalarHeaderBytes + value_bytes);
  for (size_t i = 0; i < kScalarHeaderBytes; ++i) {
    form.mask[i] = 0xFF;
    form.expected[i] = static_cast<uint8_t>(header >> 8 * i);
  }
  form.shuffle.fill(ScalarForm::kZero);
  form.shuffle.back() = 0;  // The list's tag marks the cell as present.
  if (kind == ListKind::kBytes) {
    form.shuffle[sizeof(uint64_t)] = kScalarHeaderBytes - 1;  // The string's length.
    for (size_t i = 0; i < sizeof(uint64_t); ++i) form.address_mask[i] = 0xFF;
    return form;
  }
  for (size_t i = 0, at = kScalarHeaderBytes; i < value_bytes; ++i, ++at) {
    form.shuffle[i] = static_cast<uint8_t>(at);
    if (kind != ListKind::kInt64) continue;
    form.mask[at] = 0x80;
    form.expected[at] = i + 1 < value_bytes ? 0x80 : 0;
  }
  return form;
}

// Indexed by the Feature's size, and then by its ListKind.
inline constexpr auto kScalarForms = [] {
  std::array<std::array<ScalarForm, 4>, kFormsPerKind> forms{};
  const auto add = [&](ListKind kind, size_t least, size_t most) {
    for (size_t bytes = least; bytes <= most; ++bytes)
      forms[kScalarHeaderBytes + bytes][static_cast<size_t>(kind)] = MakeScalarForm(kind, bytes);
  };
  add(ListKind::kBytes, 0, kFormsPerKind - kScalarHeaderBytes - 1);
  add(ListKind::kFloat, sizeof(float), sizeof(float));
  add(ListKind::kInt64, 1, wire::kMaxVarintBytes);
  return forms;
}();

// The tag and the one-byte length that stand before a Feature in its map entry.
constexpr size_t ValueHeader(size_t feature_bytes) { return (feature_bytes << 8) + wire::kField2; }

// The form that a Feature must have, by its ValueHeader and by the tag of its list. The table's
// strides are those of the two numbers, so that one instruction computes the address.
inline const ScalarForm& FormOf(size_t header, size_t tag) {
  constexpr size_t kTagScale = sizeof(ScalarForm) >> 3;
  static_assert(sizeof(kScalarForms[0]) == ValueHeader(1) - ValueHeader(0));
  constexpr size_t kBias = ValueHeader(0) + TagOf(ListKind::kNone) * kTagScale;
  return *reinterpret_cast<const ScalarForm*>(reinterpret_cast<const char*>(&kScalarForms) +
                                              (header + tag * kTagScale - kBias));
}

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_SCALAR_CELL_H_
