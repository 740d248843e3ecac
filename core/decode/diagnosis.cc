#include "core/decode/diagnosis.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "core/base/tfrecord_frame.h"
#include "core/decode/map_entries.h"
#include "core/decode/serialized_tensor.h"
#include "core/error.h"
#include "core/survey/record_kind.h"

namespace exparse {
namespace {

using absl::StrCat;
using wire::kField1;
using wire::kMaxNesting;

// Indexed by RecordKind.
constexpr std::array<const char*, 3> kKindPhrases = {"an Example", "a SequenceExample",
                                                     "a ranking list (ExampleListWithContext)"};
// Indexed by ListKind.
constexpr std::array<const char*, 4> kListPhrases = {"no list", "a string list", "a float32 list",
                                                     "an int64 list"};

std::string Count(size_t count, const char* noun) {
  return StrCat(count, " ", noun, count == 1 ? "" : "s");
}

struct Mismatch {
  std::string found;
  std::string expected;
};

// Returns a key of one of the record's maps that equals `wanted` but for case.
std::optional<std::string_view> FindKey(std::string_view record, RecordKind kind,
                                        v1::Section section, std::string_view wanted,
                                        wire::Bounds bounds) {
  std::optional<std::string_view> found;
  ForEachEntryOf(record, kind, section, std::nullopt, bounds, [&](const wire::Entry& entry) {
    if (found != wanted && absl::EqualsIgnoreCase({entry.key.data(), entry.key.size()},
                                                  {wanted.data(), wanted.size()}))
      found = entry.key;
  });
  return found;
}

// One string of the list that is at fault, as a tensor.
std::optional<SerializedTensor> TensorAtFault(const Program& program, const Program::Input& input,
                                              const Fault& fault, std::string_view record,
                                              size_t index, Meter& meter) {
  const wire::Bounds bounds{kMaxNesting, &meter};
  const auto nth = [&](std::string_view message, size_t n) {
    for (wire::Reader fields(message, bounds); fields.Next();) {
      if (fields.tag() == kField1 && n-- == 0) return fields.bytes();
    }
    return std::string_view();
  };
  const v1::Section section = program.features()[input.feature].section;
  std::string_view value;
  ForEachEntryOf(record, program.kind(), section, fault.step, bounds,
                 [&](const wire::Entry& entry) {
                   if (entry.key == input.key) value = entry.value;
                 });
  if (section == v1::SECTION_FEATURE_LISTS) value = nth(value, fault.step.value_or(0));
  return SerializedTensor::Read(nth(nth(value, 0), index), meter);
}

Mismatch DescribeTensor(const Program& program, const Program::Input& input, const Fault& fault,
                        std::string_view record, Meter& meter) {
  const std::optional<SerializedTensor> tensor =
      TensorAtFault(program, input, fault, record, fault.found, meter);
  std::vector<std::string> dims(input.exact ? 0 : 1, "any");
  for (const int64_t dim : program.features()[input.feature].inner_shape)
    dims.push_back(StrCat(dim));
  const char* otherwise = fault.reason == v1::REASON_SHAPE ? "a tensor of another shape"
                                                           : "bytes that are no such tensor";
  return {tensor ? "a tensor of " + tensor->Describe() : otherwise,
          StrCat(kSerializedTensor, " of ", DTypeName(input.dtype), " [", absl::StrJoin(dims, ", "),
                 "]")};
}

Mismatch DescribeShape(const Program& program, const Program::Input& input, const Fault& fault) {
  if (fault.found_kind == ListKind::kBytes) {
    return {StrCat("a string of ", Count(fault.found, "byte")),
            StrCat("a multiple of ", fault.expected, " bytes for ", DTypeName(input.dtype))};
  }
  const std::string shape = absl::StrJoin(program.features()[input.feature].inner_shape, ", ");
  return {Count(fault.found, "value"),
          StrCat(input.exact ? "" : "a multiple of ", fault.expected, " for shape [", shape, "]")};
}

// The dtype that the config gives. An input that makes IDs has another.
const std::string& CastName(const Program& program, const Program::Input& input) {
  return program.feature_infos()[input.feature].spec->dtype();
}

Mismatch Describe(const Program& program, const Fault& fault, std::string_view record,
                  Meter& meter) {
  if (fault.reason == v1::REASON_MALFORMED || !fault.input) {
    return {
        StrCat(fault.damage.what, " at byte ", fault.found),
        StrCat(kKindPhrases[static_cast<size_t>(program.kind())], " in protobuf's binary format")};
  }
  const Program::Input& input = program.inputs()[*fault.input];
  if (fault.damage.what == kSerializedTensor)
    return DescribeTensor(program, input, fault, record, meter);
  if (fault.damage.what == kZlibData) {
    if (fault.reason == v1::REASON_DTYPE) return {"bytes that cannot be inflated", kZlibData};
    return {"zlib data of more values", StrCat("at most ", fault.expected)};
  }
  switch (fault.reason) {
    case v1::REASON_MISSING:
      return {"nothing", program.features()[input.feature].section == v1::SECTION_FEATURE_LISTS
                             ? "a feature list, since allow_missing is false"
                             : "a value, since there is no default"};
    case v1::REASON_DTYPE:
      return {kListPhrases[static_cast<size_t>(fault.found_kind)],
              input.dtype == v1::DATA_TYPE_FLOAT32 && input.kind == ListKind::kInt64
                  ? "an int64 or float32 list"
                  : kListPhrases[static_cast<size_t>(input.kind)]};
    case v1::REASON_SHAPE: return DescribeShape(program, input, fault);
    case v1::REASON_OVERFLOW:
      if (fault.found_kind == ListKind::kNone)
        return {"an unknown word", "words of the vocabulary, since oov_buckets is 0"};
      return {StrCat("an int64 outside the range of ", CastName(program, input)),
              StrCat("values that fit ", CastName(program, input))};
    default:
      if (!fault.damage)
        return {Count(fault.found, "step"), StrCat(fault.expected, ", as the values have")};
      return {StrCat(input.is_values ? "" : Count(fault.found, "number") + " for ", "a count of ",
                     fault.expected),
              fault.damage.what};
  }
}

// Recognizes what is no record at all.
const char* ForeignFormatHint(std::string_view record) {
  if (record.starts_with("\x1f\x8b\x08")) return "the record looks like gzip; decompress it first";
  if (tfrecord::StartsWithHeader(record))
    return "the record looks like a framed TFRecord file; send the records inside it";
  const std::string_view head = record.substr(0, 256);
  const auto is_text = [](char c) { return absl::ascii_isprint(c) || absl::ascii_isspace(c); };
  if (head.size() > 1 && head[0] != static_cast<char>(kField1) &&
      std::all_of(head.begin(), head.end(), is_text)) {
    return "the record looks like text, such as JSON or base64; send the serialized bytes";
  }
  return nullptr;
}

std::string MissingKeyHint(const Program& program, const Program::Input& input,
                           std::string_view record, wire::Bounds bounds) {
  const v1::Section section = program.features()[input.feature].section;
  const auto near = FindKey(record, program.kind(), section, input.key, bounds);
  if (near && *near != input.key)
    return StrCat("the record has ", Quote(*near), ", which differs only in letter case");
  if (near) return "";
  const bool outer = section == v1::SECTION_FEATURES;
  if (FindKey(record, program.kind(), outer ? v1::SECTION_FEATURE_LISTS : v1::SECTION_FEATURES,
              input.key, bounds) != input.key) {
    return "";
  }
  const char* inner =
      program.kind() == RecordKind::kExampleList ? "the items" : "the feature lists";
  return StrCat(
      program.kind() == RecordKind::kExample ? "the record looks like a SequenceExample: " : "",
      "the key is in ", outer ? inner : "the context", ", but was asked of ",
      outer ? "the context" : inner);
}

std::string ShapeHint(const Program& program, const Program::Input& input, const Fault& fault,
                      std::string_view record, Meter& meter) {
  if (fault.damage.what == kSerializedTensor || fault.damage.what == kZlibData) return "";
  if (input.decode == Program::Decode::kRaw) {
    if (const auto tensor = TensorAtFault(program, input, fault, record, 0, meter))
      return StrCat("the bytes are a serialized tensor of ", tensor->Describe(),
                    "; set decode to \"tensor\"");
  }
  const bool is_step =
      input.exact && program.features()[input.feature].section == v1::SECTION_FEATURE_LISTS;
  const char* const for_steps =
      "to pad steps of unequal length to the widest, set pad_steps, with the shape of one element";
  if (fault.found > 0) return is_step && fault.found_kind == ListKind::kNone ? for_steps : "";
  return StrCat("an empty list is not a missing feature; set empty_as_missing to treat it as one",
                is_step ? "; or " : "", is_step ? for_steps : "");
}

std::string Hint(const Program& program, const Fault& fault, std::string_view record,
                 Meter& meter) {
  const wire::Bounds bounds{kMaxNesting, &meter};
  const std::optional<RecordKind> kind = GuessRecordKind(record, &meter);
  if (const char* hint = kind ? nullptr : ForeignFormatHint(record)) return hint;
  if (fault.input) {
    const Program::Input& input = program.inputs()[*fault.input];
    if (fault.reason == v1::REASON_SHAPE) return ShapeHint(program, input, fault, record, meter);
    if (fault.reason == v1::REASON_DTYPE && fault.found_kind == ListKind::kInt64 &&
        input.kind == ListKind::kFloat) {
      return "set decode to \"int64\" to accept both";
    }
    if (fault.reason == v1::REASON_MISSING) {
      if (std::string hint = MissingKeyHint(program, input, record, bounds); !hint.empty())
        return hint;
    }
  }
  if (kind && *kind != program.kind()) {
    return StrCat("the record looks like ", kKindPhrases[static_cast<size_t>(*kind)]);
  }
  return "";
}

// The first `context_bytes` of the record are the shared context.
bool IsInContext(const Program& program, const Fault& fault, std::string_view record,
                 size_t context_bytes) {
  if (fault.reason == v1::REASON_MALFORMED || !fault.input)
    return fault.found < context_bytes || context_bytes == record.size();
  const Program::Input& input = program.inputs()[*fault.input];
  const v1::Section section = program.features()[input.feature].section;
  const wire::Bounds bounds{kMaxNesting};
  if (section == v1::SECTION_ITEM_FEATURES) {
    size_t items = 0;
    for (wire::Reader fields(record.substr(0, context_bytes), bounds); fields.Next();)
      items += fields.tag() == kField1 ? 1 : 0;
    return fault.step.value_or(items) < items;
  }
  const auto has_key = [&](std::string_view part) {
    return FindKey(part, program.kind(), section, input.key, bounds) == input.key;
  };
  return has_key(record.substr(0, context_bytes)) && !has_key(record.substr(context_bytes));
}

}  // namespace

v1::Error Diagnose(const Program& program, std::string_view record, size_t context_bytes,
                   std::optional<std::string_view> record_name, absl::Span<const Fault> faults) {
  const Fault& fault = faults[0];
  const auto name_of = [&](size_t input) -> const std::string& {
    const size_t feature = program.features()[program.inputs()[input].feature].owner;
    return program.feature_infos()[feature].spec->name();
  };
  v1::Error error;
  error.set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
  error.set_reason(fault.reason);
  error.set_record_index(static_cast<int64_t>(fault.record));

  std::string& message = *error.mutable_message() = StrCat("record ", fault.record);
  if (record_name) {
    error.set_record_name(Abridge(*record_name));
    message += StrCat(" (", Quote(*record_name), ")");
  }
  if (fault.input) {
    const std::string& name = name_of(*fault.input);
    const std::string_view key = program.inputs()[*fault.input].key;
    SetFeature(error, name);
    message += StrCat(", feature ", Quote(name), key == name ? "" : ", key " + Quote(key));
  }
  if (fault.step)
    message +=
        StrCat(program.kind() == RecordKind::kExampleList ? ", item " : ", step ", *fault.step);

  if (context_bytes > 0 && IsInContext(program, fault, record, context_bytes)) {
    error.set_in_context(true);
    message += ", in the shared context";
  }

  // The words are worth one slice of work, which is some thousands of entries.
  const Allowance::Poll enough = [] { return true; };
  Allowance allowance(0, nullptr, &enough);
  Meter meter(allowance);
  const Mismatch mismatch = Describe(program, fault, record, meter);
  if (fault.damage.what == wire::kTooDeep) error.set_limit("max_nesting");
  if (fault.damage.what == kTooManyRows) error.set_limit("max_output_bytes");
  error.set_found(mismatch.found);
  error.set_expected(mismatch.expected);
  message += StrCat(": found ", mismatch.found, ", expected ", mismatch.expected);
  error.set_hint(Hint(program, fault, record, meter));
  if (!error.hint().empty()) message += StrCat(" (", error.hint(), ")");

  // A few names keep the message short; the field has more.
  constexpr int kMaxNamedInMessage = 3;
  for (size_t i = 1; i < faults.size(); ++i) {
    const std::string& name = name_of(faults[i].input.value_or(0));
    if (&name == &name_of(faults[i - 1].input.value_or(0))) continue;  // Two inputs of one cross.
    if (error.other_features_size() < kMaxNamedInMessage) {
      message += StrCat(error.other_features().empty() ? "; also failing: " : ", ",
                        Quote(Abridge(name, 40)));
    } else if (error.other_features_size() == kMaxNamedInMessage) {
      message += " and more";
    }
    error.add_other_features(Abridge(name));
  }
  return error;
}

}  // namespace exparse
