#include "tests/support/model_rules.h"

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
  for (const auto* words : {&spec.vocabulary(), &spec.binary_vocabulary()}) {
    for (const std::string& word : *words) values.words.emplace(word, std::ssize(values.words));
  }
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

}  // namespace

std::string FeatureRules::Output(const std::string& element) const {
  const auto bucket = [&](int64_t buckets) {
    return static_cast<int64_t>(util::Fingerprint64(element.data(), element.size()) %
                                static_cast<uint64_t>(buckets));
  };
  const std::map<std::string, int64_t>& words = readings[0].words;
  if (spec->has_hash_buckets()) return BytesOf(bucket(spec->hash_buckets()));
  if (words.empty()) return element;
  if (words.contains(element))
    return BytesOf(words.at(element) + (spec->oov_first() ? spec->oov_buckets() : 0));
  if (spec->oov_buckets() == 0) return BytesOf(int64_t{-1});
  return BytesOf<int64_t>(bucket(spec->oov_buckets()) +
                          (spec->oov_first() ? 0 : std::ssize(words)));
}

std::vector<FeatureRules> RulesOf(const v1::Config& config) {
  std::vector<FeatureRules> all;
  for (const v1::Section section : kSections) {
    std::set<std::string> keys;
    for (const v1::FeatureSpec& spec : SpecsOf(config, section)) {
      FeatureRules& feature = all.emplace_back();
      feature.spec = &spec;
      feature.section = section;
      SetFeatureShape(feature);
      feature.readings.push_back(ValuesReading(feature));
      for (const std::string_view key : StructureKeys(spec))
        feature.readings.push_back({std::string(key)});
      for (Reading& reading : feature.readings) {
        reading.empty_as_missing = spec.empty_as_missing();
        reading.tallied = keys.insert(reading.key).second;
      }
      feature.fill = FillElements(spec, feature.readings[0].dtype);
      feature.levels = (section == v1::SECTION_FEATURES ? 0 : 1) +
                       (feature.readings[0].exact ? 0 : 1) + feature.partition_levels;
    }
  }
  return all;
}

}  // namespace exparse::testing
