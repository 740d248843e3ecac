// Protobuf does not promise that a message always serializes to the same bytes,
// so the ID hashes an encoding of its own. For each field that is set, in order
// of number: the number, the count of its values, then each value. Integers and
// the bits of doubles take 8 little-endian bytes. Strings and messages take their
// length, then their bytes. A new field changes no ID until a config sets it.
// A map has no order of its own, so a config may not have one.

#include <openssl/evp.h>

#include <array>
#include <bit>
#include <memory>

#include "absl/strings/escaping.h"
#include "core/base/allowance.h"
#include "core/config/canonical.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

static_assert(std::endian::native == std::endian::little);

// The encoding is several times the config's size, so it goes straight to one of these.

struct ByteCounter {
  Meter* meter;
  void Add(std::string_view bytes) { count += bytes.size(); }
  uint64_t count = 0;
};

class Hasher {
 public:
  Meter* const meter;

  explicit Hasher(Meter* given) : meter(given) {
    EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr);
  }

  void Add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string Hex() {
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

template <typename T, typename Sink>
void AddWord(T value, Sink& sink) {
  static_assert(sizeof(T) == 8);
  sink.Add({reinterpret_cast<const char*>(&value), sizeof(value)});
}

template <typename Sink>
void Encode(const pb::Message& message, Sink& sink);

// The switch has no default, so that the compiler asks for any type that protobuf adds.
template <typename Sink>
void EncodeValue(const pb::Message& m, const pb::FieldDescriptor* f, int i, Sink& sink) {
  using Field = pb::FieldDescriptor;
  const pb::Reflection& r = *m.GetReflection();
  const bool many = f->is_repeated();
  switch (f->cpp_type()) {
    case Field::CPPTYPE_MESSAGE: {
      const pb::Message& inner = many ? r.GetRepeatedMessage(m, f, i) : r.GetMessage(m, f);
      ByteCounter size{sink.meter};
      Encode(inner, size);
      AddWord(size.count, sink);
      if constexpr (std::is_same_v<Sink, ByteCounter>) {
        sink.count += size.count;
      } else {
        Encode(inner, sink);
      }
      return;
    }
    case Field::CPPTYPE_STRING: {
      std::string scratch;
      const std::string& text = many ? r.GetRepeatedStringReference(m, f, i, &scratch)
                                     : r.GetStringReference(m, f, &scratch);
      AddWord(uint64_t{text.size()}, sink);
      return sink.Add(text);
    }
    case Field::CPPTYPE_DOUBLE:
      return AddWord(many ? r.GetRepeatedDouble(m, f, i) : r.GetDouble(m, f), sink);
    case Field::CPPTYPE_FLOAT:
      return AddWord(double{many ? r.GetRepeatedFloat(m, f, i) : r.GetFloat(m, f)}, sink);
    case Field::CPPTYPE_BOOL:
      return AddWord(int64_t{many ? r.GetRepeatedBool(m, f, i) : r.GetBool(m, f)}, sink);
    case Field::CPPTYPE_ENUM:
      return AddWord(int64_t{many ? r.GetRepeatedEnumValue(m, f, i) : r.GetEnumValue(m, f)}, sink);
    case Field::CPPTYPE_INT32:
      return AddWord(int64_t{many ? r.GetRepeatedInt32(m, f, i) : r.GetInt32(m, f)}, sink);
    case Field::CPPTYPE_INT64:
      return AddWord(many ? r.GetRepeatedInt64(m, f, i) : r.GetInt64(m, f), sink);
    case Field::CPPTYPE_UINT32:
      return AddWord(uint64_t{many ? r.GetRepeatedUInt32(m, f, i) : r.GetUInt32(m, f)}, sink);
    case Field::CPPTYPE_UINT64:
      return AddWord(many ? r.GetRepeatedUInt64(m, f, i) : r.GetUInt64(m, f), sink);
  }
}

template <typename Sink>
void Encode(const pb::Message& message, Sink& sink) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);  // In order of number.
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == v1::Drift::descriptor()) continue;  // It changes no tensor.
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    AddWord(int64_t{field->number()}, sink);
    AddWord(int64_t{count}, sink);
    for (int i = 0; i < count; ++i) {
      if (sink.meter != nullptr && !sink.meter->Spend(8 * Meter::kStep)) return;
      EncodeValue(message, field, i, sink);
    }
  }
}

}  // namespace

std::string ConfigId(const pb::Message& canonical, Meter* meter) {
  Hasher hasher(meter);
  Encode(canonical, hasher);
  return hasher.Hex();
}

}  // namespace exparse
