#include "tests/support/random_encoding.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/decode/wire.h"
#include "exparse/v1/record.pb.h"
#include "tests/support/wire_writer.h"

namespace exparse::testing {
namespace {

namespace pb = google::protobuf;
using Fields = std::vector<std::string>;

class Encoder {
 public:
  Encoder(size_t oddness, Choices& choices) : oddness_(oddness), choices_(choices) {}

  Fields FieldsOf(const pb::Message& message) {
    Fields fields;
    const pb::Reflection& reflection = *message.GetReflection();
    std::vector<const pb::FieldDescriptor*> present;
    reflection.ListFields(message, &present);
    for (const pb::FieldDescriptor* field : present) {
      const auto number = static_cast<uint32_t>(field->number());
      if (field->message_type() == nullptr) {
        AddValues(message, *field, fields);
      } else if (field->is_map()) {
        AddEntries(message, *field, fields);
      } else if (field->is_repeated()) {
        for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
          fields.push_back(
              Delimited(number, Join(FieldsOf(reflection.GetRepeatedMessage(message, field, i)))));
        }
      } else {
        // Another member of the oneof, which this one replaces.
        if (field->containing_oneof() != nullptr && Odd())
          fields.push_back(number == 3 ? Strings({"old"}) : Ints({9}));
        AddInParts(number, FieldsOf(reflection.GetMessage(message, field)), fields);
      }
    }
    while (Odd() && fields.size() < 500 && choices_.OneIn(2)) InsertAnywhere(Unknown(2), fields);
    return fields;
  }

  static std::string Join(const Fields& fields) { return absl::StrJoin(fields, ""); }

 private:
  bool Odd() { return oddness_ > 0 && choices_.OneIn(oddness_); }

  std::string Number(uint64_t value, size_t max_bytes) {
    return Varint(value, Odd() ? 1 + choices_.Below(max_bytes) : 1);
  }
  std::string Tag(uint32_t number, wire::Type type) { return Number(wire::Tag(number, type), 5); }
  std::string Delimited(uint32_t number, const std::string& payload) {
    std::string field = Tag(number, wire::kBytes);
    return field + Number(payload.size(), 5) + payload;
  }

  void InsertAnywhere(const std::string& field, Fields& fields) {
    fields.insert(fields.begin() + static_cast<ptrdiff_t>(
                                       choices_.Below(std::min<size_t>(fields.size() + 1, 256))),
                  field);
  }

  std::string Unknown(int depth) {
    // A known number with the wrong wire type is unknown too.
    const uint32_t number = choices_.Pick({4U, 15U, 16U, 1U << 28});
    switch (choices_.Below(depth > 0 ? 5 : 4)) {
      case 0: return Tag(number, wire::kVarint) + Varint(choices_.Bits(64));
      case 1: return Tag(choices_.Pick({number, 1U, 2U}), wire::kFixed64) + std::string(8, '\n');
      case 2: return Tag(number, wire::kFixed32) + std::string(4, '\x12');
      case 3: return Delimited(number, "\xff\xff");
      default:
        return Varint(wire::Tag(1, wire::kStartGroup)) + Unknown(depth - 1) + Field(1, "x") +
               Varint(wire::Tag(1, wire::kEndGroup));
    }
  }

  // A message may come in several parts, which merge.
  void AddInParts(uint32_t number, const Fields& inner, Fields& fields) {
    std::string part;
    for (const std::string& field : inner) {
      if (Odd()) fields.push_back(Delimited(number, std::exchange(part, "")));
      part += field;
    }
    fields.push_back(Delimited(number, part));
  }

  void AddEntries(const pb::Message& map, const pb::FieldDescriptor& field, Fields& fields) {
    const pb::FieldDescriptor* key_field = field.message_type()->map_key();
    std::vector<std::pair<std::string, const pb::Message*>> entries;
    for (int i = 0; i < map.GetReflection()->FieldSize(map, &field); ++i) {
      const pb::Message& entry = map.GetReflection()->GetRepeatedMessage(map, &field, i);
      entries.emplace_back(
          entry.GetReflection()->GetString(entry, key_field),
          &entry.GetReflection()->GetMessage(entry, field.message_type()->map_value()));
    }
    std::sort(entries.begin(), entries.end());  // Protobuf's own order differs from run to run.
    for (size_t i = 1; i < entries.size(); ++i)
      std::swap(entries[i], entries[i - choices_.Below(i + 1)]);

    for (const auto& [key, value] : entries) {
      if (Odd())
        fields.push_back(
            Entry(key, choices_.Pick<std::string>({"", Field(1, "")})));  // Overridden.
      Fields entry;
      if (const Fields inner = FieldsOf(*value); !inner.empty() || !Odd())
        AddInParts(2, inner, entry);
      if (Odd()) {
        InsertAnywhere(Delimited(1, key), entry);
        if (Odd()) entry.insert(entry.begin(), Field(1, "an earlier key"));
      } else if (!key.empty() || !Odd()) {
        entry.insert(entry.begin(), Delimited(1, key));
      }
      if (Odd()) InsertAnywhere(Unknown(1), entry);
      fields.push_back(Delimited(1, Join(entry)));
    }
  }

  void AddValues(const pb::Message& list, const pb::FieldDescriptor& field, Fields& fields) {
    const pb::Reflection& reflection = *list.GetReflection();
    const bool is_float = field.cpp_type() == pb::FieldDescriptor::CPPTYPE_FLOAT;
    const bool breaks_runs = Odd();
    std::string run;
    for (int i = 0; i < reflection.FieldSize(list, &field); ++i) {
      if (field.cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING) {
        fields.push_back(Delimited(1, reflection.GetRepeatedString(list, &field, i)));
        continue;
      }
      const std::string value =
          is_float
              ? Floats({reflection.GetRepeatedFloat(list, &field, i)}).substr(4)
              : Number(static_cast<uint64_t>(reflection.GetRepeatedInt64(list, &field, i)), 10);
      if (breaks_runs && choices_.OneIn(2)) {
        fields.push_back(Delimited(1, std::exchange(run, "")));
        fields.push_back(Tag(1, is_float ? wire::kFixed32 : wire::kVarint) + value);
      } else {
        run += value;
      }
    }
    if (!run.empty()) fields.push_back(Delimited(1, run));
  }

  const size_t oddness_;
  Choices& choices_;
};

}  // namespace

std::string Encode(const pb::Message& message, size_t oddness, Choices& choices) {
  return Encoder::Join(Encoder(oddness, choices).FieldsOf(message));
}

}  // namespace exparse::testing
