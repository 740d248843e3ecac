#include "core/config/tfds_features.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/saturating.h"
#include "core/base/text.h"
#include "core/config/document.h"
#include "core/config/invalid.h"
#include "core/dtype.h"
#include "core/error.h"

namespace exparse {
namespace {

using Json = nlohmann::json;
using Dims = std::vector<int64_t>;  // -1 is a size that varies.

constexpr char kModule[] = "tensorflow_datasets.core.features.";

// Null if the text is not JSON, or is nested too deeply to be copied, which recurses.
Json ParseShallow(const std::string& text) {
  bool is_too_deep = false;
  const auto watch = [&](int depth, Json::parse_event_t, Json&) {
    return !(is_too_deep |= depth > Document::kMaxNesting);
  };
  Json json = Json::parse(text, watch, /*allow_exceptions=*/false);
  return is_too_deep || json.is_discarded() ? Json() : json;
}

// A feature's class and its settings. TFDS has written them as {"type", "content"}, with the
// settings as a dict or as a protobuf message, and now writes a whole Feature message.
struct Node {
  std::string python_class;
  Json settings;
  bool is_message = true;

  static Node Of(const Json& json) {
    if (json.contains("type")) {
      const Json& content = json.at("content");
      return {json.at("type"), content.is_string() ? ParseShallow(content) : content,
              !json.value("proto_cls", "").empty()};
    }
    Node node{json.at("pythonClassName"), Json::object()};
    for (const auto& [key, value] : json.items()) {
      if (!value.is_object()) continue;
      node.is_message = key != "jsonFeature";
      node.settings = node.is_message ? value : ParseShallow(value.at("json"));
    }
    return node;
  }

  // Empty for a class that is not one of TFDS's own.
  std::string kind() const {
    return absl::StartsWith(python_class, kModule)
               ? python_class.substr(python_class.rfind('.') + 1)
               : "";
  }
};

// Protobuf's JSON has int64s as strings.
int64_t SizeIn(const Json& json) {
  int64_t size = 0;
  if (json.is_string() && absl::SimpleAtoi(json.get<std::string>(), &size))
    return std::max<int64_t>(size, -1);
  return json.is_null() ? -1 : std::max<int64_t>(json.get<int64_t>(), -1);
}

Dims ShapeIn(const Json& settings) {
  const Json shape = settings.value("shape", Json::array());
  Dims dims;
  for (const Json& size : shape.is_object() ? shape.value("dimensions", Json::array()) : shape)
    dims.push_back(SizeIn(size));
  return dims;
}

// What is stored for each element of the innermost sequence.
struct Leaf {
  std::string dtype;
  Dims shape = {};
  std::string encoding = "none";
  bool is_optional = false;
};

Leaf TensorIn(const Json& settings) {
  const std::string encoding = absl::AsciiStrToLower(settings.value("encoding", ""));
  return {settings.at("dtype"), ShapeIn(settings), encoding.empty() ? "none" : encoding,
          settings.value("optional", false)};
}

std::optional<Leaf> LeafOf(const Node& node) {
  const std::string kind = node.kind();
  const Json& settings = node.settings;
  if (kind == "Tensor" || kind == "Scalar") return TensorIn(settings);
  if (kind == "ClassLabel") return Leaf{"int64"};
  if (kind == "BBoxFeature") return Leaf{"float32", {4}};
  if (kind == "Image" || kind == "LabeledImage") return Leaf{"string"};
  if (kind == "Audio")
    return settings.value("lazyDecode", settings.value("lazy_decode", false)) ? Leaf{"string"}
                                                                              : TensorIn(settings);
  // The file does not say whether a text is optional.
  if (kind == "Text" && !settings.contains("use_encoder"))
    return Leaf{.dtype = "string", .is_optional = true};
  return std::nullopt;
}

// TFDS fills an absent feature with the lowest value of its dtype.
void AddLowest(DType dtype, size_t count, v1::Values& values) {
  constexpr double kLowestHalf = -65504;
  for (size_t i = 0; i < count; ++i) {
    if (dtype == v1::DATA_TYPE_STRING) {
      values.add_strings();
      continue;
    }
    VisitNumeric(dtype, [&]<typename T>(T) {
      if constexpr (std::is_integral_v<T>) {
        values.add_ints(static_cast<int64_t>(std::numeric_limits<T>::min()));
      } else if constexpr (std::is_same_v<T, Half>) {
        values.add_floats(kLowestHalf);
      } else {
        // A float64's is parsed as a float32, which has no room for it.
        values.add_floats(std::is_same_v<T, float> ? std::numeric_limits<float>::lowest()
                                                   : -std::numeric_limits<double>::infinity());
      }
    });
  }
}

absl::Status SetDecode(const Leaf& leaf, DType dtype, v1::FeatureSpec& spec) {
  spec.set_dtype(leaf.dtype);
  if (leaf.encoding == "bytes" || leaf.encoding == "zlib") {
    spec.set_decode(leaf.encoding == "bytes" ? "raw" : "zlib");
  } else if (leaf.encoding != "none") {
    return InvalidConfig("its encoding is ", Quote(leaf.encoding));
  } else if (dtype != v1::DATA_TYPE_STRING && dtype != v1::DATA_TYPE_INT64 &&
             dtype != v1::DATA_TYPE_FLOAT32) {
    spec.set_decode(IsFloating(dtype) ? "float32" : "int64");
  }
  return absl::OkStatus();
}

// `lengths` are those of the sequences around the leaf, from the outermost in.
absl::Status SetLayout(const Leaf& leaf, DType dtype, const Dims& lengths, v1::FeatureSpec& spec,
                       Allowance& allowance) {
  const auto varying = std::ranges::count(leaf.shape, -1);
  const bool is_nested = lengths.size() > 1;
  const auto key_of = [&](const std::string& base) {
    return is_nested ? base + "/ragged_flat_values" : base;
  };
  const std::string base = varying > 1 ? spec.name() + "/value" : spec.name();
  spec.set_key(key_of(base));
  Dims whole = lengths;
  whole.insert(whole.end(), leaf.shape.begin(), leaf.shape.end());
  if (std::ranges::count(whole, -1) == 0) {
    spec.mutable_fixed()->mutable_shape()->Add(whole.begin(), whole.end());
    if (!leaf.is_optional || !lengths.empty()) return absl::OkStatus();
    constexpr size_t kBytesPerDefault = 64;
    size_t count = 1;
    for (const int64_t size : whole) count = SaturatingMultiply(count, static_cast<size_t>(size));
    constexpr size_t kMostDefaults = size_t{1} << 24;
    if (count > kMostDefaults)
      return InvalidConfig("it is optional, and has over ", kMostDefaults, " values");
    if (!allowance.Take(count * kBytesPerDefault)) return WhyStopped(allowance);
    AddLowest(dtype, count, *spec.mutable_fixed()->mutable_default_());
    return absl::OkStatus();
  }

  v1::Ragged& ragged = *spec.mutable_ragged();
  ragged.set_row_splits_dtype("int64");
  for (size_t level = 0; level + 1 < lengths.size(); ++level)
    ragged.add_partitions()->set_row_lengths(absl::StrCat(base, "/ragged_row_lengths_", level));
  const bool is_encoded = leaf.encoding != "none";
  if (varying > 0 && !is_encoded && (is_nested || std::ranges::count(whole, -1) > 1))
    return InvalidConfig(
        "several of its sizes vary and it has no encoding, so TFDS does not store its shape");
  // What is left of the shape once the sequences that have row lengths are taken off.
  const bool is_list = varying > 0 && is_encoded && !lengths.empty();
  Dims rest = is_list ? leaf.shape : whole;
  if (is_nested && !is_list) {
    rest.erase(rest.begin(), rest.begin() + std::ssize(lengths) - 1);
    rest[0] = -1;
  }
  if (!is_list && rest[0] == -1 && std::ranges::count(rest, -1) == 1) {
    if (std::ranges::count(rest, 0) > 0)
      return InvalidConfig("one of its sizes is 0, so TFDS does not store its length");
    for (size_t dim = 1; dim < rest.size(); ++dim)
      ragged.add_partitions()->set_uniform_row_length(rest[dim]);
    return absl::OkStatus();
  }
  ragged.mutable_tensor_shape()->Add(rest.begin(), rest.end());
  ragged.set_tensor_list(is_list);
  if (varying > 1) ragged.set_shape_key(key_of(spec.name() + "/shape"));
  return absl::OkStatus();
}

class TfdsReader {
 public:
  TfdsReader(const FeatureChoice& choice, Allowance& allowance)
      : choice_(choice), allowance_(allowance) {}

  absl::StatusOr<v1::Config> Read(const Json& json) {
    EXPARSE_RETURN_IF_ERROR(Add(json, "", {}, !choice_.include, 0));
    for (const auto& names :
         {choice_.include.value_or(std::vector<std::string>()), choice_.exclude}) {
      for (const std::string& name : names) {
        if (!seen_.contains(name))
          return InvalidConfig("the data set has no feature ", Quote(name));
      }
    }
    return std::move(config_);
  }

 private:
  absl::Status Add(const Json& json, const std::string& name, Dims lengths, bool is_chosen,
                   int depth) {
    if (depth > Document::kMaxNesting) return InvalidConfig("features are nested too deeply");
    const Node node = Node::Of(json);
    const std::string kind = node.kind();
    const Json& settings = node.settings;
    is_chosen = IsChosen(name, is_chosen);
    const auto inside = [&](const std::string& key) {
      return name.empty() ? key : name + "/" + key;
    };
    if (kind == "FeaturesDict") {
      const Json members = node.is_message ? settings.value("features", Json::object()) : settings;
      for (const auto& [key, member] : members.items())
        EXPARSE_RETURN_IF_ERROR(Add(member, inside(key), lengths, is_chosen, depth + 1));
      return absl::OkStatus();
    }
    if (kind == "Sequence" || kind == "Dataset") {
      lengths.push_back(SizeIn(settings.value("length", Json(0))));
      return Add(settings.at("feature"), name, std::move(lengths), is_chosen, depth + 1);
    }
    if (kind == "Translation" || kind == "TranslationVariableLanguages") {
      const bool is_list = kind != "Translation";
      if (is_list) lengths.push_back(-1);
      for (const Json& key :
           is_list ? Json::array({"language", "translation"}) : settings.at("languages")) {
        if (IsChosen(inside(key), is_chosen))
          EXPARSE_RETURN_IF_ERROR(AddLeaf(inside(key), {"string"}, lengths));
      }
      return absl::OkStatus();
    }
    if (!is_chosen) return absl::OkStatus();
    if (kind == "Video") {
      const Dims shape = ShapeIn(settings);
      lengths.push_back(shape.empty() ? -1 : shape[0]);
      return AddLeaf(name, {"string"}, lengths);
    }
    const std::optional<Leaf> leaf = LeafOf(node);
    return leaf ? AddLeaf(name, *leaf, lengths)
                : Refuse(name, "it is a " + Printable(Abridge(node.python_class)));
  }

  // `is_inside` tells whether the feature around it is chosen.
  bool IsChosen(const std::string& name, bool is_inside) {
    seen_.insert(name);
    if (std::ranges::count(choice_.exclude, name) > 0) return false;
    return is_inside || (choice_.include && std::ranges::count(*choice_.include, name) > 0);
  }

  absl::Status AddLeaf(const std::string& name, const Leaf& leaf, const Dims& lengths) {
    const std::optional<DType> dtype = ParseDType(leaf.dtype);
    if (!dtype) return Refuse(name, "its dtype is " + Quote(leaf.dtype));
    v1::FeatureSpec& spec = *config_.add_features();
    spec.set_name(name);
    absl::Status status = SetDecode(leaf, *dtype, spec);
    if (status.ok()) status = SetLayout(leaf, *dtype, lengths, spec, allowance_);
    return absl::IsInvalidArgument(status) ? Refuse(name, std::string(status.message())) : status;
  }

  static absl::Status Refuse(const std::string& name, const std::string& cause) {
    return FeatureError(
        name, absl::StrCat(
                  "exparse cannot read it, since ", cause,
                  ". Leave it out by from_tfds's exclude, or delete it from a copy of this file"));
  }

  const FeatureChoice& choice_;
  Allowance& allowance_;
  std::set<std::string> seen_;
  v1::Config config_;
};

}  // namespace

std::optional<absl::StatusOr<v1::Config>> ConfigFromTfds(const std::string& text,
                                                         const FeatureChoice& choice,
                                                         Allowance& allowance) {
  // A config may be large, so it is not read a second time just to find that it is none of these.
  if (!absl::StrContains(text, "pythonClassName") && !absl::StrContains(text, kModule))
    return std::nullopt;
  const Json json = ParseShallow(text);
  if (!json.contains("pythonClassName") && !json.contains("type")) return std::nullopt;
  try {
    return TfdsReader(choice, allowance).Read(json);
  } catch (const Json::exception& error) {
    return InvalidConfig("this is not a features.json as TFDS writes it: ", error.what());
  }
}

}  // namespace exparse
