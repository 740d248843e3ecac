// The inside of a Plan: everything that the compiler has decided, so that no parse reads a spec.

#ifndef EXPARSE_CORE_COMPILE_PROGRAM_H_
#define EXPARSE_CORE_COMPILE_PROGRAM_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/compile/compiler.h"
#include "core/decode/cell.h"
#include "core/plan.h"
#include "core/scan/key_table.h"
#include "core/steps/cross.h"
#include "core/steps/length.h"
#include "core/steps/step.h"

namespace exparse {

// What a feature with no elements counts as, for each record, item or step.
inline constexpr size_t kLeastRowBytes = 8;

// A program is immutable.
class Program {
 public:
  enum class Decode : uint8_t { kPlain, kCast, kRaw, kTensor };
  // Each has a writer in core/write.
  enum class Layout : uint8_t { kDense, kSparse, kRagged };

  // One key, as one feature decodes it. A "unit" is a record, an item or a step.
  struct Input {
    size_t feature = 0;
    std::string_view key;  // It views the config.
    ListKind kind = ListKind::kNone;
    Decode decode = Decode::kPlain;
    DType dtype = v1::DATA_TYPE_UNSPECIFIED;
    size_t width = 0;  // The bytes of a decoded element. A string is a StringRef.
    // If `exact` is set, every unit that has the key has `count` elements.
    size_t count = 0;
    bool exact = false;
    bool required = false;  // A missing unit is an error.
    bool empty_as_missing = false;
    bool is_values = false;  // It holds the feature's values, and not indices or a partition.
    bool tallied = false;    // It is the first input on its key, whose values count only once.
    bool shared = false;     // Other inputs read its key too.
    bool scalar = false;     // The scan reads its plain values itself.
    const Step* checker = nullptr;  // A step that refuses some values, and so must see each list.
    struct {
      size_t fixed_length = 0;  // Unless it is 0.
      bool big_endian = false;
      bool is_zlib = false;
      bool gives_sizes = false;  // Its elements are the strings' sizes in bytes, once inflated.
    } raw;

    // True if the kernels can decode it.
    bool is_plain() const { return decode == Decode::kPlain && checker == nullptr; }
  };

  struct Partition {
    v1::Partition::KindCase kind;
    size_t uniform_length;
  };

  // For a ragged feature with a tensor_shape. The feature's last input gives the tensors' shapes or
  // their sizes, if it has either.
  struct TensorShape {
    std::vector<int64_t> dims;
    size_t ragged_dims = 0;  // The rest are the feature's `inner_shape`.
    bool is_list = false;
    bool has_shape_key = false;

    // The feature's last so many partitions stand for these dimensions.
    size_t levels() const { return ragged_dims - (is_list ? 0 : 1); }
    bool has_input() const { return is_list || has_shape_key; }
  };

  // The bounds of the values that are in range.
  struct Range {
    double min = -std::numeric_limits<double>::infinity();
    double max = std::numeric_limits<double>::infinity();
  };

  // A feature's tensors, as positions in tensors(). Those that it lacks are 0.
  struct Outputs {
    size_t values = 0;
    size_t indices = 0;
    size_t dense_shape = 0;
    size_t lengths = 0;
    size_t step_counts = 0;
    std::vector<size_t> row_splits;  // One for each level.
  };

  // Each input of a cross is a feature too, with no outputs. Those come just before their cross,
  // which has no inputs of its own.
  struct Feature {
    v1::Section section = v1::SECTION_UNSPECIFIED;
    Layout layout = Layout::kDense;
    bool in_place = false;       // Its tensor is allocated first, and it is decoded there.
    bool needs_shaping = false;  // Its inputs must be checked together or divided into rows.
    bool needs_sorting = false;
    bool list_required = false;  // A missing feature list is an error.
    // The input of its values comes first, and then one for each of StructureKeys() and any for the
    // sizes of its strings.
    size_t first_input = 0;
    size_t input_count = 0;
    // Elements that repeat to make a default or padding, after the steps. It is never empty.
    std::string fill;
    std::optional<Range> range;
    // The trailing dimensions that all rows share, and their product.
    std::vector<int64_t> inner_shape;
    size_t inner_size = 1;
    Outputs outputs;
    size_t levels = 0;                  // The varying dimensions before `inner_shape`.
    std::vector<Partition> partitions;  // Those that are not part of `inner_shape`.
    std::optional<TensorShape> tensor_shape;
    std::vector<int64_t> index_sizes;  // One for each index key. -1 means any size.
    std::vector<std::unique_ptr<const Step>> steps;
    size_t fill_string_bytes = 0;  // In all the strings of the fill.
    std::optional<Length> length;
    std::optional<Cross> cross;
    size_t owner = 0;  // The feature whose tensors it goes into: itself, or its cross.

    // The columns of its index matrix, with the batch's. Index keys replace the innermost level.
    size_t index_rank() const { return levels + std::max<size_t>(index_sizes.size(), 1); }
    // True if that matrix is just (record, position) for every value.
    bool has_index_pairs() const { return index_sizes.empty() && levels == 1; }
  };

  // The keys that are read from one map of a record. Each has a "slot", which is its number.
  struct Scope {
    KeyTable keys;
    // The inputs in order of slot, and where those of each slot start.
    std::vector<uint32_t> by_slot;
    std::vector<uint32_t> slot_starts;
    std::vector<ScalarPlace> scalars;  // By slot.
    size_t scalar_cells = 0;           // In the whole table of scalars.
    // The slots that need attention even where no record has their keys, in rising order.
    std::vector<uint32_t> always_read;
    size_t max_rows = 1;  // How many records or items to scan before they are decoded.

    // The inputs that read one key.
    absl::Span<const uint32_t> readers(size_t slot) const {
      return {by_slot.data() + slot_starts[slot], slot_starts[slot + 1] - slot_starts[slot]};
    }
  };

  static const Program& Of(const Plan& plan) { return *plan.program_; }
  // The most memory that the program of a canonical config holds, the config included.
  static size_t MemoryBytesFor(const PackedConfig& canonical, Meter& meter);

  // If the job is cancelled meanwhile, the result is unfinished and must be discarded.
  Program(CheckedConfig config, Meter& meter);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const std::string& id() const { return id_; }
  const PackedConfig& config() const { return config_; }
  bool value_statistics() const { return config_.message().value_statistics(); }
  RecordKind kind() const { return kind_; }
  // The program's columns show the records as they are. Any feature may be absent, none is decoded
  // in place, and a Feature with no kind is absent where a tensor would have an empty row.
  bool for_table() const { return for_table_; }
  // As in CheckedConfig. Such a key has a slot with no readers.
  bool IsKnown(v1::Section section, std::string_view key) const {
    return known_keys_.contains(section) && known_keys_.at(section).contains(key);
  }
  size_t memory_bytes() const { return memory_bytes_; }
  absl::Span<const FeatureInfo> feature_infos() const { return feature_infos_; }
  // The outer scope's by slot, and then the inner scope's.
  absl::Span<const KeyInfo> keys() const { return keys_; }

  // The tensors of a batch's result. The step counts come last.
  absl::Span<const TensorInfo> tensors(bool step_counts = false) const {
    return {tensors_.data(), step_counts ? tensors_.size() : usual_tensors_};
  }
  // Where a tensor's shape lies in Result::dims, and the size of that.
  size_t first_dim(size_t tensor) const { return first_dims_[tensor]; }
  size_t dim_count() const { return first_dims_.back(); }
  // For ranking lists, the position of the tensor that counts their items.
  size_t list_sizes() const { return usual_tensors_ - 1; }

  absl::Span<const Feature> features() const { return features_; }
  absl::Span<const Input> inputs() const { return inputs_; }
  // An Example's features, or the context.
  const Scope& outer() const { return outer_; }
  // The feature lists, or the item features.
  const Scope& inner() const { return inner_; }
  // The features that are not decoded in place, and those of them that have outputs.
  absl::Span<const size_t> staged_features() const { return staged_features_; }
  absl::Span<const size_t> written_features() const { return written_features_; }
  // How many records to scan before they are decoded.
  size_t block_rows() const {
    return kind_ == RecordKind::kSequenceExample ? std::min(outer_.max_rows, inner_.max_rows)
                                                 : outer_.max_rows;
  }
  bool has_strings() const { return has_strings_; }

  // The output bytes for each record that are in place, and the least in all.
  size_t in_place_row_bytes() const { return in_place_row_bytes_; }
  size_t min_row_bytes() const { return min_row_bytes_; }
  // The least output bytes for each item of a ranking list.
  size_t min_item_bytes() const { return min_item_bytes_; }

 private:
  Scope AddSection(v1::Section section, Meter& meter);
  // Gives slots to the keys of the inputs from `first_input` on.
  Scope MakeScope(v1::Section section, size_t first_input, Meter& meter);
  // With `is_crossed`, it is an input of a cross.
  void AddFeature(const v1::FeatureSpec& spec, v1::Section section, bool is_crossed, Meter& meter);
  void AddCross(const v1::FeatureSpec& spec, v1::Section section);
  void AddTensors(const v1::FeatureSpec& spec, DType dtype, Feature& feature);
  size_t AddTensor(TensorInfo info, size_t rank);

  PackedConfig config_;
  std::string id_;
  RecordKind kind_;
  bool for_table_;
  decltype(CheckedConfig::known_keys) known_keys_;
  size_t memory_bytes_;
  std::vector<Feature> features_;
  std::vector<FeatureInfo> feature_infos_;
  std::vector<KeyInfo> keys_;
  std::vector<Input> inputs_;
  std::vector<TensorInfo> tensors_;
  std::vector<size_t> first_dims_ = {0};
  size_t usual_tensors_ = 0;
  std::vector<std::string> fill_strings_;  // What the fills' StringRefs view.
  std::vector<size_t> staged_features_;
  std::vector<size_t> written_features_;
  Scope outer_;
  Scope inner_;
  bool has_strings_ = false;
  size_t in_place_row_bytes_ = 0;
  size_t min_row_bytes_ = 0;
  size_t min_item_bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_COMPILE_PROGRAM_H_
