// Writes records byte by byte.

#ifndef EXPARSE_TESTS_SUPPORT_WIRE_WRITER_H_
#define EXPARSE_TESTS_SUPPORT_WIRE_WRITER_H_

#include <cstdint>
#include <string>
#include <vector>

namespace exparse::testing {

// Takes at least `min_bytes` bytes.
inline std::string Varint(uint64_t value, size_t min_bytes = 1) {
  std::string bytes;
  for (; value > 0x7F || bytes.size() + 1 < min_bytes; value >>= 7)
    bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string Field(uint32_t number, const std::string& payload) {
  return Varint(number << 3 | 2) + Varint(payload.size()) + payload;
}

inline std::string Entry(const std::string& key, const std::string& value) {
  return Field(1, Field(1, key) + Field(2, value));
}

// These three return a Feature.
inline std::string Ints(const std::vector<int64_t>& values) {
  std::string run;
  for (const int64_t value : values) run += Varint(static_cast<uint64_t>(value));
  return Field(3, run.empty() ? "" : Field(1, run));
}

inline std::string Floats(const std::vector<float>& values) {
  if (values.empty()) return Field(2, "");
  return Field(2, Field(1, std::string(reinterpret_cast<const char*>(values.data()),
                                       values.size() * sizeof(float))));
}

inline std::string Strings(const std::vector<std::string>& values) {
  std::string list;
  for (const std::string& value : values) list += Field(1, value);
  return Field(1, list);
}

inline std::string Steps(const std::vector<std::string>& features) {
  std::string list;
  for (const std::string& feature : features) list += Field(1, feature);
  return list;
}

// Each takes entries, end to end. Join the results for a whole record.
inline std::string Example(const std::string& entries) { return Field(1, entries); }
inline std::string Lists(const std::string& entries) { return Field(2, entries); }
inline std::string Item(const std::string& entries) { return Field(1, Example(entries)); }
inline std::string ListContext(const std::string& entries) { return Field(2, Example(entries)); }

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_WIRE_WRITER_H_
