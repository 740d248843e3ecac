// The inside of a Plan: what the parser does for a config.

#ifndef EXPARSE_CORE_PROGRAM_H_
#define EXPARSE_CORE_PROGRAM_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <memory>
#include "absl/types/span.h"
#include "core/allowance.h"
#include "core/compiler.h"
#include "core/decode/cell.h"
#include "core/decode/key_table.h"
#include "core/ids/id_map.h"
#include "core/plan.h"

namespace exparse {

// What a feature with no elements counts as, for each record, item or step.
inline constexpr size_t kLeastRowBytes = 8;

// Immutable.
class Program {
 public:
  enum class Decode : uint8_t { kPlain, kFromInt64, kRaw, kTensor };

  // One key, decoded for one feature. Each record, item or step is a "unit".
  struct Column {
    size_t feature = 0;
    size_t tensor = 0;  // The feature's first.
    size_t slot = 0;
    size_t width = 0;  // Bytes per decoded element. A string is a StringRef.
    // If `exact`, every unit has `count` elements.
    size_t count = 0;
    bool exact = false;
    bool required = false;  // A missing unit is an error.
    // Its place in the result is known before parsing, so it is decoded there.
    bool in_place = false;
    bool empty_as_missing = false;
    bool big_endian = false;
    // Holds the feature's values, as against indices or a partition.
    bool is_values = false;
    // The first column on its key: a shared key's values count once per record.
    bool tallied = false;
    bool shared = false;  // Other columns read its key too.
    bool fill_is_zero = false;
    ListKind kind = ListKind::kNone;
    Decode decode = Decode::kPlain;
    DType dtype = v1::DATA_TYPE_UNSPECIFIED;
    // Decoded elements that repeat to make a default or padding. Never empty.
    std::string fill;
    size_t fill_string_bytes = 0;  // In all the strings of the fill.
    std::string_view key;          // In the config.
    size_t fixed_length = 0;       // For raw strings, unless 0.
    // If set, the strings are staged as any others are, and become IDs as they are written.
    const IdMap* ids = nullptr;
  };

  struct Feature {
    const v1::FeatureSpec* spec = nullptr;
    v1::Section section = v1::SECTION_UNSPECIFIED;
    // Its values column comes first, then one for each of StructureKeys(*spec).
    size_t first_column = 0;
    size_t column_count = 0;
    size_t first_tensor = 0;
    size_t first_dim = 0;  // Of Result::dims.
    bool dense = false;    // Fixed or padded.
    // The trailing dimensions that all rows share, and their product.
    std::vector<int64_t> inner_shape;
    size_t inner_size = 1;
    // The varying dimensions, between the batch and `inner_shape`.
    size_t levels = 0;
    // The ragged partitions that are not part of `inner_shape`.
    size_t partition_levels = 0;
    // Its columns must be checked against each other or divided into rows.
    bool needs_shaping = false;
  };

  // The features that one map of a record can fill.
  struct Scope {
    KeyTable keys;
    size_t first_column = 0;
    size_t end_column = 0;
    // The columns in order of slot, and where those of each slot start.
    std::vector<uint32_t> by_slot;
    std::vector<uint32_t> slot_starts;

    // The columns that read one key.
    absl::Span<const uint32_t> readers(size_t slot) const {
      return {&by_slot[slot_starts[slot]], slot_starts[slot + 1] - slot_starts[slot]};
    }
  };

  // The most memory that the program of a canonical config holds, the config included.
  static size_t MemoryBytesFor(const v1::Config& canonical, Meter& meter);

  // If the job is cancelled meanwhile, the result is unfinished and must be discarded.
  Program(CheckedConfig config, Meter& meter);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const std::string& id() const { return id_; }
  // In canonical form.
  const v1::Config& config() const { return config_; }
  RecordKind kind() const { return kind_; }
  // The tensors of a batch's result.
  absl::Span<const TensorInfo> tensors() const { return tensors_; }
  size_t memory_bytes() const { return memory_bytes_; }
  absl::Span<const FeatureInfo> feature_infos() const { return feature_infos_; }

  absl::Span<const Feature> features() const { return features_; }
  absl::Span<const Column> columns() const { return columns_; }
  // An Example's features, or the context.
  const Scope& outer() const { return outer_; }
  // The feature lists, or the item features.
  const Scope& inner() const { return inner_; }
  // The features that are not decoded in place, and those that need shaping.
  absl::Span<const size_t> staged_features() const { return staged_features_; }
  absl::Span<const size_t> shaped_features() const { return shaped_features_; }
  // The size of Result::dims.
  size_t dim_count() const { return dim_count_; }
  // The output bytes per record that are in place, and the least in all.
  size_t in_place_row_bytes() const { return in_place_row_bytes_; }
  size_t min_row_bytes() const { return min_row_bytes_; }

 private:
  Scope AddScope(v1::Section section, Meter& meter);
  void AddFeature(const v1::FeatureSpec& spec, v1::Section section, Meter& meter);
  Column ValuesColumn(const Feature& feature, Meter& meter);
  void AddTensors(const Feature& feature);

  v1::Config config_;
  std::string id_;
  RecordKind kind_;
  size_t memory_bytes_;
  std::vector<Feature> features_;
  std::vector<FeatureInfo> feature_infos_;
  std::vector<Column> columns_;
  std::vector<TensorInfo> tensors_;
  std::vector<std::string> fill_strings_;  // What the fills' StringRefs view.
  std::vector<std::unique_ptr<const IdMap>> id_maps_;
  std::vector<size_t> staged_features_;
  std::vector<size_t> shaped_features_;
  Scope outer_;
  Scope inner_;
  size_t dim_count_ = 0;
  size_t in_place_row_bytes_ = 0;
  size_t min_row_bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_PROGRAM_H_
