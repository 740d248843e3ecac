// The parts of the server whose edge cases a real socket cannot be made to show.

#include <filesystem>
#include <fstream>

#include "service/admission.h"
#include "service/request_reader.h"
#include "service/resources.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

namespace fs = std::filesystem;

TEST(RequestReaderTest, ReadsTheSameWhereverSlicesEnd) {
  v1::ParseRequest request;
  request.mutable_config()->set_kind("example");
  for (const size_t size : {0, 1, 127, 128, 700})
    request.add_records(std::string(size, static_cast<char>(size)));
  request.add_record_names("name");
  request.set_skip_bad_records(true);
  const std::string bytes = request.SerializeAsString() + Field(99, "unknown") +
                            "\x7d"
                            "1234";

  RequestReader reader;
  Allowance allowance(SIZE_MAX, nullptr);
  for (size_t step = 1; step <= bytes.size(); step += 1 + step / 8) {
    std::vector<grpc::Slice> slices;
    for (size_t at = 0; at < bytes.size(); at += step) slices.emplace_back(bytes.substr(at, step));
    ASSERT_TRUE(reader.Read({slices.data(), slices.size()}, {}, allowance).ok()) << step;
    ASSERT_EQ(reader.records().size(), 5U);
    for (int i = 0; i < 5; ++i) EXPECT_EQ(reader.records()[i].bytes, request.records(i));
    EXPECT_THAT(reader.records().names(), ElementsAre("name"));
    EXPECT_EQ(reader.config(), request.config().SerializeAsString());
    EXPECT_TRUE(reader.header().skip_bad_records());
  }
  const grpc::Slice cut(bytes.substr(0, bytes.size() - 1));
  EXPECT_EQ(ErrorOf(reader.Read({&cut, 1}, {}, allowance)).reason(), v1::REASON_INVALID_REQUEST);
}

TEST(AdmissionTest, StreamsWaitInOrderAndCallsAreRefused) {
  MemoryBudget budget(800);
  Admission admission(budget);
  Reservation hog(budget);
  Reservation first(budget);
  Reservation second(budget);
  const std::atomic<bool> cancelled = false;
  std::vector<int> order;
  hog.Set(400);
  EXPECT_FALSE(admission.TryAdmit(first, 1));
  admission.Admit(first, 100, cancelled, [&] { order.push_back(1); });
  hog.Set(250);
  admission.Admit(second, 1, cancelled, [&] { order.push_back(2); });
  EXPECT_THAT(order, IsEmpty());
  EXPECT_TRUE(admission.TakeShortage());
  hog.Set(0);
  admission.Poll();
  EXPECT_THAT(order, ElementsAre(1, 2));
  EXPECT_EQ(budget.used(), 101U);
  EXPECT_FALSE(admission.TakeShortage());
}

TEST(AdmissionTest, CallsDoNotShutOutWaitingStreams) {
  MemoryBudget budget(800);
  Admission admission(budget);
  Reservation hog(budget);
  Reservation stream(budget);
  Reservation calls(budget);
  const std::atomic<bool> cancelled = false;
  hog.Set(300);
  admission.Admit(stream, 10, cancelled, [] {});
  EXPECT_FALSE(admission.TryAdmit(calls, 1));
  EXPECT_TRUE(admission.TakeShortage());
  EXPECT_TRUE(admission.TryAdmit(calls, 1));
  EXPECT_FALSE(admission.TryAdmit(calls, 1));
  hog.Set(0);
  admission.Poll();
  EXPECT_EQ(stream.bytes(), 10U);
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(admission.TryAdmit(calls, 1));
}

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

}  // namespace
}  // namespace exparse::testing
