#include "tests/support/random_case.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/config/canonical.h"
#include "core/dtype.h"
#include "exparse/v1/record.pb.h"
#include "tests/support/random_encoding.h"
#include "tests/support/random_ids.h"

namespace exparse::testing {
namespace {

using Numbers = std::vector<int64_t>;
using Unit = std::map<std::string, v1::Feature>;  // One record's, step's or item's lists.

class Generator {
 public:
  explicit Generator(Choices& choices) : c_(choices) {}

  Case Make() {
    Case made;
    const auto kind = static_cast<RecordKind>(c_.Below(3));
    made.config.set_kind(NameOf(kind));
    made.config.set_value_statistics(c_.OneIn(4));
    AddSpecs(v1::SECTION_FEATURES, made.config);
    if (kind != RecordKind::kExample) {
      AddSpecs(
          kind == RecordKind::kExampleList ? v1::SECTION_ITEM_FEATURES : v1::SECTION_FEATURE_LISTS,
          made.config);
    }
    made.options.single = c_.OneIn(8);
    made.options.skip_bad_records = c_.OneIn(2);
    made.options.compact_indices = c_.OneIn(2);
    made.options.smallest_indices = made.options.compact_indices && made.options.skip_bad_records;
    made.options.max_output_bytes = size_t{1} << 20;

    sloppiness_ = c_.Pick<size_t>({0, 0, 200, 20});
    int_bits_ = c_.Pick({7, 14, 28, 56, 64, 0});
    const auto oddness = c_.Pick<size_t>({0, 0, 30, 4});
    made.keys_are_distinct = oddness == 0 && sloppiness_ == 0;
    for (int i = made.options.single ? 1 : c_.Pick({1, 0, 2, 5, 9, 20, 140}); i > 0; --i) {
      std::string& record = made.records.emplace_back(Record(kind, made.config, oddness));
      if (c_.OneIn(16)) record += Record(kind, made.config, oddness);
      if (Slip() && !record.empty()) Damage(record);
    }
    return made;
  }

 private:
  bool Slip() { return sloppiness_ > 0 && c_.OneIn(sloppiness_); }

  // Keys of every length that the key table treats differently, and alike but for a byte.
  std::string NewKey() {
    const std::string id = absl::StrCat(next_key_++);
    const auto length = c_.Pick<size_t>({0, 3, 7, 8, 15, 31, 40, 126, 200});
    if (next_key_ == 1 && length == 3) return "";
    return std::string(length, 'k').insert(c_.Pick({length, length / 2, size_t{0}}), id);
  }

  void SetValues(const v1::FeatureSpec& spec, int64_t count, v1::Values& values) {
    for (; count > 0; --count) {
      if (spec.dtype() == "string") {
        values.add_bytes(Text());
      } else if (spec.dtype() == "float32") {
        values.add_floats(c_.Pick({1.5, -0.0, std::numeric_limits<double>::quiet_NaN()}));
      } else {
        values.add_ints(c_.Between(0, 100));
      }
    }
  }

  int64_t SetShape(int least, google::protobuf::RepeatedField<int64_t>& shape) {
    for (int rank = c_.Pick({0, 0, 1, 2}); rank > 0; --rank)
      shape.Add(c_.OneIn(12) ? 9 : c_.Between(1, 3) * (c_.OneIn(16) ? least : 1));
    return Product(shape);
  }

  static int64_t Product(const google::protobuf::RepeatedField<int64_t>& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }

  void SetPartitions(v1::Ragged& ragged) {
    ragged.set_row_splits_dtype(c_.Pick({"int32", "int64"}));
    for (int levels = c_.Pick({0, 1, 1, 2, 3}); levels > 0; --levels) {
      v1::Partition& partition = *ragged.add_partitions();
      const auto* field = v1::Partition::descriptor()->field(c_.Between(0, 5));
      if (field->number() == v1::Partition::kUniformRowLength) {
        partition.set_uniform_row_length(c_.Between(1, 3));
      } else {
        v1::Partition::GetReflection()->SetString(&partition, field, NewKey());
      }
    }
  }

  void SetLayout(v1::Section section, v1::FeatureSpec& spec) {
    const bool is_list = section == v1::SECTION_FEATURE_LISTS;
    const size_t layout = is_list ? c_.Pick<size_t>({2, 3, 4}) : c_.Below(6);
    if (layout <= 1) {
      const int64_t count = SetShape(0, *spec.mutable_fixed()->mutable_shape());
      if (c_.OneIn(2)) SetValues(spec, count, *spec.mutable_fixed()->mutable_default_());
    } else if (layout == 2) {
      SetShape(1, *spec.mutable_padded()->mutable_shape());
      spec.mutable_padded()->set_allow_missing(!is_list || c_.OneIn(2));
      spec.mutable_padded()->set_pad_steps(is_list && c_.OneIn(3));
      if (c_.OneIn(2)) SetValues(spec, 1, *spec.mutable_padded()->mutable_pad());
    } else if (layout == 3) {
      spec.mutable_var_len();
    } else if (layout == 4) {
      SetPartitions(*spec.mutable_ragged());
    } else {
      spec.mutable_sparse()->set_already_sorted(c_.OneIn(3));
      for (int rank = c_.Between(1, 3); rank > 0; --rank) {
        spec.mutable_sparse()->add_index_keys(NewKey());
        spec.mutable_sparse()->add_size(c_.Pick({4, 50, -1}));
      }
    }
  }

  void SetDecode(v1::FeatureSpec& spec) {
    spec.set_decode(c_.Pick({"int64", "raw", "tensor"}));
    spec.set_dtype(spec.decode() == "int64" ? c_.Pick({"float32", "int32"})
                                            : c_.Pick({"uint8", "int16", "int32", "float16",
                                                       "float32", "float64", "uint64"}));
    if (spec.decode() == "tensor" && c_.OneIn(4)) spec.set_dtype("string");
    if (spec.decode() != "raw") return;
    spec.set_big_endian(c_.OneIn(2));
    if (c_.OneIn(3)) spec.set_fixed_length(static_cast<int64_t>(WidthOf(spec)));
  }

  void SetLength(v1::FeatureSpec& spec) {
    spec.set_length(c_.Pick({1, 2, 3, 20}));
    spec.set_keep(c_.Pick({"", "first", "last"}));
  }

  // Returns true if it has one value in each unit.
  bool SetCrossInput(v1::Section section, v1::FeatureSpec& input) {
    const bool is_list = section == v1::SECTION_FEATURE_LISTS;
    input.set_key(NewKey());
    input.set_dtype(c_.Pick({"int64", "float32", "string"}));
    const size_t layout = c_.Below(7);
    const int64_t count = layout == 3 ? 2 : 1;
    if (layout <= 3) {
      auto& shape = *(is_list ? input.mutable_padded()->mutable_shape()
                              : input.mutable_fixed()->mutable_shape());
      if (layout >= 2) shape.Add(count);
      if (is_list) input.mutable_padded()->set_allow_missing(c_.OneIn(2));
      if (!is_list && c_.OneIn(2))
        SetValues(input, count, *input.mutable_fixed()->mutable_default_());
    } else if (layout == 4 && !is_list) {
      input.mutable_padded()->set_allow_missing(true);
      SetLength(input);
    } else if (layout == 5) {
      input.mutable_ragged()->set_row_splits_dtype(c_.Pick({"int32", "int64"}));
    } else {
      input.mutable_var_len();
    }
    SetRandomIds(c_, input);
    if (input.dtype() == "float32") input.add_boundaries(std::numeric_limits<double>::infinity());
    return layout <= 2;
  }

  void SetCross(v1::Section section, v1::FeatureSpec& spec) {
    spec.set_hash_buckets(c_.Pick<int64_t>({1, 1000, INT64_MAX}));
    bool is_scalar = true;
    for (int count = c_.Pick({2, 2, 3}); count > 0; --count)
      is_scalar &= SetCrossInput(section, *spec.mutable_cross()->add_inputs());
    if (c_.OneIn(4)) {
      spec.mutable_var_len();
    } else if (is_scalar && section != v1::SECTION_FEATURES && c_.OneIn(2)) {
      SetLength(spec);
    }
  }

  static size_t WidthOf(const v1::FeatureSpec& spec) {
    return SizeOf(ParseDType(spec.dtype()).value_or(v1::DATA_TYPE_UINT8));
  }

  // As tf.io.serialize_tensor would write `count` elements for the spec.
  std::string Tensor(const v1::FeatureSpec& spec, int64_t count, bool is_step) {
    google::protobuf::RepeatedField<int64_t> shape =
        spec.has_fixed() ? spec.fixed().shape() : spec.padded().shape();
    const auto& partitions = spec.ragged().partitions();
    int first = partitions.size();
    while (first > 0 && partitions[first - 1].has_uniform_row_length()) --first;
    for (; first < partitions.size(); ++first) shape.Add(partitions[first].uniform_row_length());
    v1::Tensor tensor;
    tensor.set_dtype(Slip() ? v1::DATA_TYPE_INT8
                            : ParseDType(spec.dtype()).value_or(v1::DATA_TYPE_INT8));
    if (!(spec.has_fixed() || is_step) || Slip())
      tensor.mutable_tensor_shape()->add_dim()->set_size(count /
                                                         std::max<int64_t>(Product(shape), 1));
    for (const int64_t dim : shape) tensor.mutable_tensor_shape()->add_dim()->set_size(dim);
    const bool is_typed = spec.dtype() == "int16" && c_.OneIn(2);
    for (; count > 0; --count) {
      if (is_typed) {
        tensor.add_int_val(c_.Between(-3, 3));
      } else if (spec.dtype() == "string") {
        tensor.add_string_val(Text());
      } else {
        tensor.mutable_tensor_content()->append(WidthOf(spec), static_cast<char>(count));
      }
    }
    return tensor.SerializeAsString();
  }

  void AddSpecs(v1::Section section, v1::Config& config) {
    FeatureSpecs& specs = SpecsOf(config, section);
    for (int count = c_.Between(1, 4); count > 0; --count) {
      v1::FeatureSpec& spec = *specs.Add();
      if (specs.size() > 1 && !specs[0].has_cross() &&
          c_.OneIn(8)) {  // A second view of the first feature's key.
        spec = specs[0];
        spec.set_key(KeyOf(specs[0]));
        spec.set_name(NewKey());
        spec.mutable_var_len();
        spec.clear_length();
        spec.clear_keep();
        SetRandomIds(c_, spec);
        continue;
      }
      spec.set_name(NewKey());
      if (c_.OneIn(8)) {
        SetCross(section, spec);
        continue;
      }
      if (c_.OneIn(6)) spec.set_key(NewKey());
      spec.set_dtype(c_.Pick({"int64", "float32", "string"}));
      if (c_.OneIn(4)) SetDecode(spec);
      spec.set_empty_as_missing(c_.OneIn(6));
      if (config.value_statistics() && spec.dtype() != "string") spec.mutable_range()->set_max(50);
      SetLayout(section, spec);
      SetRandomIds(c_, spec);
      const bool takes_length =
          spec.has_padded() || (spec.has_fixed() && section == v1::SECTION_ITEM_FEATURES);
      if (takes_length && c_.OneIn(3)) SetLength(spec);
    }
  }

  static const std::string& KeyOf(const v1::FeatureSpec& spec) {
    return spec.has_key() ? spec.key() : spec.name();
  }

  std::string Text() {
    return std::string(c_.Pick<size_t>({1, 0, 5, 15, 16, 17, 32, 33, 124, 126, 300}),
                       static_cast<char>(c_.Bits(8)));
  }

  v1::Feature List(const v1::FeatureSpec& spec, int64_t count, bool is_step) {
    if (Slip()) count += c_.Between(-1, 1);
    std::string stored = spec.decode().empty() ? spec.dtype() : spec.decode();
    if (spec.dtype() == "float32" && stored == "int64" && c_.OneIn(2)) stored = "float32";
    if (Slip()) stored = c_.Pick({"int64", "float32", "string", ""});
    v1::Feature list;
    if (stored == "int64") list.mutable_int64_list();
    if (stored == "float32") list.mutable_float_list();
    if (stored == "tensor") list.mutable_bytes_list()->add_value(Tensor(spec, count, is_step));
    if (stored == "raw" && spec.has_fixed_length()) stored = "string";
    if (stored == "string") list.mutable_bytes_list();
    if (stored == "raw") {
      const size_t width = WidthOf(spec);
      list.mutable_bytes_list()->add_value(
          std::string(static_cast<size_t>(std::max<int64_t>(count, 0)) * width + (Slip() ? 1 : 0),
                      static_cast<char>(c_.Bits(8))));
    }
    for (; count > 0; --count) {
      const int bits =
          spec.dtype() == "int32" && !Slip() ? 31 : (int_bits_ > 0 ? int_bits_ : c_.Between(1, 64));
      if (stored == "int64")
        list.mutable_int64_list()->add_value(static_cast<int64_t>(c_.Bits(bits)));
      if (stored == "float32") {
        const auto exponent = c_.OneIn(32) ? 0x7F800000U : 0;
        list.mutable_float_list()->add_value(
            std::bit_cast<float>(static_cast<uint32_t>(c_.Bits(c_.Pick({32, 0}))) | exponent));
      }
      if (stored == "string") list.mutable_bytes_list()->add_value(Text());
    }
    MixInKnownValues(c_, spec, Slip(), list);
    return list;
  }

  v1::Feature NumberList(Numbers numbers) {
    if (Slip()) numbers.push_back(c_.Between(0, 3));
    if (Slip() && !numbers.empty())
      numbers[c_.Below(std::min<size_t>(numbers.size(), 256))] =
          c_.Pick<int64_t>({-1, 1, 7, INT64_MAX, INT64_MIN});
    v1::Feature list;
    list.mutable_int64_list()->mutable_value()->Add(numbers.begin(), numbers.end());
    return list;
  }

  // Adds the numbers of a partition with `rows` rows, and returns how much it divides.
  int64_t AddPartition(const v1::Partition& partition, const std::string& key, int64_t rows,
                       Unit& unit) {
    Numbers numbers;
    int64_t total = 0;
    if (partition.has_row_splits()) numbers.push_back(0);
    for (int64_t row = 0; row < rows; ++row) {
      const int length = c_.Between(partition.has_value_rowids() && row + 1 == rows ? 1 : 0, 2);
      if (partition.has_row_starts()) numbers.push_back(total);
      total += length;
      if (partition.has_row_lengths()) numbers.push_back(length);
      if (partition.has_row_splits() || partition.has_row_limits()) numbers.push_back(total);
      if (partition.has_value_rowids())
        numbers.insert(numbers.end(), static_cast<size_t>(length), row);
    }
    unit[key] = NumberList(numbers);
    return total;
  }

  void AddUnit(const v1::FeatureSpec& spec, bool is_step, Unit& unit) {
    if (unit.contains(KeyOf(spec))) return;
    is_step = is_step && spec.has_padded() && !spec.padded().pad_steps();  // Of just one block.
    const std::vector<std::string_view> views = StructureKeys(spec);
    const std::vector<std::string> keys(views.begin(), views.end());
    int64_t count = keys.empty() && c_.OneIn(20) ? c_.Pick({14, 70, 1100}) : c_.Between(0, 4);
    if (spec.has_fixed()) count = Product(spec.fixed().shape());
    if (spec.has_padded())
      count = Product(spec.padded().shape()) * (is_step ? 1 : std::min<int64_t>(count, 14));
    auto key = keys.begin();
    for (const v1::Partition& partition : spec.ragged().partitions()) {
      count = partition.has_uniform_row_length() ? count * partition.uniform_row_length()
                                                 : AddPartition(partition, *key++, count, unit);
    }
    for (const std::string& index_key : spec.sparse().index_keys()) {
      Numbers indices(static_cast<size_t>(count));
      for (int64_t& index : indices) index = c_.Between(0, 3);
      unit[index_key] = NumberList(indices);
    }
    unit[KeyOf(spec)] = List(spec, count, is_step);
  }

  bool LeaveOut(const v1::FeatureSpec& spec) {
    const bool required = spec.has_padded() ? !spec.padded().allow_missing()
                                            : spec.has_fixed() && !spec.fixed().has_default_();
    return required ? Slip() : c_.OneIn(5);
  }

  // The specs that read keys.
  static std::vector<std::reference_wrapper<const v1::FeatureSpec>> Readers(
      const FeatureSpecs& specs) {
    std::vector<std::reference_wrapper<const v1::FeatureSpec>> readers;
    for (const v1::FeatureSpec& spec : specs) {
      readers.insert(readers.end(), spec.cross().inputs().begin(), spec.cross().inputs().end());
      if (!spec.has_cross()) readers.emplace_back(spec);
    }
    return readers;
  }

  void Fill(const FeatureSpecs& specs, v1::Features& features) {
    Unit unit;
    for (const v1::FeatureSpec& spec : Readers(specs)) {
      if (!LeaveOut(spec)) {
        AddUnit(spec, false, unit);
      } else if (c_.OneIn(2)) {
        unit.emplace(KeyOf(spec), spec.empty_as_missing() ? NumberList({}) : v1::Feature());
      }
      // An unrequested key that is nearly a requested one.
      if (std::string near = KeyOf(spec); c_.OneIn(4) && !near.empty()) {
        near[c_.Below(near.size())] = '~';
        unit[near] = NumberList({1});
      }
    }
    features.mutable_feature()->insert(unit.begin(), unit.end());
  }

  void FillLists(const FeatureSpecs& specs, v1::FeatureLists& lists) {
    for (const v1::FeatureSpec& spec : Readers(specs)) {
      if (LeaveOut(spec) || lists.feature_list().count(KeyOf(spec)) > 0) continue;
      (*lists.mutable_feature_list())[KeyOf(spec)];
      for (int steps = c_.OneIn(60) ? 130 : c_.Between(spec.empty_as_missing() ? 1 : 0, 5);
           steps > 0; --steps) {
        Unit unit;
        AddUnit(spec, true, unit);
        for (const auto& [key, list] : unit) {
          if (!Slip()) *(*lists.mutable_feature_list())[key].add_feature() = list;
        }
      }
    }
  }

  std::string Record(RecordKind kind, const v1::Config& config, size_t oddness) {
    if (kind == RecordKind::kExampleList) {
      v1::ExampleListWithContext list;
      Fill(config.features(), *list.mutable_context()->mutable_features());
      for (int items = c_.OneIn(100) ? 130 : c_.Between(0, 5); items > 0; --items) {
        Fill(config.item_features(), *list.add_examples()->mutable_features());
      }
      return Encode(list, oddness, c_);
    }
    v1::SequenceExample sequence;
    Fill(config.features(), *sequence.mutable_context());
    if (kind == RecordKind::kSequenceExample)
      FillLists(config.feature_lists(), *sequence.mutable_feature_lists());
    return Encode(sequence, oddness, c_);
  }

  void Damage(std::string& record) {
    const size_t at = c_.Bits(16) % record.size();
    if (c_.OneIn(4)) {
      record.resize(at);
    } else {
      record[at] = static_cast<char>(record[at] ^ 1 << c_.Below(8));
    }
  }

  Choices& c_;
  int next_key_ = 0;
  size_t sloppiness_ = 0;  // About one choice in this many breaks a rule; none if 0.
  int int_bits_ = 0;       // 0 for a mix.
};

}  // namespace

Case RandomCase(Choices& choices) { return Generator(choices).Make(); }

}  // namespace exparse::testing
