#include "analysis/statistics/summary.h"

#include <algorithm>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include "analysis/drift/baseline.h"
#include "core/config/canonical.h"

namespace exparse {

void Summary::Shape::Add(const Observation& observation) {
  ++count;
  with_values += observation.count > 0 ? 1 : 0;
  values += observation.values;
  kinds |= observation.kinds;
  kinds_with_values |= observation.kinds_with_values;
  counts.Add(observation.count);
}

void Summary::Shape::operator+=(const Shape& other) {
  count += other.count;
  with_values += other.with_values;
  values += other.values;
  kinds |= other.kinds;
  kinds_with_values |= other.kinds_with_values;
  counts.Merge(other.counts);
}

DType Summary::Shape::StoredDType() const {
  const auto has = [seen = kinds_with_values != 0 ? kinds_with_values : kinds](ListKind kind) {
    return (seen >> static_cast<int>(kind) & 1) != 0;
  };
  if (has(ListKind::kBytes)) return v1::DATA_TYPE_STRING;
  return has(ListKind::kFloat) ? v1::DATA_TYPE_FLOAT32 : v1::DATA_TYPE_INT64;
}

Summary::Summary(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)),
      key_bytes_(std::clamp(kValueBytes / plan_->keys().size(), kLeastKeyBytes, kFullSummaryBytes)),
      requested_(plan_->keys().size()) {}

std::optional<size_t> Summary::Fill(const RecordBatch& records) {
  Allowance unlimited;
  Meter meter(unlimited);
  RecordWalker walker(plan_.get(), meter);
  std::vector<std::pair<Observation, Shape>> others;  // By ID, after the plan's keys.
  bool readable = true;
  const auto add = [&](const Observation& seen) {
    if (!seen.requested) {
      if (seen.id - requested_.size() == others.size()) others.push_back({seen, {}});
      if (!seen.unreadable && !seen.is_absent())
        others[seen.id - requested_.size()].second.Add(seen);
    } else if (!seen.is_absent()) {
      readable &= !seen.unreadable;
      RequestedKey& key = requested_[seen.id];
      key.shape.Add(seen);
      key.numbers.Add(seen.numbers);
      for (const StringRef& string : seen.strings) key.strings.Add({string.data, string.size});
    }
  };
  for (; records_ < records.size(); ++records_) {
    const std::optional<size_t> items = walker.Walk(records[records_].bytes, plan_->kind(), add);
    if (!items || !readable) return records_;
    items_.Add(*items);
  }
  for (RequestedKey& key : requested_) {
    key.numbers.Seal(key_bytes_);
    key.strings.Seal(key_bytes_);
  }
  for (auto& [first, shape] : others) {
    if (first.is_nameable() && shape.count > 0)
      unrequested_[first.section][first.key] = std::move(shape);
  }
  return std::nullopt;
}

void Summary::Merge(const Summary& other, ThreadPool& pool) {
  records_ += other.records_;
  skipped_ += other.skipped_;
  items_.Merge(other.items_);
  pool.Run(requested_.size(), pool.threads(), [&](size_t i) {
    if (other.requested_[i].shape.count == 0) return;
    requested_[i].shape += other.requested_[i].shape;
    requested_[i].numbers.Merge(other.requested_[i].numbers, key_bytes_);
    requested_[i].strings.Merge(other.requested_[i].strings, key_bytes_);
  });
  for (const auto& [section, keys] : other.unrequested_) {
    unrequested_[section].Merge(keys);
    unrequested_[section].Trim(kMaxUnrequestedKeys);
  }
}

void Summary::Transfer(Archive& archive) {
  archive(records_, skipped_, items_);
  for (RequestedKey& key : requested_) archive(key.shape, key.numbers, key.strings);
  for (const v1::Section section : kSections) archive(unrequested_[section]);
}

void Summary::DescribeKey(v1::Section section, DType dtype, const RequestedKey& key,
                          tfx::v1::FeatureNameStatistics& out) const {
  using Statistics = tfx::v1::FeatureNameStatistics;
  const bool is_string = dtype == v1::DATA_TYPE_STRING;
  out.set_type(is_string ? Statistics::STRING
                         : (IsFloating(dtype) ? Statistics::FLOAT : Statistics::INT));
  is_string ? key.strings.Describe(*out.mutable_string_stats()) : key.numbers.Describe(out);
  tfx::v1::CommonStatistics& common =
      *(is_string ? out.mutable_string_stats()->mutable_common_stats()
                  : out.mutable_num_stats()->mutable_common_stats());
  const Shape& shape = key.shape;
  shape.counts.Describe(section == v1::SECTION_ITEM_FEATURES ? items_.total() : records_, common);
  tfx::v1::CustomStatistic& exact = *out.add_custom_stats();
  exact.set_name(baseline_names::kWithValues);
  exact.set_num(static_cast<double>(shape.with_values));
  if (section != v1::SECTION_FEATURE_LISTS) return;
  // As in TFDV before 1.15, the common counts of a feature list are of its steps.
  auto& steps = *common.add_presence_and_valency_stats();
  steps.set_num_non_missing(common.num_non_missing());
  steps.set_num_missing(common.num_missing());
  steps.set_min_num_values(common.min_num_values());
  steps.set_max_num_values(common.max_num_values());
  steps.set_tot_num_values(shape.counts.total());
  auto& values = *common.add_presence_and_valency_stats();
  values.set_num_non_missing(shape.counts.total());
  values.set_tot_num_values(shape.values);
}

void Summary::DescribeStruct(v1::Section section, tfx::v1::FeatureNameStatistics& out) const {
  out.mutable_path()->add_step(baseline_names::kStructs[section]);
  out.set_type(tfx::v1::FeatureNameStatistics::STRUCT);
  tfx::v1::CommonStatistics& common = *out.mutable_struct_stats()->mutable_common_stats();
  items_.Describe(records_, common);
  if (section == v1::SECTION_ITEM_FEATURES) return;
  // Each record has one struct of feature lists.
  common.clear_num_values_histogram();
  common.set_min_num_values(1);
  common.set_max_num_values(1);
  common.set_avg_num_values(1);
  common.set_tot_num_values(records_);
}

tfx::v1::DatasetFeatureStatisticsList Summary::Describe() const {
  std::map<std::pair<v1::Section, std::string_view>, std::pair<DType, const RequestedKey*>> keys;
  for (size_t i = 0; const KeyInfo& key : plan_->keys())
    keys[{key.section, key.key}] = {key.dtype, &requested_[i++]};
  std::deque<RequestedKey> others;
  for (const auto& [section, shapes] : unrequested_) {
    for (const auto& [key, shape] : shapes)
      keys[{section, key}] = {shape.StoredDType(),
                              &others.emplace_back(RequestedKey{shape, {}, {}})};
  }

  tfx::v1::DatasetFeatureStatisticsList list;
  tfx::v1::DatasetFeatureStatistics& dataset = *list.add_datasets();
  dataset.set_num_examples(records_);
  v1::Section last = v1::SECTION_FEATURES;
  for (const auto& [place, summary] : keys) {
    const auto [section, key] = place;
    if (std::exchange(last, section) != section) DescribeStruct(section, *dataset.add_features());
    tfx::v1::FeatureNameStatistics& out = *dataset.add_features();
    if (section != v1::SECTION_FEATURES)
      out.mutable_path()->add_step(baseline_names::kStructs[section]);
    out.mutable_path()->add_step(std::string(key));
    DescribeKey(section, summary.first, *summary.second, out);
  }
  return list;
}

}  // namespace exparse
