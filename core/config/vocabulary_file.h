// Reads the vocabulary files that a config file names.

#ifndef EXPARSE_CORE_CONFIG_VOCABULARY_FILE_H_
#define EXPARSE_CORE_CONFIG_VOCABULARY_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "core/base/allowance.h"
#include "core/config/read_file.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// Replaces the spec's vocabulary_file, if it has one, with the words in it. `config_path` is the
// file that the spec is from.
absl::Status ReadVocabularyFile(const std::string& config_path, const FileWatcher& watcher,
                                v1::FeatureSpec& spec, Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_VOCABULARY_FILE_H_
