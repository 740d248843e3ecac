#include "core/text.h"

#include <openssl/sha.h>
#include <utf8.h>

#include <iterator>

#include "absl/strings/escaping.h"

namespace exparse {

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

std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::string Sha256Hex(std::string_view bytes) { return absl::BytesToHexString(Sha256(bytes)); }

std::string Quote(std::string_view text) {
  return '"' + absl::Utf8SafeCEscape(Abridge(text)) + '"';
}

}  // namespace exparse
