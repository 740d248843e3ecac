// Turns what users type for their data into a list of files.

#ifndef EXPARSE_IO_FIND_FILES_H_
#define EXPARSE_IO_FIND_FILES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "io/file_system.h"

namespace exparse {

// `pattern` is the first of these that fits:
//   a file;
//   a folder, for the files directly in it. It is refused if a subfolder has TFRecord files too;
//   NAME@N, for NAME-00000-of-0000N and the rest, each of which must exist. A suffix may follow;
//   a glob, in which ** stands for any number of folders.
// Files are sorted by path. A folder and a glob leave out object stores' folder markers, and every
// name that begins with _ or . unless the glob has that character there too.
// Fails with NOT_FOUND if there are no files.
absl::StatusOr<std::vector<FileSystem::Entry>> FindFiles(const std::string& pattern,
                                                         const FileSystem& system = {});

// The shards of NAME@N, or else the one file.
absl::StatusOr<std::vector<std::string>> PathsToWrite(const std::string& pattern);

}  // namespace exparse

#endif  // EXPARSE_IO_FIND_FILES_H_
