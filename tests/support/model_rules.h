// What the model makes of a config, from the specs alone.

#ifndef EXPARSE_TESTS_SUPPORT_MODEL_RULES_H_
#define EXPARSE_TESTS_SUPPORT_MODEL_RULES_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "exparse/v1/config.pb.h"
#include "exparse/v1/record.pb.h"

namespace exparse::testing {

// How one feature reads one key.
struct Reading {
  std::string key;
  v1::Feature::KindCase kind = v1::Feature::kInt64List;
  std::string decode = {};
  DType dtype = v1::DATA_TYPE_INT64;
  size_t width = sizeof(int64_t);
  bool exact = false;  // Every list has `count` elements.
  size_t count = 0;
  bool required = false;
  bool empty_as_missing = false;
  bool big_endian = false;
  size_t fixed_length = 0;
  bool tallied = false;  // No earlier feature reads its key.
  std::vector<int64_t> block = {};
  std::map<std::string, int64_t> words = {};  // By element.
  bool refuses_unknown_words = false;
  std::optional<std::string> mask = {};  // As an element.
};

struct FeatureRules {
  const v1::FeatureSpec* spec = nullptr;
  v1::Section section = v1::SECTION_UNSPECIFIED;
  std::vector<Reading> readings;  // That of the values comes first.
  std::vector<std::string> fill;  // Each element is a string or the bytes of a number.
  bool dense = false;
  std::vector<int64_t> inner_shape;
  size_t inner_size = 1;
  size_t partition_levels = 0;
  size_t levels = 0;
  bool is_crossed = false;  // It is an input of the next cross, and has no tensors.
  std::string output_name;  // Its own name, or that of its cross.

  // What the tensor holds for one element that was read: the element itself, or its ID.
  std::string Output(const std::string& element) const;
  bool IsUnknown(const std::string& element) const;
  // The 64 bits with which an element of an input enters a cross.
  uint64_t Crossed(const std::string& element) const;
};

// `config` is canonical, and outlives the rules.
std::vector<FeatureRules> RulesOf(const v1::Config& config);

// One ID of a cross, as bytes.
std::string CrossId(const std::vector<uint64_t>& values, int64_t buckets);

template <typename T>
T NumberIn(const char* bytes) {
  T number;
  std::memcpy(&number, bytes, sizeof(T));
  return number;
}

template <typename T>
std::string BytesOf(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_MODEL_RULES_H_
