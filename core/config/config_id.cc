// Protobuf does not promise that a message always serializes to the same bytes,
// so the ID hashes an encoding of its own. For each field that is set, in order
// of number: the number, the count of its values, then each value. Integers and
// the bits of doubles take 8 little-endian bytes. Strings and messages take their
// length, then their bytes. A new field changes no ID until a config sets it.

#include <bit>

#include "core/config/canonical.h"
#include "core/text.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

static_assert(std::endian::native == std::endian::little);

template <typename T>
void AppendWord(T value, std::string& out) {
  static_assert(sizeof(T) == 8);
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void AppendBytes(const std::string& bytes, std::string& out) {
  AppendWord(uint64_t{bytes.size()}, out);
  out += bytes;
}

std::string Encode(const pb::Message& message) {
  const pb::Reflection& r = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  r.ListFields(message, &fields);  // In order of number.
  std::string out;
  for (const pb::FieldDescriptor* f : fields) {
    const bool many = f->is_repeated();
    const int count = many ? r.FieldSize(message, f) : 1;
    AppendWord(int64_t{f->number()}, out);
    AppendWord(int64_t{count}, out);
    for (int i = 0; i < count; ++i) {
      switch (f->cpp_type()) {
        case pb::FieldDescriptor::CPPTYPE_MESSAGE:
          AppendBytes(Encode(many ? r.GetRepeatedMessage(message, f, i) : r.GetMessage(message, f)),
                      out);
          break;
        case pb::FieldDescriptor::CPPTYPE_STRING:
          AppendBytes(many ? r.GetRepeatedString(message, f, i) : r.GetString(message, f), out);
          break;
        case pb::FieldDescriptor::CPPTYPE_DOUBLE:
          AppendWord(many ? r.GetRepeatedDouble(message, f, i) : r.GetDouble(message, f), out);
          break;
        case pb::FieldDescriptor::CPPTYPE_BOOL:
          AppendWord(int64_t{r.GetBool(message, f)}, out);
          break;
        default: AppendWord(many ? r.GetRepeatedInt64(message, f, i) : r.GetInt64(message, f), out);
      }
    }
  }
  return out;
}

}  // namespace

std::string ConfigId(const v1::Config& canonical) { return Sha256Hex(Encode(canonical)); }

}  // namespace exparse
