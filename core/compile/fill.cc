#include "core/compile/fill.h"

#include <cstdint>
#include <utility>

#include "core/columns/elements.h"
#include "core/config/canonical.h"

namespace exparse {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

const Strings& StringsIn(const v1::Values& values) {
  return values.bytes().empty() ? values.strings() : values.bytes();
}

size_t BytesIn(const Strings& strings) {
  size_t bytes = 0;
  for (const std::string& value : strings) bytes += value.size();
  return bytes;
}

template <typename T>
void AppendElement(T element, std::string& out) {
  out.append(reinterpret_cast<const char*>(&element), sizeof(element));
}

std::string NumberFill(const v1::Values& values, DType dtype) {
  std::string fill;
  VisitNumeric(dtype, [&]<typename T>(T zero) {
    fill.reserve(sizeof(T) * static_cast<size_t>(values.ints_size() + values.floats_size()));
    for (const int64_t value : values.ints()) AppendElement(static_cast<T>(value), fill);
    for (const double value : values.floats()) AppendElement(static_cast<T>(value), fill);
    if (fill.empty()) AppendElement(zero, fill);
  });
  return fill;
}

// The fill views a new element of `owner`, whose slack keeps it on the heap and
// so in place.
std::string StringFill(const Strings& strings, std::vector<std::string>& owner) {
  std::string fill;
  if (strings.empty()) {
    AppendElement(StringRef{kNothing.data(), 0}, fill);
    return fill;
  }
  std::string& text = owner.emplace_back();
  text.reserve(BytesIn(strings) + kSlack);
  fill.reserve(sizeof(StringRef) * static_cast<size_t>(strings.size()));
  for (const std::string& value : strings) text += value;
  text.append(kSlack, '\0');
  const char* next = text.data();
  for (const std::string& value : strings) {
    AppendElement(StringRef{next, value.size()}, fill);
    next += value.size();
  }
  return fill;
}

}  // namespace

void CompileFill(const v1::FeatureSpec& spec, DType dtype, Program::Feature& feature,
                 std::vector<std::string>& owner, Meter& meter) {
  const v1::Values& values = FillOf(spec);
  const bool is_string = dtype == v1::DATA_TYPE_STRING;
  feature.fill = is_string ? StringFill(StringsIn(values), owner) : NumberFill(values, dtype);
  feature.fill_string_bytes = BytesIn(StringsIn(values));
  const size_t count = feature.fill.size() / WidthOf(dtype);
  for (const auto& step : feature.steps) {
    std::string mapped(count * step->width(), '\0');
    FeatureCounts uncounted;
    if (!step->Apply(feature.fill, mapped.data(), uncounted, meter)) return;
    feature.fill = std::move(mapped);
  }
}

FillSize MeasureFill(const v1::FeatureSpec& spec) {
  const v1::Values& fill = FillOf(spec);
  return {static_cast<size_t>(fill.ints_size()) + static_cast<size_t>(fill.floats_size()),
          static_cast<size_t>(StringsIn(fill).size()), BytesIn(StringsIn(fill))};
}

}  // namespace exparse
