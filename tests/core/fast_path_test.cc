// Asserts which path ran, so that a fast path that stops firing fails a test.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/allowance.h"
#include "core/scan/key_table.h"
#include "loadtest/workloads.h"
#include "tests/support/oracle.h"
#include "tests/support/parsing.h"

namespace exparse::testing {
namespace {

TEST(FastPathTest, TakesEveryEntryOfEveryWorkloadOnEveryTarget) {
  std::vector<NamedParser> parsers = EveryParser({});
  for (const std::string& name : WorkloadNames()) {
    const Workload workload = MakeWorkload(name, 40, 0);
    const auto plan = Plan::Compile(workload.config).value();
    for (auto& [target, parser] : parsers) {
      Result result;
      ASSERT_TRUE(parser.Parse(*plan, workload.Batches(40)[0], {}, result).ok());
      ASSERT_GT(result.statistics.entries, 0U);
      if (target == "the general path") {
        EXPECT_GE(result.statistics.general_entries, result.statistics.entries) << name;
      } else {
        EXPECT_EQ(result.statistics.general_entries, 0U) << name << " on " << target;
      }
    }
  }
}

TEST(FastPathTest, TakesRankingListsAndConversions) {
  const auto plan = PlanOf(R"(features { name: "r" dtype: "int32" decode: "raw" }
                              item_features { name: "n" dtype: "float32" decode: "int64" })");
  const std::vector<std::string> records = {Item(Entry("n", Ints({-5}))) +
                                            ListContext(Entry("r", Strings({"four"})))};
  Result result;
  ASSERT_TRUE(Parser().Parse(*plan, RecordBatch(records), {}, result).ok());
  EXPECT_EQ(result.statistics.general_entries, 0U);
}

// Every path must give the model's result, and the kernels must take all of a good batch.
void ExpectAgreement(const std::string& config, const std::vector<std::string>& records,
                     bool all_plain) {
  const auto plan = PlanOf(config);
  std::vector<NamedParser> parsers = EveryParser({});
  for (const bool skip : {false, true}) {
    EXPECT_EQ(FindDisagreement({plan->config(), records, {.skip_bad_records = skip}}, parsers),
              std::nullopt);
  }
  for (auto& [target, parser] : parsers) {
    if (!all_plain || target == "the general path") continue;
    Result result;
    ASSERT_TRUE(parser.Parse(*plan, RecordBatch(records), {}, result).ok());
    EXPECT_EQ(result.statistics.general_entries, 0U) << target;
  }
}

constexpr char kVarLenInts[] = R"(features { name: "a" dtype: "int64" var_len {} })";

std::string WithRun(const std::string& run) { return Example(Entry("a", Field(3, Field(1, run)))); }

TEST(FastPathTest, VarintsOfEveryLengthCrossAWindowAtEveryPlace) {
  for (size_t bytes = 1; bytes <= 11; ++bytes) {
    const std::string varint = std::string(bytes - 1, '\xd5') + '\1';
    for (size_t before = 53; before <= 64; ++before) {
      for (const size_t after : {0, 70}) {
        SCOPED_TRACE(absl::StrCat(bytes, " bytes after ", before));
        const std::string run = std::string(before, '\2') + varint + std::string(after, '\3');
        ExpectAgreement(kVarLenInts, {WithRun(run)}, /*all_plain=*/bytes <= 10);
        ExpectAgreement(kVarLenInts, {WithRun(run + '\x80')}, /*all_plain=*/false);
      }
    }
  }
}

TEST(FastPathTest, GathersListsOfEverySizeAmongListsOfAnyOther) {
  for (const size_t usual : {1, 30, 100}) {
    std::vector<std::string> records;
    for (size_t size = 1; size < 600; ++size) {
      records.insert(records.end(), 8, WithRun(std::string(usual, '\1')));
      std::string run;
      for (size_t i = 0; i < size; ++i) run += static_cast<char>((size + i) % 0x80);
      records.push_back(WithRun(run));
    }
    ExpectAgreement(kVarLenInts, records, /*all_plain=*/true);
  }
}

TEST(FastPathTest, ListsReadTogetherKeepTheirOwnStepsAndFaults) {
  const std::string config =
      R"(feature_lists { name: "a" dtype: "int64" padded { allow_missing: true } }
                                feature_lists { name: "b" dtype: "int64" ragged {} })";
  const auto record = [](size_t length, const std::string& last_a, const std::string& last_b) {
    std::vector<std::string> steps;
    steps.reserve(length);
    for (size_t i = 0; i < length; ++i) steps.push_back(Ints({static_cast<int64_t>(i * length)}));
    return Lists(Entry("a", Steps(steps) + last_a) + Entry("b", Steps(steps) + last_b));
  };
  std::vector<std::string> records = {""};
  for (size_t i = 0; i < 150; ++i) records.push_back(record(i * 37 % 140, "", ""));
  ExpectAgreement(config, records, /*all_plain=*/true);

  const std::string floats = Steps({Floats({1})});
  records[90] = record(0, floats, "");
  records[91] = record(7, Steps({Ints({1, 2})}), floats);
  records[92] = record(7, "", "\x0a\x7f");
  records[3] = record(20, "", floats);
  ExpectAgreement(config, records, /*all_plain=*/false);
}

TEST(FastPathTest, SteadyStateAllocatesNoBuffers) {
  const Workload workload = MakeWorkload("multi_hot", 64, 0);
  const auto plan = Plan::Compile(workload.config).value();
  Parser parser;
  Result result;
  // The result and the parser each come to have their own vectors of statistics.
  for (int i = 0; i < 2; ++i)
    ASSERT_TRUE(parser.Parse(*plan, workload.Batches(64)[0], {}, result).ok());
  EXPECT_TRUE(parser
                  .Parse(*plan, workload.Batches(64)[0],
                         {.reserve_memory = [](size_t) { return false; }}, result)
                  .ok());
}

TEST(FastPathTest, ReusedStorageShowsNothingOfTheBatchBefore) {
  const auto plan = PlanOf(
      R"(features { name: "a" dtype: "string" var_len {} } features { name: "b" dtype: "uint8" decode: "raw" })");
  const auto record = [](const std::string& text) {
    return Example(Entry("a", Strings({text})) + Entry("b", Strings({text.substr(0, 1)})));
  };
  Parser parser;
  Result result;
  ASSERT_TRUE(
      parser.Parse(*plan, RecordBatch(std::vector(100, record(std::string(99, 'S')))), {}, result)
          .ok());
  ASSERT_TRUE(parser.Parse(*plan, RecordBatch(std::vector{record("x")}), {}, result).ok());
  for (const Buffer& buffer : result.storage)
    EXPECT_EQ(buffer.view().find('S'), std::string_view::npos);
}

// The share of `keys` that a probe finds with no help from the hash map.
double ShareFoundAtOnce(const std::vector<std::string>& keys) {
  Allowance unlimited;
  Meter meter(unlimited);
  const KeyTable table(std::vector<std::string_view>(keys.begin(), keys.end()), meter);
  size_t found = 0;
  for (size_t slot = 0; slot < keys.size(); ++slot) {
    const std::string padded = keys[slot] + std::string(8, '\xff');
    const KeyTable::Probe probe(table);
    const size_t at = probe.Candidate<true>(padded.data(), keys[slot].size());
    const KeyTable::Entry* entry = at == 0 ? nullptr : &probe.EntryAt(at);
    EXPECT_TRUE(entry != nullptr && (entry->slot == slot || entry->crowded));
    EXPECT_EQ(table.Find(keys[slot]), slot);
    found += entry != nullptr && entry->slot == slot ? 1 : 0;
  }
  return static_cast<double>(found) / static_cast<double>(keys.size());
}

TEST(KeyTableTest, TellsApartKeysThatDifferOnlyInTheMiddle) {
  std::vector<std::string> keys = {"", "a", std::string("a\0", 2)};
  for (char c = 'A'; c <= 'z'; ++c)
    keys.push_back(absl::StrFormat("a/long/shared/prefix/%c/and/a/shared/suffix", c));
  for (int i = 0; i < 25; ++i)
    keys.push_back(absl::StrFormat("%d/two/places/far/apart/%d", i / 5, i % 5));
  EXPECT_EQ(ShareFoundAtOnce(keys), 1.0);
}

TEST(KeyTableTest, HoldsAHundredThousandKeys) {
  std::vector<std::string> keys(100'000);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = absl::StrCat("feature_", i, "_embedding");
  EXPECT_GT(ShareFoundAtOnce(keys), 0.9);
}

TEST(KeyTableTest, KeysThatNoTwoWindowsTellApartStillParse) {
  Case test;
  std::string entries;
  for (int i = 0; i < 8; ++i) {
    v1::FeatureSpec& spec = *test.config.add_features();
    spec.set_name(absl::StrFormat("%d----------%d----------%d", i & 1, i & 2, i & 4));
    spec.set_dtype("int64");
    entries += Entry(spec.name(), Ints({i}));
  }
  test.records = {Example(entries)};
  std::vector<NamedParser> parsers = EveryParser({});
  EXPECT_EQ(FindDisagreement(test, parsers), std::nullopt);
}

}  // namespace
}  // namespace exparse::testing
