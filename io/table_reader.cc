#include "io/table_reader.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/error.h"
#include "core/table/table_parser.h"

namespace exparse {
namespace {

struct ParsedTable : BatchPipeline::Output {
  absl::StatusOr<std::unique_ptr<ArrowExport>> arrow;
};

BatchPipeline::Options OptionsFor(const TablePlan& table, const TableReader::Settings& settings) {
  // A batch should stay in cache until it is written, but each of its columns has a cost to start.
  constexpr size_t kLeastBytes = size_t{1} << 20;
  constexpr size_t kBytesPerColumn = size_t{32} << 10;
  size_t bytes = std::clamp(kBytesPerColumn * table.names.size(), kLeastBytes, 8 * kLeastBytes);
  // A null takes room too, which the size of the records does not show.
  constexpr size_t kBatchCells = size_t{4} << 20;
  const size_t rows = std::clamp<size_t>(kBatchCells / table.names.size(), 1, settings.batch_size);
  // So it does for each item of a ranking list, whose number only the bytes can tell.
  constexpr size_t kShortItemBytes = 24;
  const auto item_columns = static_cast<size_t>(
      std::ranges::count(table.plan->features(), v1::SECTION_ITEM_FEATURES, &FeatureInfo::section));
  if (item_columns > 0) bytes = std::min(bytes, kBatchCells * kShortItemBytes / item_columns + 1);
  return {.epoch = {.batch_size = rows, .batch_bytes = bytes},
          .check = {.enabled = true, .kind = table.plan->kind()},
          .max_record_bytes = settings.max_record_bytes,
          .threads = settings.threads,
          .caller_works = settings.caller_works};
}

BatchPipeline::Processor MakeTableParsing(std::shared_ptr<const TablePlan> table) {
  return [table = std::move(table),
          parser = std::make_shared<TableParser>()](const BatchPipeline::Input& input) {
    auto parsed = std::make_unique<ParsedTable>();
    absl::StatusOr<TableBatch> batch =
        parser->Parse(*table, input.batch.records, std::ref(input.stop));
    if (batch.ok()) {
      parsed->memory_bytes = batch->memory_bytes;
      parsed->arrow = std::move(batch->arrow);
    } else {
      const v1::Error error = ErrorOf(batch.status());
      parsed->arrow = error.has_record_index()
                          ? input.place_of(static_cast<size_t>(error.record_index())).Blame(error)
                          : batch.status();
    }
    return parsed;
  };
}

}  // namespace

TableReader::TableReader(const std::shared_ptr<const TablePlan>& table,
                         const std::vector<Source>& sources, const Settings& settings)
    : BatchPipeline(Selection::All(sources), OptionsFor(*table, settings),
                    [table] { return MakeTableParsing(table); }) {}

absl::StatusOr<std::unique_ptr<ArrowExport>> TableReader::TakeBatch() {
  if (const std::unique_ptr<Output> output = Take())
    return std::move(static_cast<ParsedTable&>(*output).arrow);
  EXPARSE_RETURN_IF_ERROR(outcome());
  return nullptr;
}

}  // namespace exparse
