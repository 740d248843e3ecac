#include "service/process/resources.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "service/engine/memory_policy.h"

namespace exparse::testing {
namespace {

namespace fs = std::filesystem;

CgroupLimits LimitsOf(const std::vector<std::pair<std::string, std::string>>& files) {
  const fs::path root =
      fs::path(::testing::TempDir()) / ("exparse-cgroup-" + std::to_string(getpid()));
  for (const auto& [path, text] : files) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const CgroupLimits limits = ReadCgroupLimits(root);
  fs::remove_all(root);
  return limits;
}

TEST(ResourcesTest, TakesTheTightestOfCgroupV2Ancestors) {
  const CgroupLimits limits = LimitsOf({{"proc/self/cgroup", "0::/pod/app\n"},
                                        {"sys/fs/cgroup/pod/memory.max", "536870912\n"},
                                        {"sys/fs/cgroup/pod/cpu.max", "max 100000\n"},
                                        {"sys/fs/cgroup/pod/app/memory.max", "max\n"},
                                        {"sys/fs/cgroup/pod/app/cpu.max", "50000 100000\n"}});
  const ServerOptions options = WithResourceDefaults({}, limits);
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(options.threads, 1U);
  EXPECT_EQ(options.memory_budget, 256 * kMiB);
  EXPECT_EQ(options.cache_bytes, 32 * kMiB);
}

TEST(ResourcesTest, ReadsCgroupV1) {
  const CgroupLimits limits =
      LimitsOf({{"proc/self/cgroup", "4:cpu,cpuacct:/host/path\n3:memory:/host/path\n"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"}});
  EXPECT_EQ(limits.cpus, std::nullopt);
  EXPECT_EQ(limits.memory_bytes, 1000);
}

TEST(MemoryPolicyTest, ACrowdGetsNoRegionsSoSmallThatItStarvesOtherCallers) {
  ServerOptions options;
  options.memory_budget = size_t{256} << 20;
  options.threads = 2;
  const MemoryPolicy policy(options);
  size_t regions = 0;
  for (size_t in_use = 0, next = 0; (next = policy.NextRegion(in_use)) > 0; in_use += next) {
    EXPECT_GE(next, size_t{256} << 10);
    ++regions;
  }
  EXPECT_GE(regions, 32U);
}

}  // namespace
}  // namespace exparse::testing
