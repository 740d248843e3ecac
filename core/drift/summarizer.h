// Makes a baseline of records, in TensorFlow Data Validation's format.

#ifndef EXPARSE_CORE_DRIFT_SUMMARIZER_H_
#define EXPARSE_CORE_DRIFT_SUMMARIZER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "core/drift/record_walker.h"
#include "core/drift/top_counts.h"
#include "core/plan.h"
#include "exparse/tfx/v1/statistics.pb.h"

namespace exparse {

// Of the keys that the plan reads, it describes the values. Of the rest it notes only the type and
// the counts. Its memory is bounded for each key, and so is the number of unrequested keys.
class Summarizer {
 public:
  // The plan must outlive it.
  explicit Summarizer(const Plan& plan);
  ~Summarizer();

  // False if the record is damaged, or has a list of another type than the plan reads. The summary
  // is then of no use.
  [[nodiscard]] bool Add(std::string_view record);

  // The keys are in order of section, and then of their bytes.
  tfx::v1::DatasetFeatureStatisticsList Finish() const;

 private:
  class KeySummary;
  struct Unrequested {
    uint64_t count = 0;
    std::shared_ptr<KeySummary> summary;
  };

  const Plan& plan_;
  Allowance unlimited_;
  Meter meter_{unlimited_};
  RecordWalker walker_;
  uint64_t records_ = 0;
  std::unique_ptr<KeySummary> items_;                   // How many each record has.
  std::vector<std::unique_ptr<KeySummary>> requested_;  // By column, for the first on each key.
  std::map<v1::Section, TopCounts<Unrequested>> unrequested_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DRIFT_SUMMARIZER_H_
