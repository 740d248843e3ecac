#include "tests/support/oracle.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/error.h"
#include "tests/support/model.h"
#include "tests/support/wire_writer.h"

namespace exparse::testing {
namespace {

namespace pb = google::protobuf;
using absl::StrCat;

// The records' messages, with keys as bytes and values unread. Their nesting is the same.
constexpr char kShallowSchema[] = R"pb(
  name: "shallow.proto"
  message_type {
    name: "Entry"
    field { name: "key" number: 1 label: LABEL_OPTIONAL type: TYPE_BYTES }
    field { name: "value" number: 2 label: LABEL_REPEATED type: TYPE_BYTES }
  }
  message_type {
    name: "Map"
    field { name: "entry" number: 1 label: LABEL_REPEATED type_name: "Entry" }
  }
  message_type {
    name: "example"
    field { name: "a" number: 1 label: LABEL_OPTIONAL type_name: "Map" }
  }
  message_type {
    name: "sequence_example"
    field { name: "a" number: 1 label: LABEL_OPTIONAL type_name: "Map" }
    field { name: "b" number: 2 label: LABEL_OPTIONAL type_name: "Map" }
  }
  message_type {
    name: "example_list"
    field { name: "a" number: 1 label: LABEL_REPEATED type_name: "example" }
    field { name: "b" number: 2 label: LABEL_OPTIONAL type_name: "example" }
  }
)pb";

std::unique_ptr<pb::Message> NewShallow(const std::string& kind) {
  static auto* const pool = [] {
    pb::FileDescriptorProto file;
    if (!pb::TextFormat::ParseFromString(kShallowSchema, &file)) std::abort();
    auto* made = new pb::DescriptorPool;
    made->BuildFile(file);
    return made;
  }();
  static auto* const factory = new pb::DynamicMessageFactory;
  return std::unique_ptr<pb::Message>(
      factory->GetPrototype(pool->FindMessageTypeByName(kind))->New());
}

const pb::Message& Member(const pb::Message& message, int index) {
  return message.GetReflection()->GetMessage(message, message.GetDescriptor()->field(index));
}

auto Members(const pb::Message& message) {
  return message.GetReflection()->GetRepeatedFieldRef<pb::Message>(
      message, message.GetDescriptor()->field(0));
}

std::string RequestedEntries(const pb::Message& map, const Plan& plan, bool outer) {
  std::map<std::string, std::string> last;
  for (const pb::Message& entry : Members(map)) {
    const pb::Descriptor& type = *entry.GetDescriptor();
    std::string& values = last[entry.GetReflection()->GetString(entry, type.field(0))] = "";
    for (const std::string& value :
         entry.GetReflection()->GetRepeatedFieldRef<std::string>(entry, type.field(1))) {
      values += Field(2, value);
    }
  }
  std::string entries;
  for (const auto& [key, values] : last) {
    const auto is_key = [&, &key = key](const KeyInfo& info) {
      return info.key == key && (info.section == v1::SECTION_FEATURES) == outer;
    };
    if (std::ranges::any_of(plan.keys(), is_key)) entries += Field(1, Field(1, key) + values);
  }
  return entries;
}

// The record with only what the plan reads, or nothing if the rest is damaged.
std::optional<std::string> Strip(const std::string& record, const Plan& plan) {
  const std::unique_ptr<pb::Message> shallow = NewShallow(NameOf(plan.kind()));
  if (!shallow->ParseFromString(record)) return std::nullopt;
  if (plan.kind() == RecordKind::kExampleList) {
    std::string stripped =
        ListContext(RequestedEntries(Member(Member(*shallow, 1), 0), plan, true));
    for (const pb::Message& item : Members(*shallow))
      stripped += Item(RequestedEntries(Member(item, 0), plan, false));
    return stripped;
  }
  std::string context = Example(RequestedEntries(Member(*shallow, 0), plan, true));
  if (plan.kind() == RecordKind::kExample) return context;
  return context + Lists(RequestedEntries(Member(*shallow, 1), plan, false));
}

struct Expectation {
  absl::Status status;
  Result result;
  std::set<size_t> damaged;
  bool all_whole = true;  // No record needed stripping.
  bool undecided =
      false;  // The model has no opinion, so the parsers are only compared with each other.
};

// A damaged record stands as an empty one, which gives the same row when skipped.
template <typename Message>
void Expect(const Plan& plan, const Case& test, Expectation& expected) {
  std::vector<Message> messages(test.records.size());
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].ParseFromString(test.records[i])) continue;
    expected.all_whole = false;
    const std::optional<std::string> stripped = Strip(test.records[i], plan);
    if (stripped && messages[i].ParseFromString(*stripped)) continue;
    messages[i].Clear();
    expected.damaged.insert(i);
  }
  std::vector<RecordParts> parts;
  parts.reserve(messages.size());
  for (const Message& message : messages) parts.push_back(PartsOf(message));
  const std::optional<absl::Status> status =
      ParseByModel(plan, parts, test.options, expected.result);
  expected.undecided = !status;
  if (!status) return;
  expected.status = *status;
  for (const size_t i : expected.damaged) expected.result.valid[i] = 0;
}

std::optional<std::string> CompareError(const v1::Error& got, const Expectation& expected) {
  const auto index = static_cast<size_t>(got.record_index());
  if (!IsUtf8(got.message())) return "an error is not UTF-8";
  if (expected.damaged.contains(index)) {
    return got.reason() == v1::REASON_MALFORMED ? std::nullopt
                                                : std::optional("damage gave: " + got.message());
  }
  for (const v1::Error& want : expected.result.refusals.errors) {
    if (want.record_index() == got.record_index() &&
        (want.reason() != got.reason() || want.feature() != got.feature())) {
      return StrCat("want ", want.ShortDebugString(), "; got ", got.message());
    }
  }
  return std::nullopt;
}

std::optional<std::string> CompareWithModel(const Case& test, const Expectation& expected,
                                            const absl::Status& status, const Result& got) {
  const Result& want = expected.result;
  const auto first_bad =
      static_cast<size_t>(std::find(want.valid.begin(), want.valid.end(), 0) - want.valid.begin());
  const bool must_fail = !test.options.skip_bad_records && first_bad < want.valid.size();
  // Working memory has a limit too, which a record may meet before it is found to be bad.
  if (ErrorReason(status) == v1::REASON_LIMIT &&
      (first_bad < want.valid.size() || !expected.status.ok()))
    return std::nullopt;
  // The limit counts a single record's outermost row splits, which are made and then dropped.
  const size_t dropped = test.options.single ? 2 * sizeof(int64_t) * want.tensors.size() : 0;
  if (ErrorReason(status) == v1::REASON_LIMIT && dropped > 0 &&
      want.storage[1].size() + dropped > test.options.max_output_bytes) {
    return std::nullopt;
  }
  if (must_fail && (got.refusals.errors.size() != 1 ||
                    std::cmp_not_equal(ErrorOf(status).record_index(), first_bad))) {
    return StrCat("record ", first_bad, " must fail the batch; got ", status.ToString());
  }
  // Of a record that was not read to its end, the model may know an earlier-ranking fault.
  for (const v1::Error& error : got.refusals.errors) {
    if (got.refusals.unfinished > 0) break;
    if (auto problem = CompareError(error, expected)) return problem;
  }
  if (must_fail) return std::nullopt;
  if (!status.ok() || !expected.status.ok())
    return StrCat("want ", expected.status.ToString(), "; got ", status.ToString());
  if (test.options.skip_bad_records && got.valid != want.valid) return "the validity masks differ";
  if (got.tensors.size() != want.tensors.size()) return "the numbers of tensors differ";
  for (size_t i = 0; i < got.tensors.size(); ++i) {
    if (got.tensors[i] != want.tensors[i])
      return StrCat("the tensor ", Quote(got.tensors[i].info->name), " differs");
  }
  if (got.statistics.values_per_record != want.statistics.values_per_record)
    return "the counts of values differ";
  if (test.keys_are_distinct && expected.all_whole &&
      got.statistics.features_per_record != want.statistics.features_per_record) {
    return "the counts of features differ";
  }
  // The model counted each damaged record as an empty one.
  return expected.damaged.empty() ? CompareStatistics(want.statistics, got.statistics)
                                  : std::nullopt;
}

// The cost has no term for features times records. Features that share a key each read it. What was
// made of a record before it turned out bad, or of a batch before it met the limit, is not in any
// output, so there the memory that it took stands for it.
std::optional<std::string> CheckCost(const Plan& plan, const RecordBatch& batch,
                                     const Expectation& expected, const Result& got,
                                     size_t staged) {
  constexpr size_t kPerByte = 48;
  constexpr size_t kPerColumn = 4096;
  constexpr size_t kFixedBytes = size_t{96} << 10;
  const Result& want = expected.result;
  const bool all_good = expected.status.ok() && std::ranges::count(want.valid, 0) == 0;
  size_t columns = 0;
  std::vector<size_t> readers(plan.keys().size());
  for (const FeatureInfo& feature : plan.features()) {
    columns += feature.keys.size();
    for (const size_t key : feature.keys) ++readers[key];
  }
  const size_t output = all_good ? want.storage[1].size() : staged + want.storage[1].size();
  const size_t bound =
      kPerByte * (batch.bytes() * std::ranges::max(readers) + output + 8 * batch.size()) +
      kPerColumn * columns;
  if (got.cost.work > bound) return StrCat("the work, ", got.cost.work, ", is over ", bound);
  if (staged == got.cost.bytes && staged > bound + kFixedBytes)
    return StrCat("the memory, ", staged, ", is over ", bound + kFixedBytes);
  return std::nullopt;
}

bool SameOutcome(const Result& a, const Result& b) {
  const auto same_error = [](const v1::Error& x, const v1::Error& y) {
    return x.SerializeAsString() == y.SerializeAsString();
  };
  const auto same_moments = [](const FeatureMoments& x, const FeatureMoments& y) {
    return x.count == y.count;
  };
  // The storage includes the gaps between tensors, so stale bytes there show as a difference.
  return std::ranges::equal(a.refusals.errors, b.refusals.errors, same_error) &&
         a.refusals.by_feature == b.refusals.by_feature &&
         a.refusals.by_reason == b.refusals.by_reason &&
         a.statistics.features == b.statistics.features &&
         a.statistics.features_per_record == b.statistics.features_per_record &&
         std::ranges::equal(a.statistics.moments, b.statistics.moments, same_moments) &&
         (a.tensors.empty() || (a.storage[0].view() == b.storage[0].view() &&
                                a.storage[1].view() == b.storage[1].view()));
}

}  // namespace

std::optional<std::string> CompareStatistics(const Statistics& want, const Statistics& got) {
  if (got.features != want.features) return "the counts of a feature differ";
  if (got.items != want.items) return "the counts of items differ";
  const auto same = [](const FeatureMoments& a, const FeatureMoments& b) {
    // The order of the additions differs. The sum's error is bounded by way of the squares.
    const double squares = a.sum_of_squares;
    const double scale = std::sqrt(squares * static_cast<double>(a.count));
    return a.count == b.count &&
           (std::isinf(squares) || std::isinf(b.sum_of_squares) ||
            (std::abs(a.sum - b.sum) <= 1e-9 * scale + 1e-150 &&
             std::abs(squares - b.sum_of_squares) <= 1e-9 * squares + 1e-300));
  };
  if (!std::ranges::equal(want.moments, got.moments, same))
    return "the moments of a feature differ";
  return std::nullopt;
}

std::vector<NamedParser> EveryParser(const std::vector<ThreadPool*>& pools) {
  std::vector<NamedParser> parsers;
  // It keeps no memory, so each parse shows all that it needs.
  parsers.push_back({"the general path", Parser({.max_retained_bytes = 0, .fast_path = false})});
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    parsers.push_back({hwy::TargetName(target), Parser()});
  }
  hwy::SetSupportedTargetsForTest(0);
  for (ThreadPool* pool : pools) {
    parsers.push_back(
        {StrCat(pool->threads(), " threads"), Parser({.pool = pool, .min_bytes_per_thread = 1})});
  }
  return parsers;
}

std::optional<std::string> FindDisagreement(const Case& test, std::vector<NamedParser>& parsers) {
  const auto compiled = Plan::Compile(test.config);
  if (!compiled.ok()) return compiled.status().ToString();
  std::vector<NamedParser*> all;
  all.reserve(parsers.size());
  for (NamedParser& parser : parsers) all.push_back(&parser);
  return FindDisagreement(**compiled, test, all);
}

std::optional<std::string> FindDisagreement(const Plan& plan, const Case& test,
                                            absl::Span<NamedParser* const> parsers) {
  Expectation expected;
  if (plan.kind() == RecordKind::kExample) Expect<v1::Example>(plan, test, expected);
  if (plan.kind() == RecordKind::kSequenceExample)
    Expect<v1::SequenceExample>(plan, test, expected);
  if (plan.kind() == RecordKind::kExampleList)
    Expect<v1::ExampleListWithContext>(plan, test, expected);

  // Each record has exactly the slack promised, so a sanitizer sees any read past it. Every
  // other one goes in without, and must not be read past its end.
  std::vector<std::vector<char>> buffers;
  RecordBatch batch;
  for (const std::string& record : test.records) {
    std::vector<char>& buffer =
        buffers.emplace_back(record.size() + (buffers.size() % 2 == 0 ? kSlack : 0), '\x0a');
    std::copy(record.begin(), record.end(), buffer.begin());
    batch.Add({buffer.data(), record.size()}, {buffer.data(), buffer.size()});
  }

  Result first;
  bool hit_limit = false;
  for (NamedParser* named : parsers) {
    auto& [name, parser] = *named;
    Result other;
    Result& result = named == parsers[0] ? first : other;
    const absl::Status status = parser.Parse(plan, batch, test.options, result);
    if (auto problem =
            expected.undecided ? std::nullopt : CompareWithModel(test, expected, status, result))
      return StrCat(name, ": ", *problem);
    if (auto problem = expected.undecided
                           ? std::nullopt
                           : CheckCost(plan, batch, expected, result, first.cost.bytes))
      return StrCat(name, ": ", *problem);
    hit_limit |= ErrorReason(status) == v1::REASON_LIMIT;
    if (!hit_limit && !SameOutcome(first, result))
      return StrCat(name, " differs from ", parsers[0]->name);
  }
  return std::nullopt;
}

}  // namespace exparse::testing
