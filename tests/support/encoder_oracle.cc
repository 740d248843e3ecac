#include "tests/support/encoder_oracle.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/encoder.h"
#include "core/error.h"
#include "core/parser.h"
#include "exparse/v1/record.pb.h"

namespace exparse::testing {
namespace {

// One column, its memory, and the features that it stands for.
class RandomColumn {
 public:
  RandomColumn(std::string name, bool is_list, Choices& choices)
      : name_(std::move(name)), is_list_(is_list), c_(choices) {
    dtype_ =
        c_.Pick({v1::DATA_TYPE_INT64, v1::DATA_TYPE_FLOAT32, v1::DATA_TYPE_STRING,
                 v1::DATA_TYPE_INT64, v1::DATA_TYPE_INT8, v1::DATA_TYPE_UINT8, v1::DATA_TYPE_INT16,
                 v1::DATA_TYPE_UINT16, v1::DATA_TYPE_INT32, v1::DATA_TYPE_UINT32,
                 v1::DATA_TYPE_UINT64, v1::DATA_TYPE_FLOAT16, v1::DATA_TYPE_FLOAT64});
    block_ = c_.Pick<size_t>({1, 1, 1, 3, 0});
    has_offsets_ = c_.OneIn(2);
    has_nulls_ = c_.OneIn(2);
    most_bits_ = c_.Pick({64, 7, 8, 28, 29, 56, 57});
  }

  void AddRow(size_t row, v1::SequenceExample& record) {
    if (has_nulls_ && c_.OneIn(3)) return;
    if (!is_list_) return AddUnit(row, (*record.mutable_context()->mutable_feature())[name_]);
    v1::FeatureList& list = (*record.mutable_feature_lists()->mutable_feature_list())[name_];
    list_rows_.push_back(static_cast<int64_t>(row));
    for (size_t steps = Length(); steps > 0; --steps, ++steps_) {
      v1::Feature& step = *list.add_feature();
      if (!has_nulls_ || !c_.OneIn(4)) AddUnit(steps_, step);
    }
    list_ends_.push_back(static_cast<int64_t>(steps_));
  }

  NamedColumn View(size_t rows) {
    for (const std::string& string : strings_)
      Append(StringRef{string.data(), string.size()}, values_);
    Column column{WidthOf(dtype_), values_, block_};
    if (is_list_)
      column.levels.push_back({rows, list_rows_.size(), list_rows_.data(), list_ends_.data()});
    column.levels.push_back({is_list_ ? steps_ : rows, units_.size(),
                             has_nulls_ ? units_.data() : nullptr,
                             has_offsets_ ? ends_.data() : nullptr});
    return {name_, dtype_, column};
  }

  void AddSpec(v1::Config& config) const {
    v1::FeatureSpec& spec = is_list_ ? *config.add_feature_lists() : *config.add_features();
    spec.set_name(name_);
    spec.set_dtype(dtype_ == v1::DATA_TYPE_STRING ? "string"
                   : IsFloating(dtype_)           ? "float32"
                                                  : "int64");
    spec.mutable_ragged();
  }

  bool IsIn(const Result& result) const {
    return result
               .Find(name_, v1::ROLE_VALUES,
                     is_list_ ? v1::SECTION_FEATURE_LISTS : v1::SECTION_FEATURES)
               ->content == parsed_;
  }

 private:
  template <typename T>
  static void Append(T value, std::string& to) {
    to.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  size_t Length() { return c_.OneIn(16) ? c_.Below(80) : c_.Below(4); }

  void AddUnit(size_t unit, v1::Feature& feature) {
    const size_t children = has_offsets_ ? Length() : 1;
    units_.push_back(static_cast<int64_t>(unit));
    ends_.push_back(ends_.back() + static_cast<int64_t>(children));
    if (dtype_ == v1::DATA_TYPE_STRING) {
      v1::BytesList& list = *feature.mutable_bytes_list();
      for (size_t i = 0; i < children * block_; ++i) {
        const size_t size =
            c_.OneIn(12) ? c_.Pick<size_t>({127, 128, 256, 257, 16'384}) : c_.Below(9);
        list.add_value(strings_.emplace_back(size, static_cast<char>(c_.Bits(8))));
        parsed_ += strings_.back();
      }
      return;
    }
    VisitNumeric(dtype_, [&]<typename T>(T) {
      if constexpr (std::is_integral_v<T>) {
        v1::Int64List& list = *feature.mutable_int64_list();
        for (size_t i = 0; i < children * block_; ++i) {
          const auto value =
              static_cast<T>(c_.Bits(c_.OneIn(2) ? c_.Between(0, most_bits_) : most_bits_) >>
                             std::is_same_v<T, uint64_t>);
          Append(value, values_);
          list.add_value(static_cast<int64_t>(value));
          Append(static_cast<int64_t>(value), parsed_);
        }
      } else {
        v1::FloatList& list = *feature.mutable_float_list();
        for (size_t i = 0; i < children * block_; ++i) {
          const auto value =
              static_cast<T>(std::bit_cast<float>(static_cast<uint32_t>(c_.Bits(32))) /
                             (sizeof(T) == 8 ? T{3} : T{1}));
          Append(value, values_);
          list.add_value(static_cast<float>(value));
          Append(static_cast<float>(value), parsed_);
        }
      }
    });
  }

  std::string name_;
  bool is_list_;
  Choices& c_;
  DType dtype_;
  size_t block_;
  bool has_offsets_;
  bool has_nulls_;
  int most_bits_;
  size_t steps_ = 0;
  std::vector<int64_t> list_rows_;
  std::vector<int64_t> list_ends_ = {0};
  std::vector<int64_t> units_;
  std::vector<int64_t> ends_ = {0};
  std::deque<std::string> strings_;
  std::string values_;
  std::string parsed_;  // The content of its tensor of values.
};

// With the keys sorted.
std::string Deterministic(const v1::SequenceExample& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    if (!message.SerializeToCodedStream(&coded)) return {};
  }
  return bytes;
}

}  // namespace

std::optional<std::string> CheckRandomColumns(Choices& choices) {
  ColumnBatch batch{.rows = choices.OneIn(16) ? 40 + choices.Below(200) : choices.Below(6)};
  std::vector<v1::SequenceExample> messages(batch.rows);
  std::deque<RandomColumn> columns;
  v1::Config config;
  config.set_kind("sequence_example");
  bool has_long_key = false;
  for (size_t count = 1 + choices.Below(5); count > 0; --count) {
    const bool is_list = choices.OneIn(3);
    const size_t length =
        choices.OneIn(8) ? choices.Pick<size_t>({45, 46, 126, 127, 300}) : choices.Below(12);
    has_long_key |= length > 100;
    RandomColumn& column = columns.emplace_back(
        absl::StrCat(std::string(length, choices.Pick({'a', 'z'})), count), is_list, choices);
    for (size_t row = 0; row < batch.rows; ++row) column.AddRow(row, messages[row]);
    (is_list ? batch.feature_lists : batch.features).push_back(column.View(batch.rows));
    column.AddSpec(config);
  }

  const absl::StatusOr<EncodedRecords> records = EncodeRecords(batch);
  if (!records.ok()) return records.status().ToString();
  if (records->size() != batch.rows) return "the number of records differs";
  for (size_t row = 0; row < batch.rows; ++row) {
    if ((*records)[row] != Deterministic(messages[row]))
      return absl::StrCat("row ", row, " is not ", messages[row].ShortDebugString());
  }
  Result result;
  const absl::Status status =
      Parser().Parse(*Plan::Compile(config).value(), records->batch(), {}, result);
  if (!status.ok()) return status.ToString();
  if (!has_long_key && result.statistics.general_entries > 0)
    return "the fast path declined an entry";
  if (!std::ranges::all_of(columns,
                           [&](const RandomColumn& column) { return column.IsIn(result); }))
    return "the parsed values differ";
  return std::nullopt;
}

}  // namespace exparse::testing
