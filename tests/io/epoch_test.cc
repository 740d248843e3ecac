#include <atomic>
#include <numeric>
#include <random>
#include <set>

#include "core/config/config_file.h"
#include "io/epoch_reader.h"
#include "tests/support/parsing.h"
#include "tests/support/record_files.h"

namespace exparse::testing {
namespace {

using Ids = std::vector<int64_t>;

// Records are numbered from 0 across the files. Every other file is compressed.
std::vector<Source> NumberedFiles(const std::vector<uint64_t>& counts, size_t filler = 0) {
  std::vector<Source> sources;
  int64_t id = 0;
  for (const uint64_t count : counts) {
    std::vector<std::string> records;
    while (records.size() < count) {
      records.push_back(
          Example(Entry("id", Ints({id++})) + Entry("x", Strings({std::string(filler, 'x')}))));
    }
    const std::string plain = Framed(records);
    sources.push_back(MemorySource(sources.size() % 2 == 1 ? Deflate(plain, true) : plain, 5000));
    sources.back().name = std::to_string(sources.size() - 1);
    sources.back().records = count;
  }
  return sources;
}

struct Pass {
  std::vector<Ids> batches;
  std::vector<Position> positions;
  absl::Status status;
  std::optional<ReadError> error;

  Ids ids() const {
    Ids all;
    for (const Ids& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
    return all;
  }
};

Selection Selected(const std::vector<Source>& sources, const EpochOptions& options) {
  Selection selection;
  EXPECT_FALSE(Select(sources, options, {}, selection));
  return selection;
}

Pass ReadEpoch(const std::vector<Source>& sources, const EpochReader::Options& options,
               size_t most_batches = SIZE_MAX) {
  static const auto plan =
      *Plan::Compile(*ParseConfigText(R"(features { name: "id" dtype: "int64" })", ""));
  EpochReader reader(plan, Selected(sources, options.epoch), options);
  Pass pass;
  while (pass.batches.size() < most_batches) {
    const std::unique_ptr<EpochReader::Parsed> parsed = reader.TakeParsed();
    if (parsed == nullptr) break;
    const absl::Span<const int64_t> ids = parsed->result.Find("id")->values<int64_t>();
    pass.batches.emplace_back(ids.begin(), ids.end());
    pass.positions.push_back(parsed->after);
  }
  pass.status = reader.status();
  pass.error = reader.read_error();
  return pass;
}

Ids Upto(uint64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

TEST(EpochTest, RandomEpochsCoverEachRecordOnceAndResumeExactly) {
  std::mt19937 random(1);
  const auto pick = [&](std::vector<size_t> choices) { return choices[random() % choices.size()]; };
  for (int round = 0; round < 90; ++round) {
    SCOPED_TRACE(round);
    std::vector<uint64_t> counts(pick({1, 2, 3, 7}));
    for (uint64_t& count : counts) count = pick({0, 1, 9, 256, 700, 1501});
    const uint64_t total = std::accumulate(counts.begin(), counts.end(), uint64_t{0});
    const std::vector<Source> sources = NumberedFiles(counts);
    const bool even = random() % 3 == 0;
    EpochOptions epoch{.batch_size = pick({7, 64, 256}),
                       .shuffle_buffer = pick({0, 0, 1, 10, 300, 100'000}),
                       .seed = random(),
                       .shard_count = pick({1, 2, 5}),
                       .even_shards = even,
                       .interleave = pick({1, 3, 16})};
    Ids all;
    std::set<size_t> batch_counts;
    for (; epoch.shard_index < epoch.shard_count; ++epoch.shard_index) {
      const Pass pass = ReadEpoch(sources, {.epoch = epoch, .threads = 3});
      ASSERT_TRUE(pass.status.ok() && !pass.error);
      const Ids ids = pass.ids();
      all.insert(all.end(), ids.begin(), ids.end());
      EXPECT_EQ(ids.size(), Selected(sources, epoch).CountRecords());
      batch_counts.insert(pass.batches.size());
      if (counts.size() < epoch.shard_count && total >= epoch.shard_count) {
        EXPECT_FALSE(ids.empty());
      }
      for (int i = 0; i < 3 && !ids.empty(); ++i) {
        const size_t last = i == 0 ? pass.batches.size() - 1 : random() % pass.batches.size();
        const Pass rest = ReadEpoch(
            sources, {.epoch = epoch, .start = pass.positions[last], .threads = pick({1, 4})});
        ASSERT_TRUE(rest.status.ok() && !rest.error);
        ASSERT_EQ(rest.batches, std::vector(pass.batches.begin() + last + 1, pass.batches.end()));
      }
    }
    if (epoch.shuffle_buffer > 0 || epoch.shard_count > 1) std::ranges::sort(all);
    if (even) {
      EXPECT_EQ(batch_counts.size(), 1U);
    }
    if (even && total / epoch.shard_count % epoch.batch_size == 0) {
      EXPECT_EQ(std::set(all.begin(), all.end()).size(), total - total % epoch.shard_count);
    } else {
      EXPECT_EQ(all, Upto(total));
    }
  }
}

TEST(EpochTest, LargeFilesAreEachSharedByAFewShards) {
  const std::vector<Source> sources = NumberedFiles({30, 31}, 40'000);
  Ids all;
  for (EpochOptions epoch{.shard_count = 5}; epoch.shard_index < 5; ++epoch.shard_index) {
    EXPECT_EQ(Selected(sources, epoch).files.size(), 1U);
    const Ids ids = ReadEpoch(sources, {epoch}).ids();
    EXPECT_GE(ids.size(), 10U);
    all.insert(all.end(), ids.begin(), ids.end());
  }
  std::ranges::sort(all);
  EXPECT_EQ(all, Upto(61));
}

TEST(EpochTest, ResumingReadsOnlyWhatTheBufferStillNeeds) {
  std::vector<Source> sources = NumberedFiles({5000, 5000, 5000});
  const EpochOptions epoch{.batch_size = 100, .shuffle_buffer = 50};
  const Pass pass = ReadEpoch(sources, {epoch});
  sources[std::stoul(Selected(sources, epoch).files[0].name)] = MemorySource("no longer readable");
  const Pass rest = ReadEpoch(sources, {epoch, pass.positions[69]});
  EXPECT_EQ(rest.batches, std::vector(pass.batches.begin() + 70, pass.batches.end()));
}

TEST(EpochTest, EveryOrderOfAFullShuffleIsAsLikely) {
  const std::vector<Source> sources = NumberedFiles({3});
  std::map<Ids, int> orders;
  for (uint64_t epoch = 0; epoch < 600; ++epoch)
    ++orders[ReadEpoch(sources, {{.batch_size = 3, .shuffle_buffer = 3, .epoch = epoch}}).ids()];
  EXPECT_EQ(orders.size(), 6U);
  for (const auto& [order, count] : orders) EXPECT_NEAR(count, 100, 35);
}

TEST(EpochTest, RecordsBeforeDamageAreDeliveredAndNoneAfter) {
  std::vector<Source> sources = NumberedFiles({1000, 10, 1000});
  sources[1] = MemorySource("this is no TFRecord file");
  const Pass pass = ReadEpoch(sources, {.epoch = {.batch_size = 64}, .threads = 4});
  EXPECT_EQ(pass.ids(), Upto(1000));
  EXPECT_THAT(pass.error->message, HasSubstr("record 0 at offset 0: this is not a TFRecord"));
}

// As `source`, but its reads fail from a byte on.
Source FailingAt(const Source& source, uint64_t end) {
  struct Reader : ByteReader {
    absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
      if (position >= end) return absl::UnavailableError("lost");
      return file->Read(position, out, std::min(size, end - position));
    }
    std::unique_ptr<ByteReader> file;
    uint64_t end = 0;
  };
  return {"failing", [=](const ShouldStop& stop) {
            auto reader = std::make_unique<Reader>();
            reader->file = source.open(stop);
            reader->end = end;
            return reader;
          }};
}

TEST(EpochTest, ResumingAfterReadErrorsLosesAndRepeatsNothing) {
  const std::vector<Source> healthy = NumberedFiles({1500, 100, 1400});
  std::mt19937 random(1);
  int errors = 0;
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    EpochReader::Options options{{.batch_size = 32,
                                  .shuffle_buffer = round % 4 * size_t{200},
                                  .interleave = 1 + round % size_t{3}}};
    Ids all;
    for (int failures = 0; failures <= 4; ++failures) {
      std::vector<Source> sources = healthy;
      Source& victim = sources[random() % 2 * 2];
      if (failures < 4) victim = FailingAt(victim, random() % 50'000);
      Pass pass = ReadEpoch(sources, options);
      ASSERT_TRUE(pass.status.ok());
      ASSERT_TRUE(failures < 4 || !pass.error);
      errors += pass.error ? 1 : 0;
      // The last checkpoint was a few batches before the failure.
      if (failures < 4)
        pass.batches.resize(pass.batches.size() -
                            std::min<size_t>(random() % 9, pass.batches.size()));
      if (!pass.batches.empty()) options.start = pass.positions[pass.batches.size() - 1];
      std::ranges::copy(pass.ids(), std::back_inserter(all));
    }
    std::ranges::sort(all);
    ASSERT_EQ(all, Upto(3000));
  }
  EXPECT_GT(errors, 250);
}

TEST(EpochTest, ShardDoesNotGuessAtAFileThatItCannotRead) {
  std::vector<Source> sources = NumberedFiles({30, 31}, 40'000);
  sources[0] = FailingAt(sources[0], 100);
  Selection selection;
  EXPECT_TRUE(Select(sources, {.shard_count = 4}, {}, selection));
}

TEST(EpochTest, StaleCountsAreAnError) {
  std::vector<Source> sources = NumberedFiles({60});
  for (const auto& [counted, words] :
       {std::pair(100U, "fewer records than the 100"), {58U, "more records"}}) {
    sources[0].records = counted;
    const Pass pass =
        ReadEpoch(sources, {{.shard_index = 1, .shard_count = 2, .even_shards = true}});
    EXPECT_THAT(pass.error.value_or(ReadError()).message, HasSubstr(words));
  }
}

TEST(EpochTest, InterleavedFilesOfUnequalSizesEndTogether) {
  const std::vector<Source> sources = NumberedFiles({9000, 0, 1000});
  const Ids ids =
      ReadEpoch(sources,
                {{.batch_size = 100, .shuffle_buffer = 1, .even_shards = true, .interleave = 3}})
          .ids();
  for (auto part = ids.begin(); part != ids.end(); part += 2000)
    EXPECT_NEAR(std::count_if(part, part + 2000, [](int64_t id) { return id >= 9000; }), 200, 60);
}

using RangeLog = std::atomic<uint64_t>;

// A file that is read by ranges, whose bytes are added to `log`. With no bytes, every read fails.
Source Remote(std::string bytes, uint64_t size, const std::shared_ptr<RangeLog>& log) {
  Source source{.name = "remote", .open = nullptr, .size = size, .requests_at_once = 8};
  source.read_range = [all = std::make_shared<std::string>(std::move(bytes)), log](
                          uint64_t position, size_t wanted) -> absl::StatusOr<HeldBytes> {
    if (all->empty()) return absl::UnavailableError("lost");
    const std::string_view range =
        std::string_view(*all).substr(std::min(position, all->size()), wanted);
    *log += range.size();
    return HeldBytes{range, all};
  };
  return source;
}

std::string LongRecords(int64_t first, int64_t count, size_t filler) {
  std::vector<std::string> records;
  for (int64_t id = first; id < first + count; ++id)
    records.push_back(
        Example(Entry("id", Ints({id})) + Entry("x", Strings({std::string(filler, 'x')}))));
  return Framed(records);
}

TEST(EpochTest, RemoteFilesAreFetchedOnceAndResume) {
  const auto log = std::make_shared<RangeLog>();
  std::vector<Source> sources;
  uint64_t bytes = 0;
  for (int64_t file = 0; file < 12; ++file) {
    std::string content = LongRecords(50 * file, 50, file == 3 ? 300'000 : 100);
    if (file % 2 == 0) content = Deflate(content, true);
    bytes += content.size();
    sources.push_back(Remote(content, content.size(), log));
  }
  for (const size_t interleave : {1U, 16U}) {
    const EpochOptions epoch{.batch_size = 20, .shuffle_buffer = 5, .interleave = interleave};
    const Pass pass = ReadEpoch(sources, {.epoch = epoch, .threads = 2});
    Ids ids = pass.ids();
    std::ranges::sort(ids);
    EXPECT_EQ(ids, Upto(600));
    EXPECT_EQ(*log, bytes);
    EXPECT_EQ(ReadEpoch(sources, {epoch, pass.positions[27]}).batches,
              std::vector(pass.batches.begin() + 28, pass.batches.end()));
    *log = 0;
  }
}

TEST(EpochTest, RemoteFileThatChangesOrFailsLosesNothingInSilence) {
  const auto log = std::make_shared<RangeLog>();
  const std::string ten = LongRecords(0, 10, 100);
  const size_t half = LongRecords(0, 5, 100).size();
  EXPECT_EQ(ReadEpoch({Remote(ten, half, log)}, {}).ids(), Upto(10));
  const auto message = [](const Source& source) {
    return ReadEpoch({source}, {}).error.value_or(ReadError()).message;
  };
  EXPECT_THAT(message(Remote(ten.substr(0, half), ten.size(), log)), HasSubstr("now has fewer"));
  EXPECT_THAT(message(Remote("", ten.size(), log)), HasSubstr("lost"));
}

TEST(EpochTest, PositionInOtherFilesIsRefused) {
  const EpochOptions epoch{.batch_size = 100};
  const Position late = ReadEpoch(NumberedFiles({1000}), {epoch}).positions[6];
  EXPECT_TRUE(absl::IsInvalidArgument(ReadEpoch(NumberedFiles({600}), {epoch, late}).status));
  EXPECT_THAT(ReadEpoch(NumberedFiles({100}), {epoch, late}).error->message,
              HasSubstr("the file ends before this record"));
}

TEST(EpochTest, MayBeAbandonedAtAnyBatch) {
  const std::vector<Source> sources = NumberedFiles({2000, 2000, 2000});
  for (size_t batches = 0; batches < 20; ++batches) {
    EXPECT_EQ(ReadEpoch(sources, {.epoch = {.batch_size = 10}, .threads = 4}, batches).ids(),
              Upto(10 * batches));
  }
}

}  // namespace
}  // namespace exparse::testing
