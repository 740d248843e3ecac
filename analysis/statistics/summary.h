// Statistics of records, which can be merged, in TensorFlow Data Validation's format.

#ifndef EXPARSE_ANALYSIS_STATISTICS_SUMMARY_H_
#define EXPARSE_ANALYSIS_STATISTICS_SUMMARY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/statistics/value_summaries.h"
#include "core/plan.h"
#include "core/record_batch.h"
#include "core/survey/record_walker.h"
#include "core/thread_pool.h"

namespace exparse {

// It describes the values of the keys that the plan reads. Of the other keys it notes only the type
// and the counts.
class Summary {
 public:
  // The requested keys share this memory. With more than 128 keys each is described less precisely,
  // and with more than 8,192 each still takes kLeastKeyBytes.
  static constexpr size_t kValueBytes = size_t{128} << 20;
  static constexpr size_t kLeastKeyBytes = size_t{16} << 10;
  static constexpr size_t kMaxUnrequestedKeys = 20'000;  // In each section.

  explicit Summary(std::shared_ptr<const Plan> plan);

  // Summarizes one batch, into an empty summary. Returns the index of the first record that is
  // damaged or has a list of another type than the plan reads, if any. The summary is then of no
  // use.
  std::optional<size_t> Fill(const RecordBatch& records);
  // `other` is of the same plan. The keys are shared out among the pool's threads.
  void Merge(const Summary& other, ThreadPool& pool);

  // Counts records that were left out.
  void AddSkipped(uint64_t records) { skipped_ += records; }
  // To read, the summary must be empty, and of the same plan as the one that was written.
  void Transfer(Archive& archive);

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  uint64_t records() const { return records_; }
  uint64_t skipped() const { return skipped_; }
  // The keys are in order of section, and then of their bytes.
  tfx::v1::DatasetFeatureStatisticsList Describe() const;

 private:
  // What is known of every key.
  struct Shape {
    uint64_t count = 0;  // The records or items that have it.
    uint64_t with_values = 0;
    uint64_t values = 0;
    Observation::Kinds kinds = 0;
    Observation::Kinds kinds_with_values = 0;
    CountSummary counts;

    void Add(const Observation& observation);
    void operator+=(const Shape& other);
    DType StoredDType() const;
    void Transfer(Archive& archive) {
      archive(count, with_values, values, kinds, kinds_with_values, counts);
    }
  };
  struct RequestedKey {
    Shape shape;
    NumberSummary numbers;
    StringSummary strings;
  };

  void DescribeKey(v1::Section section, DType dtype, const RequestedKey& key,
                   tfx::v1::FeatureNameStatistics& out) const;
  void DescribeStruct(v1::Section section, tfx::v1::FeatureNameStatistics& out) const;

  std::shared_ptr<const Plan> plan_;
  size_t key_bytes_;
  uint64_t records_ = 0;
  uint64_t skipped_ = 0;
  CountSummary items_;
  std::vector<RequestedKey> requested_;  // Parallel to Plan::keys().
  std::map<v1::Section, TopCounts<Shape>> unrequested_;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_STATISTICS_SUMMARY_H_
