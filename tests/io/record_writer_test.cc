#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/choices.h"
#include "tests/support/record_files.h"

namespace exparse::testing {
namespace {

// By zlib, which is not the library that compressed it. It must be one whole gzip member.
std::optional<std::string> Gunzip(const std::string& bytes, size_t size) {
  z_stream stream = {};
  inflateInit2(&stream, 16 + 15);
  std::string out(size + 1, 0);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  const bool is_whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_in == 0;
  out.resize(stream.total_out);
  inflateEnd(&stream);
  return is_whole ? std::optional(out) : std::nullopt;
}

std::array<StringFile, 3> Written(const RecordBatch& records, bool gzip, size_t batch_size,
                                  ThreadPool* pool) {
  std::array<StringFile, 3> files;
  RecordWriter writer({files.data(), &files[1], &files[2]}, gzip, pool);
  for (size_t first = 0; first < records.size(); first += batch_size)
    EXPECT_TRUE(
        writer.Write(records.Slice(first, std::min(batch_size, records.size() - first))).ok());
  EXPECT_TRUE(writer.Finish().ok());
  return files;
}

TEST(RecordWriterTest, ShardsTakeTurnsAndDoNotDependOnThreadsOrBatches) {
  Choices choices(uint64_t{1});
  std::string noise(300'000, 0);
  std::ranges::generate(noise, [&] { return static_cast<char>(choices.Bits(8)); });
  ThreadPool pool(3);
  for (const size_t count : {0, 2, 400}) {
    std::vector<std::string> records;
    for (size_t i = 0; i < count; ++i)
      records.push_back(i % 20 == 7 ? noise
                                    : std::string(choices.Bits(choices.Between(0, 17)),
                                                  choices.Pick({'\0', 'a', '\xff'})));
    const RecordBatch batch(records);
    const auto plain = Written(batch, false, 7, nullptr);
    const auto alone = Written(batch, true, 1000, nullptr);
    const auto together = Written(batch, true, 7, &pool);
    for (size_t shard = 0; shard < plain.size(); ++shard) {
      std::vector<std::string> own;
      for (size_t i = shard; i < count; i += plain.size()) own.push_back(records[i]);
      EXPECT_TRUE(ReadAll(MemorySource(plain[shard].bytes)).records == own);
      EXPECT_TRUE(Gunzip(alone[shard].bytes, plain[shard].bytes.size()) == plain[shard].bytes);
      EXPECT_TRUE(alone[shard].bytes == together[shard].bytes);
    }
  }
}

}  // namespace

}  // namespace exparse::testing
