// Seeded records shaped like production traffic.

#ifndef EXPARSE_LOADTEST_WORKLOADS_H_
#define EXPARSE_LOADTEST_WORKLOADS_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/record_batch.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// Records end to end in one buffer, as a server receives them, and their config.
class Workload {
 public:
  v1::Config config;

  void Add(std::string_view record) {
    bytes_ += record;
    ends_.push_back(bytes_.size());
  }

  size_t size() const { return ends_.size(); }
  size_t bytes() const { return bytes_.size(); }
  std::string_view record(size_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(bytes_).substr(start, ends_[index] - start);
  }

  // Whole batches that view the records. If there are too few for one, they repeat.
  std::vector<RecordBatch> Batches(size_t batch_size) const;

 private:
  std::string bytes_;
  std::vector<size_t> ends_;
};

// clicks           40 scalars, some absent, keys in one order
// clicks_shuffled  the same, in a new order in every record
// wide             300 features with long names, of which 60 are read
// tokens           three int64 vectors of 256
// multi_hot        20 sparse and ragged lists of hashes, ids and words
// sessions         SequenceExample: 4 scalars, and 5 lists of 10 to 60 steps
// categories       20 strings and 4 lists of them, half hashed and half in vocabularies
// embeddings       three float vectors of 256
// images           100 KB of bytes and a label
std::vector<std::string> WorkloadNames();

// Makes records until there are `min_records` and `min_bytes`. `scale` multiplies the
// features of clicks and wide, and the list lengths of tokens, multi_hot and sessions.
Workload MakeWorkload(const std::string& name, size_t min_records, size_t min_bytes, int scale = 1);

}  // namespace exparse

#endif  // EXPARSE_LOADTEST_WORKLOADS_H_
