#include "core/table/table_parser.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/columns/elements.h"
#include "core/error.h"
#include "core/survey/record_walker.h"
#include "core/table/array_writer.h"
#include "core/write/chunk_sink.h"

namespace exparse {
namespace {

absl::Status RecordError(size_t record, v1::Reason reason, const std::string& feature,
                         const std::string& cause) {
  v1::Error error;
  error.set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
  error.set_reason(reason);
  error.set_record_index(static_cast<int64_t>(record));
  SetFeature(error, feature);
  error.set_message(absl::StrCat("record ", record, ": ", cause));
  return ToStatus(error);
}

absl::Status CheckText(const std::string& name, const Column& column) {
  const absl::Span<const StringRef> strings = AsStrings(column.values);
  const auto* bad = std::ranges::find_if(
      strings, [](const StringRef& string) { return !IsUtf8({string.data, string.size}); });
  if (bad == strings.end()) return absl::OkStatus();
  const auto value = static_cast<size_t>(bad - strings.begin());
  return RecordError(RowOf(column.levels, value / column.block), v1::REASON_DTYPE, name,
                     absl::StrCat("the column ", Quote(name),
                                  " is read as text, and has a string that is not UTF-8"));
}

// A key with no kind is absent, so it is no fault.
absl::Status CheckKeys(const Plan& plan, const RecordBatch& records, Meter& meter) {
  RecordWalker walker(nullptr, meter);
  absl::Status status;
  for (size_t i = 0; i < records.size() && status.ok(); ++i) {
    const auto check = [&](const Observation& seen) {
      if (seen.is_absent() || Program::Of(plan).IsKnown(seen.section, seen.key)) return;
      status.Update(
          RecordError(i, v1::REASON_UNSPECIFIED, std::string(seen.key),
                      absl::StrCat("the table has no column for the key ", Quote(seen.key))));
    };
    if (!walker.Walk(records[i].bytes, plan.kind(), check)) return WhyStopped(meter.allowance());
  }
  return status;
}

class TableSink : public ChunkSink {
 public:
  TableSink(const TablePlan& table, const RecordBatch& records)
      : table_(table), records_(records) {}

  // A parser with no pool makes one chunk.
  absl::Status Write(absl::Span<Chunk> chunks) override {
    Chunk& chunk = chunks.front();
    if (table_.refuses_other_keys && chunk.saw_other_keys())
      EXPARSE_RETURN_IF_ERROR(
          WithRemedy(CheckKeys(*table_.plan, records_, chunk.meter()), table_.remedy));
    const Allowance::Poll cancelled = [&] { return !chunk.meter().allowance().MayContinue(); };
    Allowance allowance(kMaxOutputBytes, nullptr, &cancelled);
    Meter meter(allowance);
    auto memory = std::make_shared<std::vector<Buffer>>();
    ArrayWriter writer(*memory, meter);
    std::vector<ArrowColumn> arrays(table_.sources.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      const TablePlan::Source& source = table_.sources[i];
      const Column& column = chunk.columns()[source.feature];
      if (source.is_text) EXPARSE_RETURN_IF_ERROR(CheckText(table_.names[i], column));
      arrays[i].dtype = source.dtype;
      arrays[i].is_text = source.is_text;
      if (writer.Write(column, arrays[i])) continue;
      return allowance.cancelled() || allowance.system_refused()
                 ? WhyStopped(allowance)
                 : LimitError("max_output_bytes", "the size of this batch's arrays",
                              kMaxOutputBytes);
    }
    batch = {std::make_unique<ArrowExport>(arrays, std::move(memory)), allowance.taken()};
    return absl::OkStatus();
  }

  TableBatch batch;

 private:
  const TablePlan& table_;
  const RecordBatch& records_;
};

}  // namespace

absl::StatusOr<TableBatch> TableParser::Parse(const TablePlan& table, const RecordBatch& records,
                                              std::function<bool()> cancelled) {
  if (!records.context().empty())
    return Refusal(v1::REASON_INVALID_REQUEST, "the records of a table take no shared context");
  TableSink sink(table, records);
  const ParseOptions options{.statistics = false, .cancelled = std::move(cancelled)};
  const absl::Status status = parser_.Parse(*table.plan, records, options, result_, &sink);
  if (status.ok()) return std::move(sink.batch);
  const std::vector<v1::Error>& errors = result_.refusals.errors;
  const bool is_mismatch = !errors.empty() && errors[0].reason() != v1::REASON_MALFORMED;
  return is_mismatch ? WithRemedy(status, table.remedy) : status;
}

}  // namespace exparse
