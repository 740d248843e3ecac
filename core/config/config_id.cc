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
#include <utility>

#include "absl/strings/escaping.h"
#include "core/base/allowance.h"
#include "core/config/canonical.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

static_assert(std::endian::native == std::endian::little);

// Both are null for a message that is not packed.
struct Context {
  const PackedConfig* packed = nullptr;
  Meter* meter = nullptr;

  bool Spend() const { return meter == nullptr || meter->Spend(8 * Meter::kStep); }
  const Vocabulary* VocabularyOf(const pb::Message& message) const {
    return packed == nullptr || message.GetDescriptor() != v1::FeatureSpec::descriptor()
               ? nullptr
               : packed->VocabularyOf(static_cast<const v1::FeatureSpec&>(message));
  }
};

// The encoding is several times the config's size, so it goes straight to one of these.

struct ByteCounter {
  const Context& context;
  void Add(std::string_view bytes) { count += bytes.size(); }
  uint64_t count = 0;
};

class Hasher {
 public:
  const Context& context;

  explicit Hasher(const Context& given) : context(given) {
    EVP_DigestInit_ex(digest_.get(), EVP_sha256(), nullptr);
  }

  void Add(std::string_view bytes) { EVP_DigestUpdate(digest_.get(), bytes.data(), bytes.size()); }

  std::string Hex() {
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal_ex(digest_.get(), digest.data(), nullptr);
    return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest_{EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free};
};

template <typename T, typename Sink>
void AddWord(T value, Sink& sink) {
  static_assert(sizeof(T) == 8);
  sink.Add({reinterpret_cast<const char*>(&value), sizeof(value)});
}

template <typename Sink>
void AddString(std::string_view text, Sink& sink) {
  AddWord(uint64_t{text.size()}, sink);
  sink.Add(text);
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
      ByteCounter size{sink.context};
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
      return AddString(many ? r.GetRepeatedStringReference(m, f, i, &scratch)
                            : r.GetStringReference(m, f, &scratch),
                       sink);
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

// As the field of a spec that would hold the words.
template <typename Sink>
void EncodeWords(const Vocabulary& words, Sink& sink) {
  AddWord(int64_t{words.is_text() ? v1::FeatureSpec::kVocabularyFieldNumber
                                  : v1::FeatureSpec::kBinaryVocabularyFieldNumber},
          sink);
  AddWord(uint64_t{words.size()}, sink);
  if constexpr (std::is_same_v<Sink, ByteCounter>) {
    sink.count += words.size() * sizeof(uint64_t) + words.text_bytes();
  } else {
    words.ForEachWord([&](std::string_view word) {
      AddString(word, sink);
      return sink.context.Spend();
    });
  }
}

template <typename Sink>
void Encode(const pb::Message& message, Sink& sink) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);  // In order of number.
  const Vocabulary* words = sink.context.VocabularyOf(message);
  for (const pb::FieldDescriptor* field : fields) {
    if (words != nullptr && field->number() > v1::FeatureSpec::kBinaryVocabularyFieldNumber)
      EncodeWords(*std::exchange(words, nullptr), sink);
    if (field->message_type() == v1::Drift::descriptor()) continue;  // It changes no tensor.
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    AddWord(int64_t{field->number()}, sink);
    AddWord(int64_t{count}, sink);
    for (int i = 0; i < count; ++i) {
      if (!sink.context.Spend()) return;
      EncodeValue(message, field, i, sink);
    }
  }
  if (words != nullptr) EncodeWords(*words, sink);
}

std::string Digest(const pb::Message& message, const Context& context) {
  Hasher hasher(context);
  Encode(message, hasher);
  return hasher.Hex();
}

}  // namespace

std::string ConfigId(const PackedConfig& canonical, Meter& meter) {
  return Digest(canonical.message(), {&canonical, &meter});
}

std::string ConfigId(const pb::Message& canonical) { return Digest(canonical, {}); }

}  // namespace exparse
