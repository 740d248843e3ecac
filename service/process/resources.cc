#include "service/process/resources.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/base/threads.h"
#include "service/engine/memory_policy.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;

// The first two numbers in a file. Each is 0 if absent, or a word such as "max".
std::array<double, 2> ReadNumbers(const fs::path& path) {
  std::array<double, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return numbers;
}

void Tighten(double limit, std::optional<double>& tightest) {
  if (limit > 0 && std::isfinite(limit)) tightest = std::min(limit, tightest.value_or(limit));
}

void ReadGroup(const fs::path& group, CgroupLimits& limits) {
  const auto [quota, period] = ReadNumbers(group / "cpu.max");
  if (period > 0) Tighten(quota / period, limits.cpus);
  if (const double v1_period = ReadNumbers(group / "cpu.cfs_period_us")[0]; v1_period > 0) {
    Tighten(ReadNumbers(group / "cpu.cfs_quota_us")[0] / v1_period, limits.cpus);
  }
  Tighten(ReadNumbers(group / "memory.max")[0], limits.memory_bytes);
  Tighten(ReadNumbers(group / "memory.limit_in_bytes")[0], limits.memory_bytes);
}

size_t CountEntries(const fs::path& folder) {
  std::error_code ignored;
  return static_cast<size_t>(
      std::distance(fs::directory_iterator(folder, ignored), fs::directory_iterator()));
}

double PageBytes() { return static_cast<double>(sysconf(_SC_PAGESIZE)); }

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 has no controllers, and one mount.
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    fs::path group = root / "sys/fs/cgroup" / parts[1];
    ReadGroup(group, limits);
    for (const fs::path& step : fs::path(parts[2]).relative_path())
      ReadGroup(group /= step, limits);
  }
  return limits;
}

ServerOptions WithResourceDefaults(ServerOptions options, const CgroupLimits& limits) {
  if (options.threads == 0) {
    const auto cpus = static_cast<double>(UsableCpus());
    options.threads = static_cast<size_t>(std::ceil(std::min(cpus, limits.cpus.value_or(cpus))));
  }
  if (options.memory_budget == 0) {
    const double physical = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * PageBytes();
    options.memory_budget = MemoryPolicy::DefaultBudget(
        static_cast<size_t>(std::min(physical, limits.memory_bytes.value_or(physical))));
  }
  return MemoryPolicy(options).Fit(options);
}

size_t ResidentBytes() {
  static const int statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 128> text{};
  size_t pages = 0;
  if (pread(statm, text.data(), text.size() - 1, 0) > 0)
    std::sscanf(text.data(), "%*u %zu", &pages);
  return pages * static_cast<size_t>(PageBytes());
}

size_t DescriptorLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

ProcessUsage ReadProcessUsage() {
  return {static_cast<double>(std::clock()) / CLOCKS_PER_SEC, ResidentBytes(),
          CountEntries("/proc/self/fd"), CountEntries("/proc/self/task")};
}

}  // namespace exparse
