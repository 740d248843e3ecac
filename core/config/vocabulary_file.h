// Reads the vocabulary files that a config file names.

#ifndef EXPARSE_CORE_CONFIG_VOCABULARY_FILE_H_
#define EXPARSE_CORE_CONFIG_VOCABULARY_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/config/read_file.h"
#include "core/config/word_list.h"

namespace exparse {

// Reads the file `name`, whose path starts from the folder of the config file `config_path`.
absl::StatusOr<WordList> ReadVocabularyFile(const std::string& config_path, const std::string& name,
                                            const FileWatcher& watcher, Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_VOCABULARY_FILE_H_
