// What the container allows this process, and what it uses.

#ifndef EXPARSE_SERVICE_RESOURCES_H_
#define EXPARSE_SERVICE_RESOURCES_H_

#include <cstddef>
#include <filesystem>
#include <optional>

#include "service/options.h"

namespace exparse {

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<double> memory_bytes;
};

// The tightest limits on the process's cgroup and its ancestors, under cgroup v1
// or v2. `root` stands for "/".
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root = "/");

// Replaces the zeros that stand for "follow the container", and fits the limits on
// messages to the memory budget.
ServerOptions WithResourceDefaults(ServerOptions options, const CgroupLimits& limits);

size_t ResidentBytes();

struct ProcessUsage {
  double cpu_seconds = 0;
  size_t resident_bytes = 0;
  size_t open_files = 0;
  size_t threads = 0;
};

ProcessUsage ReadProcessUsage();

}  // namespace exparse

#endif  // EXPARSE_SERVICE_RESOURCES_H_
