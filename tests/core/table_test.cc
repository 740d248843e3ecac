// Tables of random configs and records. The Python tests compare their values with protobuf's.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "core/survey/record_walker.h"
#include "core/table/table_parser.h"
#include "exparse/v1/record.pb.h"
#include "tests/support/random_case.h"

namespace exparse::testing {
namespace {

bool IsValid(const ArrowArray& array, int64_t row) {
  const auto* bits = static_cast<const uint8_t*>(array.buffers[0]);
  return bits == nullptr || (bits[row / 8] >> row % 8 & 1) != 0;
}

// Reads every byte of a row, so that the sanitizers see any that is out of bounds.
std::string Show(const ArrowArray& array, DType dtype, int64_t row) {
  EXPECT_LT(row, array.length);
  const auto* offsets = static_cast<const int32_t*>(array.buffers[1]);
  if (array.n_children == 0 && dtype != v1::DATA_TYPE_STRING) {
    const std::string bytes(
        static_cast<const char*>(array.buffers[1]) + row * static_cast<int64_t>(SizeOf(dtype)),
        SizeOf(dtype));
    return IsValid(array, row) ? absl::BytesToHexString(bytes) : "null";
  }
  EXPECT_LE(offsets[row], offsets[row + 1]);
  if (!IsValid(array, row)) {
    EXPECT_EQ(offsets[row], offsets[row + 1]);
    return "null";
  }
  if (array.n_children == 0) {
    const auto* data = static_cast<const char*>(array.buffers[2]);
    return absl::BytesToHexString(std::string(data + offsets[row], data + offsets[row + 1]));
  }
  std::string list = "[";
  for (int32_t child = offsets[row]; child < offsets[row + 1]; ++child)
    absl::StrAppend(&list, Show(*array.children[0], dtype, child), ",");
  return list + "]";
}

void ExpectNullCounts(const ArrowArray& array) {
  int64_t nulls = 0;
  for (int64_t row = 0; row < array.length; ++row) nulls += IsValid(array, row) ? 0 : 1;
  EXPECT_EQ(array.null_count, nulls);
  for (int64_t i = 0; i < array.n_children; ++i) ExpectNullCounts(*array.children[i]);
}

std::vector<std::string> RowsOf(const TablePlan& table, const TableBatch& batch) {
  const ArrowArray& array = *batch.arrow->array();
  EXPECT_TRUE(batch.arrow->is_rectangular());
  ExpectNullCounts(array);
  std::vector<std::string> rows(static_cast<size_t>(array.length));
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < table.sources.size(); ++i)
      rows[row] +=
          Show(*array.children[i], table.sources[i].dtype, static_cast<int64_t>(row)) + " ";
  }
  return rows;
}

bool HasOtherKey(const Plan& plan, const std::string& record) {
  Allowance unlimited;
  Meter meter(unlimited);
  bool found = false;
  RecordWalker(&plan, meter).Walk(record, plan.kind(), [&](const Observation& seen) {
    found |= !seen.requested && !seen.is_absent();
  });
  return found;
}

TEST(TableTest, ARowDependsOnItsRecordAloneAndTheSchemaOnThePlan) {
  TableParser parser;
  size_t rows = 0;
  size_t with_other_keys = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Choices choices(seed);
    const Case test = RandomCase(choices);
    const auto table = TablePlan::Compile(test.config, {});
    if (!table.ok()) {
      ASSERT_NE(table.status().message().find("zero byte"), std::string::npos) << table.status();
      continue;
    }
    const auto strict = *TablePlan::Compile(test.config, {.refuse_other_keys = true});
    const auto plan = *Plan::Compile(test.config);
    const std::string schema = parser.Parse(**table, {})->arrow->signature();
    std::vector<std::string> good;
    std::vector<std::string> expected;
    for (const std::string& record : test.records) {
      const std::vector<std::string> one = {record};
      const absl::StatusOr<TableBatch> alone = parser.Parse(**table, RecordBatch(one));
      Result tensors;
      const bool parses = Parser().Parse(*plan, RecordBatch(one), {}, tensors).ok();
      ASSERT_TRUE(alone.ok() || !parses) << alone.status();
      if (!alone.ok()) continue;
      good.push_back(record);
      expected.push_back(RowsOf(**table, *alone).at(0));
      const bool has_other_key = HasOtherKey(*strict->plan, record);
      ASSERT_EQ(parser.Parse(*strict, RecordBatch(one)).ok(), !has_other_key);
      with_other_keys += has_other_key ? 1 : 0;
    }
    const absl::StatusOr<TableBatch> together = parser.Parse(**table, RecordBatch(good));
    ASSERT_TRUE(together.ok()) << together.status();
    ASSERT_EQ(together->arrow->signature(), schema);
    ASSERT_EQ(RowsOf(**table, *together), expected);
    rows += good.size();
  }
  EXPECT_GT(with_other_keys, 100U);
  EXPECT_GT(rows, with_other_keys + 100);
}

TEST(TableTest, KnowsTheKeysOfColumnsThatItDoesNotRead) {
  v1::Config config;
  for (const char* name : {"a", "b"}) {
    v1::FeatureSpec& spec = *config.add_features();
    spec.set_name(name);
    spec.set_dtype("int64");
  }
  const auto table = *TablePlan::Compile(
      config, {.columns = std::vector<std::string>{"a"}, .refuse_other_keys = true});
  const auto with_key = [](const char* key) {
    v1::Example example;
    (*example.mutable_features()->mutable_feature())[key].mutable_int64_list()->add_value(1);
    return std::vector{example.SerializeAsString()};
  };
  const std::vector<std::string> known = with_key("b");
  const std::vector<std::string> unknown = with_key("c");
  EXPECT_TRUE(TableParser().Parse(*table, RecordBatch(known)).ok());
  EXPECT_FALSE(TableParser().Parse(*table, RecordBatch(unknown)).ok());

  RecordBatch with_context(known);
  with_context.SetContext(known[0]);
  EXPECT_EQ(ErrorReason(TableParser().Parse(*table, with_context).status()),
            v1::REASON_INVALID_REQUEST);
}

}  // namespace
}  // namespace exparse::testing
