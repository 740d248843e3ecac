// Keeps the first of protobuf's complaints about a text, which it would otherwise log.

#ifndef EXPARSE_CORE_CONFIG_FIRST_ERROR_H_
#define EXPARSE_CORE_CONFIG_FIRST_ERROR_H_

#include <google/protobuf/io/tokenizer.h>

#include <algorithm>
#include <optional>
#include <string>

#include "core/config/document.h"

namespace exparse {

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (!error) error = {std::max(line, 0) + 1, std::string(message)};
  }

  std::optional<SyntaxError> error;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_FIRST_ERROR_H_
