// A compiled config.

#ifndef EXPARSE_CORE_PLAN_H_
#define EXPARSE_CORE_PLAN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <string_view>
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/parse_options.h"
#include "core/tensor.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

enum class RecordKind : uint8_t { kExample, kSequenceExample, kExampleList };

// The values of Config.kind, indexed by RecordKind.
inline constexpr std::array<const char*, 3> kRecordKindNames = {"example", "sequence_example",
                                                                "example_list"};
constexpr const char* NameOf(RecordKind kind) {
  return kRecordKindNames[static_cast<size_t>(kind)];
}

inline std::optional<RecordKind> KindNamed(std::string_view name) {
  for (size_t kind = 0; kind < kRecordKindNames.size(); ++kind) {
    if (name == kRecordKindNames[kind]) return static_cast<RecordKind>(kind);
  }
  return std::nullopt;
}

// The word for what a feature of this section is present or missing in.
inline const char* UnitName(v1::Section section) {
  return section == v1::SECTION_ITEM_FEATURES ? "items" : "records";
}

// A key that a plan reads.
struct KeyInfo {
  v1::Section section = v1::SECTION_UNSPECIFIED;
  std::string_view key;
  DType dtype = v1::DATA_TYPE_UNSPECIFIED;  // As the first feature on the key reads its values.
};

// What a plan makes of one of its config's features, or of an input of a cross. Such an input has
// no tensors, and a cross has no keys.
struct FeatureInfo {
  const v1::FeatureSpec* spec = nullptr;  // In canonical form, without its words.
  v1::Section section = v1::SECTION_UNSPECIFIED;
  DType dtype =
      v1::DATA_TYPE_UNSPECIFIED;  // Of its values as they are read, before any become IDs.
  bool required = false;          // A record or an item that lacks it is refused.
  bool has_vocabulary = false;
  // Its tensors in Plan::tensors(). The values come first.
  size_t first_tensor = 0;
  size_t tensor_count = 0;
  // Its keys in Plan::keys(): that of its values, and then those of its indices or partitions.
  std::vector<size_t> keys;
};

class Program;

// Immutable, and so safe to share between threads.
class Plan : public std::enable_shared_from_this<Plan> {
 public:
  // Dimensions in ShapeOf that depend on the batch.
  static constexpr int64_t kBatch = -1;         // The number of records.
  static constexpr int64_t kBatchPlusOne = -2;  // One more than that.
  static constexpr int64_t kVaries = -3;        // Whatever the records hold.

  // Fails with REASON_INVALID_CONFIG, naming the feature and the cause.
  static absl::StatusOr<std::shared_ptr<const Plan>> Compile(const v1::Config& config);

  explicit Plan(std::unique_ptr<const Program> program);
  ~Plan();

  const std::string& id() const;
  // A copy of its config, in canonical form.
  v1::Config config() const;
  RecordKind kind() const;
  // As the config's field of that name.
  bool value_statistics() const;
  // By section, and then by name. The inputs of a cross come just before it.
  absl::Span<const FeatureInfo> features() const;
  // Each once, however many features read it.
  absl::Span<const KeyInfo> keys() const;
  // The tensors of a batch's result.
  absl::Span<const TensorInfo> tensors() const;
  // The tensors of a result with these options, in order.
  std::vector<const TensorInfo*> TensorsFor(const ParseOptions& options) const;
  // The shape of tensors()[tensor], with neither `single` nor `compact_indices`.
  std::vector<int64_t> ShapeOf(size_t tensor) const;
  // The most memory that the plan holds, its config included.
  size_t MemoryBytes() const;
  // The most memory that a result of config() takes.
  size_t ConfigBytes() const;

 private:
  friend class Program;

  std::unique_ptr<const Program> program_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_PLAN_H_
