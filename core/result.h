// The output of a parse.

#ifndef EXPARSE_CORE_RESULT_H_
#define EXPARSE_CORE_RESULT_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "core/plan.h"
#include "core/tensor.h"
#include "exparse/v1/error.pb.h"

namespace exparse {

// What one feature held in the accepted records of a batch. For an item feature,
// each item counts as a record.
struct FeatureCounts {
  uint64_t missing = 0;  // Absent, or with no kind.
  uint64_t empty = 0;    // Present with no values, or no steps.
  uint64_t values = 0;   // Read from records; defaults and padding don't count.
  uint64_t nan = 0;
  uint64_t infinite = 0;
  uint64_t out_of_vocabulary = 0;  // Of `values`.
  uint64_t out_of_range = 0;       // Of `values`. It includes infinities.

  // Adds `other`, `times` times over.
  void Add(const FeatureCounts& other, uint64_t times) {
    missing += other.missing * times;
    empty += other.empty * times;
    values += other.values * times;
    nan += other.nan * times;
    infinite += other.infinite * times;
    out_of_vocabulary += other.out_of_vocabulary * times;
    out_of_range += other.out_of_range * times;
  }
  FeatureCounts& operator+=(const FeatureCounts& other) {
    Add(other, 1);
    return *this;
  }
  bool operator==(const FeatureCounts&) const = default;
};

// Of one feature's finite values.
struct FeatureMoments {
  uint64_t count = 0;
  double sum = 0;
  double sum_of_squares = 0;

  // Adds `other`, `times` times over.
  void Add(const FeatureMoments& other, uint64_t times) {
    count += other.count * times;
    sum += other.sum * static_cast<double>(times);
    sum_of_squares += other.sum_of_squares * static_cast<double>(times);
  }
  FeatureMoments& operator+=(const FeatureMoments& other) {
    Add(other, 1);
    return *this;
  }
};

// A count for each reason to refuse a record, indexed by v1::Reason.
using ReasonCounts = std::array<uint64_t, v1::REASON_OVERFLOW + 1>;

// Adds counts element by element.
template <typename Counts>
void AddEach(const Counts& from, Counts& to) {
  for (size_t i = 0; i < from.size(); ++i) to[i] += from[i];
}

struct Statistics {
  // Per record, zero for a skipped one: its keys, requested or not, and the
  // values read from it.
  std::vector<uint32_t> features_per_record;
  std::vector<uint32_t> values_per_record;
  // Parallel to Plan::features(). `moments` is empty unless the config opts in.
  std::vector<FeatureCounts> features;
  std::vector<FeatureMoments> moments;

  uint64_t items = 0;            // In all ranking lists.
  uint64_t entries = 0;          // Map entries, plus the steps of requested lists.
  uint64_t general_entries = 0;  // How often the fast path declined one.

  // Keeps the vectors' memory.
  void Clear() {
    features_per_record.clear();
    values_per_record.clear();
    features.clear();
    moments.clear();
    items = entries = general_entries = 0;
  }
};

// The records that a parse refused: the skipped ones, or the one that failed it.
struct Refusals {
  static constexpr size_t kMaxErrors = 100;

  // The first kMaxErrors, in batch order.
  std::vector<v1::Error> errors;
  ReasonCounts by_reason{};
  // Every feature at fault counts, not just a record's first. Parallel to
  // Plan::features(), or empty if no record was refused.
  std::vector<ReasonCounts> by_feature;
  // How many of the records were not read to their end, and so may have further faults.
  uint64_t unfinished = 0;

  // Keeps the vectors' memory.
  void Clear() {
    errors.clear();
    by_reason = {};
    by_feature.clear();
    unfinished = 0;
  }
};

// What a parse took, whether or not it succeeded.
struct Cost {
  uint64_t work = 0;  // As a Meter counts it.
  size_t bytes = 0;   // Allocated, beyond what the parser and the result had already.
};

// It owns all that its tensors view, and moving it keeps them valid. Reuse one across parses, and
// the steady state allocates nothing.
struct Result {
  std::shared_ptr<const Plan> plan;
  // In the order of Plan::tensors(). They view the members below.
  std::vector<Tensor> tensors;
  // When skipping bad records: 1 for each parsed record and 0 for each bad one.
  std::vector<uint8_t> valid;
  Refusals refusals;
  Statistics statistics;
  Cost cost;

  // The tensors' bytes and the zeros between them, and nothing else: first the
  // tensors whose size the plan fixes, then the rest. Each size is a multiple of
  // Buffer::kAlignment. Move them out to send them without a copy.
  std::array<Buffer, 2> storage;
  std::vector<int64_t> dims;

  // The memory that it holds, apart from its plan.
  size_t MemoryBytes() const;

  // See FindTensor.
  const Tensor* Find(std::string_view name, v1::Section section = v1::SECTION_FEATURES) const {
    return FindTensor(tensors, name, section);
  }
  const Tensor* Find(std::string_view feature, v1::Role role,
                     v1::Section section = v1::SECTION_FEATURES) const {
    return FindTensor(tensors, feature, role, section);
  }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_RESULT_H_
