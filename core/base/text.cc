#include "core/base/text.h"

#include <openssl/sha.h>
#include <utf8.h>

#include <algorithm>
#include <iterator>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace exparse {
namespace {

// C0, DEL and C1; Unicode's Bidi_Control characters; and its line and paragraph separators.
bool IsControl(uint32_t c) {
  const auto within = [c](uint32_t first, uint32_t last) { return c >= first && c <= last; };
  return c < 0x20 || within(0x7F, 0x9F) || c == 0x061C || within(0x200E, 0x200F) ||
         within(0x2028, 0x202E) || within(0x2066, 0x2069);
}

}  // namespace

bool IsUtf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

std::string Abridge(std::string_view text, size_t limit) {
  // Some versions of the library throw on a sequence that the end cuts short,
  // so end on a whole character.
  const std::string head = std::string(text.substr(0, limit)) + '.';
  std::string clean;
  utf8::replace_invalid(head.begin(), head.end(), std::back_inserter(clean));
  clean.pop_back();
  return text.size() > limit ? clean + "..." : clean;
}

std::string Percent(uint64_t part, uint64_t whole) {
  if (part == 0 || part >= whole) return part == 0 ? "0.0%" : "100.0%";
  const double share = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (share < 0.05 || share >= 99.95) return share < 50 ? "<0.1%" : ">99.9%";
  return absl::StrFormat("%.1f%%", share);
}

std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::string Sha256Hex(std::string_view bytes) { return absl::BytesToHexString(Sha256(bytes)); }

std::string Quote(std::string_view text) {
  return '"' + Printable(absl::Utf8SafeCEscape(Abridge(text))) + '"';
}

std::string Printable(std::string_view text) {
  std::string printable;
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const uint32_t character = utf8::unchecked::next(next);
    if (IsControl(character)) {
      absl::StrAppendFormat(&printable, "\\u%04x", character);
    } else {
      printable.append(start, next);
    }
  }
  return printable;
}

}  // namespace exparse
