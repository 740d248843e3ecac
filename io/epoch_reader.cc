#include "io/epoch_reader.h"

#include <functional>
#include <utility>

#include "core/parser.h"

namespace exparse {
namespace {

BatchPipeline::Options CheckingKind(BatchPipeline::Options options, const Plan& plan) {
  options.check = {.enabled = true, .kind = plan.kind()};
  return options;
}

BatchPipeline::Processor MakeParsing(std::shared_ptr<const Plan> plan, ParseOptions options) {
  return [plan = std::move(plan), options = std::move(options),
          parser = std::make_shared<Parser>()](const BatchPipeline::Input& input) mutable {
    auto parsed = std::make_unique<EpochReader::Parsed>();
    options.cancelled = std::ref(input.stop);
    parsed->records = input.batch.records.size();
    parsed->after = input.batch.after;
    parsed->status = parser->Parse(*plan, input.batch.records, options, parsed->result);
    parsed->memory_bytes = parsed->result.MemoryBytes();
    for (const v1::Error& error : parsed->result.refusals.errors)
      parsed->refused.push_back(input.place_of(static_cast<size_t>(error.record_index())));
    return parsed;
  };
}

}  // namespace

EpochReader::EpochReader(const std::shared_ptr<const Plan>& plan, Selection selection,
                         Options options, const ParseOptions& parse)
    : BatchPipeline(std::move(selection), CheckingKind(std::move(options), *plan),
                    [plan, parse] { return MakeParsing(plan, parse); }) {}

}  // namespace exparse
