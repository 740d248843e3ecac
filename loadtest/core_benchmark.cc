// Benchmarks of core, named VARIANT/WORKLOAD/BATCH. Each cycles through inputs several
// times the size of an L2 cache, and reports records per second.
//
//   exparse-benchmark [--benchmark_...] [CONFIG TFRECORD]...
//
// Each file given is one more workload, named file0, file1 and so on.

#include <benchmark/benchmark.h>
#include <google/protobuf/arena.h>
#include <hwy/targets.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <iostream>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/parser.h"
#include "exparse/v1/record.pb.h"
#include "loadtest/file_workload.h"
#include "loadtest/workloads.h"
#include "service/metrics/config_metrics.h"

namespace exparse {
namespace {

constexpr size_t kMinInputBytes = size_t{4} << 20;

struct Case {
  std::string workload;
  size_t batch_size;
  int scale = 1;
  size_t threads = 1;
  bool statistics = true;
  bool metrics = false;  // Merges the statistics too, as the server does.
  int64_t target = 0;    // Highway's, or 0 for the best.
};

std::map<std::string, Workload>& Files() {
  static std::map<std::string, Workload> files;
  return files;
}

absl::Status AddFile(const std::string& config_path, const std::string& path) {
  absl::StatusOr<Workload> workload =
      ReadWorkload(config_path, {.patterns = {path}}, kMinInputBytes);
  if (!workload.ok()) return workload.status();
  Files().emplace(absl::StrCat("file", Files().size()), *std::move(workload));
  return absl::OkStatus();
}

const Workload& WorkloadOf(const Case& c) {
  if (const auto it = Files().find(c.workload); it != Files().end()) return it->second;
  static std::map<std::tuple<std::string, size_t, int>, Workload> made;
  const size_t records = std::max<size_t>(c.batch_size, 256);
  const auto [it, is_new] = made.try_emplace({c.workload, records, c.scale});
  if (is_new) it->second = MakeWorkload(c.workload, records, kMinInputBytes, c.scale);
  return it->second;
}

template <typename Work>
void Cycle(benchmark::State& state, const Case& c, Work work) {
  const std::vector<RecordBatch> batches = WorkloadOf(c).Batches(c.batch_size);
  work(batches[0]);  // Allocates.
  size_t next = 0;
  while (state.KeepRunning()) {
    work(batches[next]);
    if (++next == batches.size()) next = 0;
  }
  state.SetItemsProcessed(state.iterations() * static_cast<int64_t>(c.batch_size));
}

void Parse(benchmark::State& state, const Case& c) {
  const std::shared_ptr<const Plan> plan = Plan::Compile(WorkloadOf(c).config).value();
  ThreadPool pool(c.threads);
  Parser parser({.pool = &pool});
  Result result;
  const ParseOptions options{.statistics = c.statistics};
  const ConfigMetrics metrics(c.workload, plan);
  Cycle(state, c, [&](const RecordBatch& batch) {
    if (!parser.Parse(*plan, batch, options, result).ok()) {
      state.SkipWithError("the parse failed");
    } else if (c.metrics) {
      metrics.AddBatch(result, {});
    }
  });

  // What a first parse allocates.
  std::atomic<size_t> bytes = 0;
  Result fresh;
  const auto count = [&](size_t more) { return (bytes += more) > 0; };
  Parser()
      .Parse(*plan, WorkloadOf(c).Batches(c.batch_size)[0], {.reserve_memory = count}, fresh)
      .IgnoreError();
  state.counters["memory"] = static_cast<double>(bytes + plan->MemoryBytes());
}

// Times what exparse_parse_duration_seconds does: each batch has just been copied to one buffer,
// and its result is new, with storage from the pool.
void Served(benchmark::State& state, const Case& c) {
  using Clock = std::chrono::steady_clock;
  const std::shared_ptr<const Plan> plan = Plan::Compile(WorkloadOf(c).config).value();
  hwy::SetSupportedTargetsForTest(c.target);
  Parser parser;
  hwy::SetSupportedTargetsForTest(0);
  const ConfigMetrics metrics(c.workload, plan);
  std::string request;
  RecordBatch records;
  Cycle(state, c, [&](const RecordBatch& batch) {
    request.resize(std::max(request.size(), batch.bytes() + kSlack));
    records.Clear();
    for (size_t i = 0; i < batch.size(); ++i) {
      char* copy = &request[records.bytes()];
      records.Add({copy, batch[i].bytes.copy(copy, batch[i].bytes.size())}, request);
    }
    Result result;
    const Clock::time_point start = Clock::now();
    if (!parser.Parse(*plan, records, {.compact_indices = true}, result).ok())
      return state.SkipWithError("the parse failed");
    metrics.AddBatch(result, start);
    state.SetIterationTime(std::chrono::duration<double>(Clock::now() - start).count());
  });
}

// The floor: copies the batch's bytes.
void Memcpy(benchmark::State& state, const Case& c) {
  std::string copy;
  Cycle(state, c, [&](const RecordBatch& batch) {
    if (copy.size() < batch.bytes()) copy.resize(batch.bytes());
    std::memcpy(copy.data(), batch[0].bytes.data(), batch.bytes());
    benchmark::ClobberMemory();
  });
}

// Only deserializes, on an arena: less than any parser built on libprotobuf must do.
void Libprotobuf(benchmark::State& state, const Case& c) {
  const google::protobuf::Message* prototype = &v1::Example::default_instance();
  if (!WorkloadOf(c).config.feature_lists().empty())
    prototype = &v1::SequenceExample::default_instance();
  std::string block(size_t{1} << 20, '\0');
  Cycle(state, c, [&](const RecordBatch& batch) {
    for (size_t i = 0; i < batch.size(); ++i) {
      google::protobuf::Arena arena(block.data(), block.size());
      const std::string_view bytes = batch[i].bytes;
      if (!prototype->New(&arena)->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
        state.SkipWithError("the parse failed");
      }
    }
  });
}

void Register(const char* variant, void (*run)(benchmark::State&, const Case&), const Case& c) {
  benchmark::RegisterBenchmark(absl::StrCat(variant, "/", c.workload, "/", c.batch_size).c_str(),
                               run, c)
      ->UseRealTime();
}

void RegisterAll() {
  std::vector<std::string> names = WorkloadNames();
  for (const auto& file : Files()) names.push_back(file.first);
  for (const std::string& name : names) {
    for (const size_t batch : {1, 32, 256, 4096}) {
      Register("parse", Parse, {name, batch});
      Register("memcpy", Memcpy, {name, batch});
    }
    Register("libprotobuf", Libprotobuf, {name, 256});
    Register("no_statistics", Parse, {.workload = name, .batch_size = 256, .statistics = false});
    Register("metrics", Parse, {.workload = name, .batch_size = 256, .metrics = true});
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      benchmark::RegisterBenchmark(
          absl::StrCat("served_", hwy::TargetName(target), "/", name, "/256").c_str(), Served,
          Case{.workload = name, .batch_size = 256, .target = target})
          ->UseManualTime();
    }
    for (const size_t batch : {32, 4096})
      Register("two_threads", Parse, {.workload = name, .batch_size = batch, .threads = 2});
  }
  Register("parse", Parse, {"clicks", 2560});
  for (const char* name : {"clicks", "multi_hot", "sessions"})
    Register("tenfold", Parse, {name, 256, 10});
}

}  // namespace
}  // namespace exparse

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (int i = 1; i < argc; i += 2) {
    if (const absl::Status status = exparse::AddFile(argv[i], i + 1 < argc ? argv[i + 1] : "");
        !status.ok()) {
      std::cerr << status.message() << "\n";
      return 2;
    }
  }
  exparse::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
}
