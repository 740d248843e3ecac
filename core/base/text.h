// Text for people to read: users' bytes made safe for messages, percentages and digests.

#ifndef EXPARSE_CORE_BASE_TEXT_H_
#define EXPARSE_CORE_BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace exparse {

bool IsUtf8(std::string_view text);

// Returns valid UTF-8: about the first `limit` bytes of `text`, with damaged
// sequences replaced, and "..." if any were cut.
std::string Abridge(std::string_view text, size_t limit = 100);

// Such as "66.7%". Only none is "0.0%" and only all is "100.0%". Shares that would round to those
// are "<0.1%" and ">99.9%".
std::string Percent(uint64_t part, uint64_t whole);

// The digest, as 32 bytes and in lower-case hexadecimal.
std::string Sha256(std::string_view bytes);
std::string Sha256Hex(std::string_view bytes);

// Returns Abridge(text) in double quotes, with control characters escaped.
std::string Quote(std::string_view text);

// Returns `text`, which is valid UTF-8, with an escape such as \u202e for each character that
// would steer a terminal, end a line or reorder the text around it. Inside a JSON string the
// escape means the same character.
std::string Printable(std::string_view text);

}  // namespace exparse

#endif  // EXPARSE_CORE_BASE_TEXT_H_
