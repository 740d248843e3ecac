#include "tests/support/context_oracle.h"

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/decode/wire.h"
#include "core/error.h"
#include "tests/support/wire_writer.h"

namespace exparse::testing {
namespace {

// Drops each field at `depth` levels inside `message` with the chance `eighths` / 8. Damaged bytes
// stay as they are.
std::string Thin(std::string_view message, int depth, size_t eighths, Choices& choices) {
  std::string kept;
  wire::Reader fields(message, {wire::kMaxNesting});
  for (const char* start = message.data(); fields.Next(); start = fields.position()) {
    if (depth > 0 && (fields.tag() == wire::kField1 || fields.tag() == wire::kField2)) {
      kept += Field(fields.tag() >> 3, Thin(fields.bytes(), depth - 1, eighths, choices));
    } else if (choices.Below(8) >= eighths) {
      kept.append(start, fields.position());
    }
  }
  return fields.damage() ? std::string(message) : kept;
}

std::string WithoutItems(const std::string& list) {
  std::string kept;
  const auto keep = [&](std::string_view context) {
    return kept += Field(2, std::string(context)), wire::Damage();
  };
  return wire::ForEach(list, wire::kField2, {wire::kMaxNesting}, keep) ? list : kept;
}

bool IsCut(const std::string& message) {
  wire::Reader fields(message, {wire::kMaxNesting});
  while (fields.Next()) {
  }
  return static_cast<bool>(fields.damage());
}

std::string Told(v1::Error error) {
  error.clear_in_context();
  error.set_message(absl::StrReplaceAll(error.message(), {{", in the shared context", ""}}));
  // A damaged context is described by itself.
  if (error.reason() == v1::REASON_MALFORMED) {
    error.clear_hint();
    error.clear_message();
  }
  return error.ShortDebugString();
}

std::optional<std::string> Difference(const Result& want, const Result& got,
                                      bool keys_are_distinct) {
  if (want.refusals.errors.size() != got.refusals.errors.size())
    return "the numbers of errors differ";
  // How far a bad record is read depends on its size.
  if (want.refusals.unfinished + got.refusals.unfinished == 0) {
    for (size_t i = 0; i < want.refusals.errors.size(); ++i) {
      if (Told(want.refusals.errors[i]) != Told(got.refusals.errors[i]))
        return absl::StrCat("want ", Told(want.refusals.errors[i]), "; got ",
                            Told(got.refusals.errors[i]));
    }
    if (want.refusals.by_feature != got.refusals.by_feature) return "the counts of refusals differ";
  }
  if (want.tensors != got.tensors) return "the tensors differ";
  if (want.tensors.empty()) return std::nullopt;
  if (want.valid != got.valid) return "the validity masks differ";
  if (want.statistics.values_per_record != got.statistics.values_per_record)
    return "the counts of values differ";
  if (keys_are_distinct &&
      want.statistics.features_per_record != got.statistics.features_per_record)
    return "the counts of keys differ";
  return CompareStatistics(want.statistics, got.statistics);
}

}  // namespace

ContextOutcome CheckRandomContext(Choices& choices, std::vector<NamedParser>& parsers) {
  const auto context_thinning = choices.Pick<size_t>({0, 0, 3});
  const auto record_thinning = choices.Pick<size_t>({4, 8, 7, 1});
  const bool keeps_items = choices.OneIn(4);
  const Case test = RandomCase(choices);
  if (test.records.empty()) return {};
  const std::shared_ptr<const Plan> plan = Plan::Compile(test.config).value();
  const bool is_list = plan->kind() == RecordKind::kExampleList;
  const std::string whole = Thin(test.records.back(), is_list ? 2 : 1, context_thinning, choices);
  const std::string context = is_list && !keeps_items ? WithoutItems(whole) : whole;
  // It is in memory of its exact size, so that a sanitizer sees any read past it.
  const std::vector<char> exact(context.begin(), context.end());
  std::vector<std::string> records;
  std::vector<std::string> joined;
  for (const std::string& record : test.records) {
    records.push_back(
        Thin(record, is_list ? 2 : 1, choices.OneIn(4) ? 0 : record_thinning, choices));
    // A record must never complete a context that is cut short.
    joined.push_back(IsCut(context) ? context : context + records.back());
  }
  RecordBatch batch(records);
  batch.SetContext({exact.data(), exact.size()});

  Result want;
  const absl::Status wanted =
      parsers[0].parser.Parse(*plan, RecordBatch(joined), test.options, want);
  ContextOutcome outcome;
  for (auto& [name, parser] : parsers) {
    Result got;
    const absl::Status status = parser.Parse(*plan, batch, test.options, got);
    // Working memory and joined records have limits too, which the two ways meet at other sizes.
    if (ErrorReason(wanted) == v1::REASON_LIMIT && status.ok()) continue;
    if (ErrorReason(status) == v1::REASON_LIMIT &&
        (!wanted.ok() || RecordBatch(joined).bytes() > test.options.max_output_bytes))
      continue;
    if (ErrorReason(wanted) == v1::REASON_LIMIT && !got.refusals.errors.empty()) continue;
    outcome.problem = status.code() == wanted.code()
                          ? Difference(want, got, test.keys_are_distinct)
                          : absl::StrCat("want ", wanted.ToString(), "; got ", status.ToString());
    if (outcome.problem) return {absl::StrCat(name, ": ", *outcome.problem)};
    outcome.was_shared = status.ok() && got.statistics.entries < want.statistics.entries;
  }
  return outcome;
}

}  // namespace exparse::testing
