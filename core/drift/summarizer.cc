#include "core/drift/summarizer.h"

#include <utility>

#include "core/drift/baseline.h"
#include "core/drift/value_summaries.h"

namespace exparse {

class Summarizer::KeySummary {
 public:
  // `column` is null for an unrequested key.
  explicit KeySummary(const Program::Column* column = nullptr) : column_(column) {}

  void Add(const Sighting& sighting) {
    counts_.Add(static_cast<double>(sighting.count));
    with_values_ += sighting.count > 0 ? 1 : 0;
    total_ += sighting.count;
    values_ += sighting.values;
    if (sighting.values > 0 || kind_ == ListKind::kNone) kind_ = sighting.kind;
    for (const double number : sighting.numbers) numbers_.Add(number);
    for (const StringRef& string : sighting.strings) strings_.Add({string.data, string.size});
  }

  uint64_t total() const { return total_; }

  void DescribeCounts(uint64_t units, tfx::v1::CommonStatistics& out) const {
    out.set_num_non_missing(counts_.count());
    out.set_num_missing(units - counts_.count());
    if (counts_.count() == 0) return;
    out.set_min_num_values(static_cast<uint64_t>(counts_.min()));
    out.set_max_num_values(static_cast<uint64_t>(counts_.max()));
    out.set_avg_num_values(
        static_cast<float>(static_cast<double>(total_) / static_cast<double>(counts_.count())));
    out.set_tot_num_values(total_);
    counts_.DescribeQuantiles(NumberSummary::kUsualBuckets, *out.mutable_num_values_histogram());
  }

  void Describe(v1::Section section, uint64_t units, tfx::v1::FeatureNameStatistics& out) const {
    const bool is_string =
        column_ != nullptr ? column_->dtype == v1::DATA_TYPE_STRING : kind_ == ListKind::kBytes;
    const bool is_float =
        column_ != nullptr ? IsFloating(column_->dtype) : kind_ == ListKind::kFloat;
    out.set_type(is_string ? tfx::v1::FeatureNameStatistics::STRING
                           : (is_float ? tfx::v1::FeatureNameStatistics::FLOAT
                                       : tfx::v1::FeatureNameStatistics::INT));
    is_string ? strings_.Describe(*out.mutable_string_stats()) : numbers_.Describe(out);
    tfx::v1::CommonStatistics& common =
        *(is_string ? out.mutable_string_stats()->mutable_common_stats()
                    : out.mutable_num_stats()->mutable_common_stats());
    DescribeCounts(units, common);
    tfx::v1::CustomStatistic& exact = *out.add_custom_stats();
    exact.set_name(baseline_names::kWithValues);
    exact.set_num(static_cast<double>(with_values_));
    if (section != v1::SECTION_FEATURE_LISTS) return;
    // As in TFDV, the common counts of a feature list are of its steps.
    auto& steps = *common.add_presence_and_valency_stats();
    steps.set_num_non_missing(common.num_non_missing());
    steps.set_num_missing(common.num_missing());
    steps.set_min_num_values(common.min_num_values());
    steps.set_max_num_values(common.max_num_values());
    steps.set_tot_num_values(total_);
    auto& values = *common.add_presence_and_valency_stats();
    values.set_num_non_missing(total_);
    values.set_tot_num_values(values_);
  }

 private:
  const Program::Column* column_;
  ListKind kind_ = ListKind::kNone;
  NumberSummary counts_;
  uint64_t with_values_ = 0;
  uint64_t total_ = 0;  // Of the counts.
  uint64_t values_ = 0;
  NumberSummary numbers_;
  StringSummary strings_;
};

Summarizer::Summarizer(const Plan& plan)
    : plan_(plan), walker_(plan, meter_), items_(std::make_unique<KeySummary>()) {
  for (const Program::Column& column : plan.program().columns())
    requested_.push_back(column.tallied ? std::make_unique<KeySummary>(&column) : nullptr);
}

Summarizer::~Summarizer() = default;

bool Summarizer::Add(std::string_view record) {
  constexpr size_t kMaxUnrequestedKeys = 20'000;
  bool readable = true;
  const std::optional<size_t> items = walker_.Walk(record, [&](const Sighting& sighting) {
    if (sighting.column != nullptr) {
      readable &= !sighting.unreadable;
      return requested_[static_cast<size_t>(sighting.column - plan_.program().columns().data())]
          ->Add(sighting);
    }
    if (sighting.unreadable) return;
    Unrequested& key =
        unrequested_.try_emplace(sighting.section, kMaxUnrequestedKeys).first->second[sighting.key];
    if (key.count++ == 0) key.summary = std::make_shared<KeySummary>();
    key.summary->Add(sighting);
  });
  ++records_;
  items_->Add({.section = v1::SECTION_ITEM_FEATURES, .key = "", .count = items.value_or(0)});
  return items && readable;
}

tfx::v1::DatasetFeatureStatisticsList Summarizer::Finish() const {
  std::map<std::pair<v1::Section, std::string_view>, const KeySummary*> keys;
  const Program& program = plan_.program();
  for (size_t i = 0; i < requested_.size(); ++i) {
    const Program::Column& column = program.columns()[i];
    if (column.tallied)
      keys[{program.features()[column.feature].section, column.key}] = requested_[i].get();
  }
  for (const auto& [section, counts] : unrequested_) {
    for (const auto* entry : counts.Ranked())
      keys[{section, entry->first}] = entry->second.summary.get();
  }

  tfx::v1::DatasetFeatureStatisticsList list;
  tfx::v1::DatasetFeatureStatistics& dataset = *list.add_datasets();
  dataset.set_num_examples(records_);
  v1::Section last = v1::SECTION_FEATURES;
  for (const auto& [place, summary] : keys) {
    const auto [section, key] = place;
    const bool of_items = section == v1::SECTION_ITEM_FEATURES;
    if (std::exchange(last, section) != section) {
      tfx::v1::FeatureNameStatistics& parent = *dataset.add_features();
      parent.mutable_path()->add_step(baseline_names::kStructs[section]);
      parent.set_type(tfx::v1::FeatureNameStatistics::STRUCT);
      tfx::v1::CommonStatistics& common = *parent.mutable_struct_stats()->mutable_common_stats();
      items_->DescribeCounts(records_, common);
      // Each record has one struct of feature lists.
      if (!of_items) {
        common.clear_num_values_histogram();
        common.set_min_num_values(1);
        common.set_max_num_values(1);
        common.set_avg_num_values(1);
        common.set_tot_num_values(records_);
      }
    }
    tfx::v1::FeatureNameStatistics& out = *dataset.add_features();
    if (section != v1::SECTION_FEATURES)
      out.mutable_path()->add_step(baseline_names::kStructs[section]);
    out.mutable_path()->add_step(std::string(key));
    summary->Describe(section, of_items ? items_->total() : records_, out);
  }
  return list;
}

}  // namespace exparse
