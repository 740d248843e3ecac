#include "tests/support/model_rules.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <set>
#include <string_view>

#include "core/config/canonical.h"

// From Google's FarmHash library. A compiler from conda-forge would not find its header.
namespace util {
uint64_t Fingerprint64(const char* bytes, size_t size);
}  // namespace util

namespace exparse::testing {
namespace {

void SetFeatureShape(FeatureRules& feature) {
  const v1::FeatureSpec& spec = *feature.spec;
  for (const int64_t dim : spec.has_fixed() ? spec.fixed().shape() : spec.padded().shape())
    feature.inner_shape.push_back(dim);
  for (size_t level = 1; const v1::Partition& partition : spec.ragged().partitions()) {
    feature.inner_shape.push_back(partition.uniform_row_length());
    if (!partition.has_uniform_row_length()) {
      feature.inner_shape.clear();
      feature.partition_levels = level;
    }
    ++level;
  }
  for (const int64_t dim : feature.inner_shape) feature.inner_size *= static_cast<size_t>(dim);
  feature.dense = spec.has_fixed() || spec.has_padded();
}

Reading ValuesReading(const FeatureRules& feature) {
  const v1::FeatureSpec& spec = *feature.spec;
  Reading values{.key = std::string(ValueKey(spec)), .decode = spec.decode()};
  values.dtype = ParseDType(spec.dtype()).value_or(v1::DATA_TYPE_UNSPECIFIED);
  const bool takes_words =
      feature.is_crossed || spec.has_hash_buckets() || !spec.vocabulary().empty();
  if (takes_words && values.dtype == v1::DATA_TYPE_INT32 && spec.decode() == "int64")
    values.dtype = v1::DATA_TYPE_INT64;
  values.width = SizeOf(values.dtype);
  if (spec.dtype() == "float32" && spec.decode().empty()) values.kind = v1::Feature::kFloatList;
  if (spec.dtype() == "string" || spec.decode() == "raw" || spec.decode() == "tensor")
    values.kind = v1::Feature::kBytesList;
  const bool by_step = spec.has_padded() && feature.section == v1::SECTION_FEATURE_LISTS &&
                       !spec.padded().pad_steps();
  values.exact = spec.has_fixed() || by_step;
  values.count = feature.inner_size;
  values.required =
      by_step ? !spec.empty_as_missing() : spec.has_fixed() && !spec.fixed().has_default_();
  values.big_endian = spec.big_endian();
  values.fixed_length = static_cast<size_t>(spec.fixed_length());
  values.block = feature.inner_shape;
  const auto element_of = [&](const std::string& word) {
    return spec.dtype() == "string" ? word : BytesOf<int64_t>(std::stoll(word));
  };
  for (const auto* words : {&spec.vocabulary(), &spec.binary_vocabulary()}) {
    for (const std::string& word : *words)
      values.words.emplace(element_of(word), std::ssize(values.words));
  }
  if (spec.has_mask()) values.mask = element_of(spec.mask());
  values.refuses_unknown_words = spec.oov_first() && spec.oov_buckets() == 0;
  return values;
}

std::vector<std::string> FillElements(const v1::FeatureSpec& spec, DType dtype) {
  const v1::Values& given = spec.has_fixed() ? spec.fixed().default_() : spec.padded().pad();
  std::vector<std::string> fill(given.strings().begin(), given.strings().end());
  fill.insert(fill.end(), given.bytes().begin(), given.bytes().end());
  if (dtype != v1::DATA_TYPE_STRING) {
    VisitNumeric(dtype, [&]<typename T>(T) {
      for (const int64_t value : given.ints()) fill.push_back(BytesOf(static_cast<T>(value)));
      for (const double value : given.floats()) fill.push_back(BytesOf(static_cast<T>(value)));
    });
  }
  if (fill.empty()) fill.emplace_back(dtype == v1::DATA_TYPE_STRING ? 0 : SizeOf(dtype), '\0');
  return fill;
}

uint64_t OpenSslSipHash(const v1::FeatureSpec& spec, const std::string& text) {
  size_t size = sizeof(uint64_t);
  const std::array parameters = {OSSL_PARAM_construct_size_t(OSSL_MAC_PARAM_SIZE, &size),
                                 OSSL_PARAM_construct_end()};
  uint64_t hash = 0;
  if (EVP_Q_mac(nullptr, "SIPHASH", nullptr, nullptr, parameters.data(), spec.salt().data(),
                2 * sizeof(int64_t), reinterpret_cast<const unsigned char*>(text.data()),
                text.size(), reinterpret_cast<unsigned char*>(&hash), sizeof(hash),
                nullptr) == nullptr)
    std::abort();
  return hash;
}

int64_t HashBucket(const v1::FeatureSpec& spec, const std::string& element, int64_t buckets) {
  const std::string text =
      spec.dtype() == "string" ? element : std::to_string(NumberIn<int64_t>(element.data()));
  const uint64_t hash = spec.salt().empty() ? util::Fingerprint64(text.data(), text.size())
                                            : OpenSslSipHash(spec, text);
  return static_cast<int64_t>(hash % static_cast<uint64_t>(buckets));
}

int64_t BoundariesAtOrBelow(const v1::FeatureSpec& spec, DType dtype, const std::string& element) {
  double value = VisitNumeric(dtype, [&]<typename T>(T) -> double {
    const T number = NumberIn<T>(element.data());
    return dtype == v1::DATA_TYPE_FLOAT64 ? static_cast<double>(number)
                                          : static_cast<float>(number);
  });
  const double least = dtype == v1::DATA_TYPE_FLOAT64 ? DBL_MIN : FLT_MIN;
  if (std::abs(value) < least) value = 0;
  return std::ranges::count_if(spec.boundaries(),
                               [&](double boundary) { return !(value < boundary); });
}

int64_t IdInVocabulary(const v1::FeatureSpec& spec, const Reading& values,
                       const std::string& element) {
  const int64_t masks = values.mask ? 1 : 0;
  const int64_t buckets = spec.oov_buckets();
  if (values.words.contains(element))
    return values.words.at(element) + (spec.oov_first() ? masks + buckets : 0);
  if (buckets == 0) return -1;
  if (!spec.oov_first()) return std::ssize(values.words) + HashBucket(spec, element, buckets);
  if (spec.dtype() == "string") return masks + HashBucket(spec, element, buckets);
  const __int128_t number = NumberIn<int64_t>(element.data());
  return masks + static_cast<int64_t>((number % buckets + buckets) % buckets);
}

FeatureRules& AddRules(const v1::FeatureSpec& spec, v1::Section section, bool is_crossed,
                       std::set<std::string>& keys, std::vector<FeatureRules>& all) {
  FeatureRules& feature = all.emplace_back();
  feature.spec = &spec;
  feature.section = section;
  feature.is_crossed = is_crossed;
  feature.output_name = spec.name();
  SetFeatureShape(feature);
  feature.readings.push_back(ValuesReading(feature));
  for (const std::string_view key : StructureKeys(spec))
    feature.readings.push_back({std::string(key)});
  for (Reading& reading : feature.readings) {
    reading.empty_as_missing = spec.empty_as_missing();
    reading.tallied = !spec.has_cross() && keys.insert(reading.key).second;
  }
  feature.fill = FillElements(spec, feature.readings[0].dtype);
  feature.levels = (section == v1::SECTION_FEATURES ? 0 : 1) + (feature.readings[0].exact ? 0 : 1) +
                   feature.partition_levels;
  return feature;
}

}  // namespace

std::string FeatureRules::Output(const std::string& element) const {
  const Reading& values = readings[0];
  if (spec->has_cross()) return element;
  if (!spec->boundaries().empty())
    return BytesOf(BoundariesAtOrBelow(*spec, values.dtype, element));
  if (element == values.mask || spec->hash_buckets() == 1) return BytesOf(int64_t{0});
  const int64_t masks = values.mask ? 1 : 0;
  if (spec->has_hash_buckets())
    return BytesOf<int64_t>(masks + HashBucket(*spec, element, spec->hash_buckets() - masks));
  return values.words.empty() ? element : BytesOf(IdInVocabulary(*spec, values, element));
}

bool FeatureRules::IsUnknown(const std::string& element) const {
  const Reading& values = readings[0];
  return !values.words.empty() && !values.words.contains(element) && element != values.mask;
}

uint64_t FeatureRules::Crossed(const std::string& element) const {
  if (spec->dtype() == "string" && !spec->has_hash_buckets() && readings[0].words.empty())
    return util::Fingerprint64(element.data(), element.size());
  return NumberIn<uint64_t>(Output(element).data());
}

// No library has this fold. The tests against TensorFlow pin it.
std::string CrossId(const std::vector<uint64_t>& values, int64_t buckets) {
  constexpr uint64_t kMurmur = 0xc6a4a7935bd1e995;
  uint64_t hash = 0xdecafcaffe;
  for (uint64_t value : values) {
    value *= kMurmur;
    value ^= value >> 47;
    hash ^= kMurmur;
    hash ^= value * kMurmur;
    for (int round = 0; round < 2; ++round) {
      hash *= kMurmur;
      hash ^= hash >> 47;
    }
  }
  return BytesOf(hash % static_cast<uint64_t>(buckets));
}

std::vector<FeatureRules> RulesOf(const v1::Config& config) {
  std::vector<FeatureRules> all;
  for (const v1::Section section : kSections) {
    std::set<std::string> keys;
    for (const v1::FeatureSpec& spec : SpecsOf(config, section)) {
      std::vector<uint64_t> fills;
      for (const v1::FeatureSpec& input : spec.cross().inputs()) {
        FeatureRules& crossed = AddRules(input, section, /*is_crossed=*/true, keys, all);
        crossed.output_name = spec.name();
        fills.push_back(crossed.Crossed(crossed.fill[0]));
      }
      FeatureRules& feature = AddRules(spec, section, /*is_crossed=*/false, keys, all);
      if (spec.has_cross()) feature.fill = {CrossId(fills, spec.hash_buckets())};
    }
  }
  return all;
}

}  // namespace exparse::testing
