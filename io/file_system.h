// What finding files needs of a file system.

#ifndef EXPARSE_IO_FILE_SYSTEM_H_
#define EXPARSE_IO_FILE_SYSTEM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "io/source.h"

namespace exparse {

// The local one, unless overridden.
class FileSystem {
 public:
  struct Entry {
    enum class Kind : uint8_t { kNothing, kFile, kPipe, kFolder };

    std::string path;
    Kind kind = Kind::kNothing;
    std::optional<uint64_t> size = {};
    // Device and inode, if links can give a folder several paths.
    std::optional<std::pair<uint64_t, uint64_t>> identity = {};
  };

  virtual ~FileSystem() = default;

  virtual absl::StatusOr<Entry> Stat(const std::string& path) const;
  // What is directly in `folder`, in any order. A folder that cannot be read is an error.
  virtual absl::StatusOr<std::vector<Entry>> List(const std::string& folder) const;
  // Says that every folder below this one is about to be listed, which one request may do sooner.
  virtual void WillListBelow(const std::string& /*folder*/) const {}
  // Says that these paths, which are in one folder, are about to be asked for.
  virtual void WillStat(const std::vector<std::string>& /*paths*/) const {}
  // It must work after the file system is gone.
  virtual Source Open(const Entry& file) const;
};

}  // namespace exparse

#endif  // EXPARSE_IO_FILE_SYSTEM_H_
