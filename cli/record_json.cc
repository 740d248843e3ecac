#include "cli/record_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace exparse {
namespace {

template <typename T>
void AppendNumber(T value, std::string& out) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return absl::StrAppend(&out, "\"NaN\"");
    if (std::isinf(value))
      return absl::StrAppend(&out, value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
  }
  std::array<char, 32> digits{};
  const std::string_view text(
      digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  out += text;
  // So that a reader takes it for a float, and -0 keeps its sign.
  if (std::is_floating_point_v<T> && text.find_first_of(".e") == std::string_view::npos)
    out += ".0";
}

void AppendElement(const Tensor& tensor, size_t index, std::string& out) {
  if (tensor.info->dtype == v1::DATA_TYPE_STRING) return AppendBytesJson(tensor.string(index), out);
  if (tensor.info->dtype == v1::DATA_TYPE_BOOL)
    return absl::StrAppend(&out, tensor.content[index] != 0 ? "true" : "false");
  VisitNumeric(tensor.info->dtype, [&]<typename T>(T) {
    AppendNumber<std::conditional_t<std::is_same_v<T, Half>, float, T>>(tensor.values<T>()[index],
                                                                        out);
  });
}

// Appends the elements from `next` on, nested as `shape`.
void AppendBlock(const Tensor& tensor, absl::Span<const int64_t> shape, size_t& next,
                 std::string& out) {
  if (shape.empty()) return AppendElement(tensor, next++, out);
  AppendList(0, shape[0], out, [&](int64_t) { AppendBlock(tensor, shape.subspan(1), next, out); });
}

void AppendDense(const Tensor& tensor, std::string& out) {
  size_t next = 0;
  AppendBlock(tensor, tensor.shape, next, out);
}

// Appends the rows from `first` to `end` of the outermost of `splits`.
void AppendRagged(const Tensor& values, absl::Span<const Tensor> splits, int64_t first, int64_t end,
                  size_t& next, std::string& out) {
  const auto split = [&](int64_t row) -> int64_t {
    const auto at = static_cast<size_t>(row);
    return splits[0].info->dtype == v1::DATA_TYPE_INT32 ? splits[0].values<int32_t>()[at]
                                                        : splits[0].values<int64_t>()[at];
  };
  AppendList(first, end, out, [&](int64_t row) {
    if (splits.empty()) return AppendBlock(values, values.shape.subspan(1), next, out);
    AppendRagged(values, splits.subspan(1), split(row), split(row + 1), next, out);
  });
}

// A list for each step or item of a var_len feature.
void AppendUnits(const Tensor& values, const Tensor& indices, const Tensor& dense_shape,
                 std::string& out) {
  int64_t next = 0;
  AppendList(0, dense_shape.values<int64_t>()[0], out, [&](int64_t unit) {
    const int64_t first = next;
    while (next < values.shape[0] &&
           indices.values<int64_t>()[static_cast<size_t>(2 * next)] == unit)
      ++next;
    AppendList(first, next, out,
               [&](int64_t i) { AppendElement(values, static_cast<size_t>(i), out); });
  });
}

// `tensors` are the feature's own.
void AppendFeature(const v1::FeatureSpec& spec, absl::Span<const Tensor> tensors,
                   std::string& out) {
  if (spec.has_sparse()) {
    const std::array<const char*, 3> members = {
        "{\"values\":", ",\"indices\":", ",\"dense_shape\":"};
    for (size_t i = 0; i < members.size(); ++i) AppendDense(tensors[i], out += members[i]);
    out += '}';
  } else if (spec.has_ragged() && tensors.size() > 1) {
    size_t next = 0;
    AppendRagged(tensors[0], tensors.subspan(1), 0, tensors[1].shape[0] - 1, next, out);
  } else if (spec.has_var_len() && tensors[2].size() > 1) {
    AppendUnits(tensors[0], tensors[1], tensors[2], out);
  } else {
    AppendDense(tensors[0], out);
  }
}

// Appends one section as an object, and moves `tensors` past it.
void AppendSection(const Plan& plan, v1::Section section, absl::Span<const Tensor>& tensors,
                   std::string& out) {
  out += '{';
  for (const FeatureInfo& feature : plan.features()) {
    if (feature.section != section || feature.tensor_count == 0) continue;
    if (out.back() != '{') out += ',';
    AppendBytesJson(feature.spec->name(), out);
    // A single record has fewer than the plan lists.
    const auto* next = std::find_if(tensors.begin() + 1, tensors.end(), [](const Tensor& tensor) {
      return tensor.info->role == v1::ROLE_VALUES || tensor.info->role == v1::ROLE_LIST_SIZES;
    });
    const auto count = static_cast<size_t>(next - tensors.begin());
    AppendFeature(*feature.spec, tensors.first(count), out += ':');
    tensors.remove_prefix(count);
  }
  out += '}';
}

}  // namespace

void AppendBytesJson(std::string_view bytes, std::string& out) {
  if (IsUtf8(bytes)) {
    out += Printable(nlohmann::json(bytes).dump());
  } else {
    absl::StrAppend(&out, R"({"base64":")", absl::Base64Escape({bytes.data(), bytes.size()}),
                    "\"}");
  }
}

void AppendFloatJson(float value, std::string& out) { AppendNumber(value, out); }

void AppendRecordJson(const Plan& plan, absl::Span<const Tensor> tensors, std::string& out) {
  if (plan.kind() == RecordKind::kExample)
    return AppendSection(plan, v1::SECTION_FEATURES, tensors, out);
  AppendSection(plan, v1::SECTION_FEATURES, tensors, out += "{\"context\":");
  if (plan.kind() == RecordKind::kSequenceExample) {
    AppendSection(plan, v1::SECTION_FEATURE_LISTS, tensors, out += ",\"feature_lists\":");
  } else {
    AppendSection(plan, v1::SECTION_ITEM_FEATURES, tensors, out += ",\"items\":");
    AppendDense(tensors[0], out += ",\"size\":");
  }
  out += '}';
}

}  // namespace exparse
