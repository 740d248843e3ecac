#include "core/plan.h"

#include <algorithm>
#include <utility>

#include "core/base/allowance.h"
#include "core/compile/compiler.h"
#include "core/compile/program.h"

namespace exparse {

absl::StatusOr<std::shared_ptr<const Plan>> Plan::Compile(const v1::Config& config) {
  Allowance unlimited;
  Meter meter(unlimited);
  absl::StatusOr<CheckedConfig> checked = CheckConfig(config, meter);
  if (!checked.ok()) return checked.status();
  return BuildPlan(*std::move(checked), meter);
}

Plan::Plan(std::unique_ptr<const Program> program) : program_(std::move(program)) {}
Plan::~Plan() = default;

const std::string& Plan::id() const { return program_->id(); }
v1::Config Plan::config() const { return program_->config().Unpack(); }
bool Plan::value_statistics() const { return program_->value_statistics(); }
RecordKind Plan::kind() const { return program_->kind(); }
absl::Span<const FeatureInfo> Plan::features() const { return program_->feature_infos(); }
absl::Span<const KeyInfo> Plan::keys() const { return program_->keys(); }
absl::Span<const TensorInfo> Plan::tensors() const { return program_->tensors(); }
size_t Plan::MemoryBytes() const { return program_->memory_bytes(); }

size_t Plan::ConfigBytes() const {
  const PackedConfig& config = program_->config();
  return MemoryBytes() - config.VocabularyBytes() + config.UnpackedWordBytes();
}

std::vector<const TensorInfo*> Plan::TensorsFor(const ParseOptions& options) const {
  const absl::Span<const TensorInfo> all = program_->tensors(options.gives_step_counts());
  std::vector<const TensorInfo*> infos;
  infos.reserve(all.size());
  for (const TensorInfo& info : all) infos.push_back(&info);
  for (const size_t index : program_->written_features()) {
    const Program::Feature& feature = program_->features()[index];
    if (options.single && feature.layout == Program::Layout::kRagged)
      infos[feature.outputs.row_splits[0]] = nullptr;
  }
  std::erase(infos, nullptr);
  return infos;
}

std::vector<int64_t> Plan::ShapeOf(size_t tensor) const {
  const v1::Role role = tensors()[tensor].role;
  if (role == v1::ROLE_LENGTHS || role == v1::ROLE_LIST_SIZES) return {kBatch};
  const absl::Span<const FeatureInfo> infos = features();
  const auto index =
      std::ranges::upper_bound(infos, tensor, {}, &FeatureInfo::first_tensor) - infos.begin() - 1;
  const Program::Feature& feature = program_->features()[static_cast<size_t>(index)];
  if (role == v1::ROLE_ROW_SPLITS)
    return {tensor == feature.outputs.row_splits[0] ? kBatchPlusOne : kVaries};
  const bool dense = feature.layout == Program::Layout::kDense;
  if (role != v1::ROLE_VALUES) {
    const auto rank = static_cast<int64_t>(feature.index_rank());
    return role == v1::ROLE_INDICES ? std::vector{kVaries, rank} : std::vector{rank};
  }
  std::vector<int64_t> shape(dense ? 1 + feature.levels : 1, kVaries);
  if (dense) shape[0] = kBatch;
  if (feature.length)
    shape[1 + feature.length->level] = static_cast<int64_t>(feature.length->steps);
  shape.insert(shape.end(), feature.inner_shape.begin(), feature.inner_shape.end());
  return shape;
}

}  // namespace exparse
