// Decodes a run of consecutive records on one thread.

#ifndef EXPARSE_CORE_DECODE_CHUNK_H_
#define EXPARSE_CORE_DECODE_CHUNK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/decode/column_reader.h"
#include "core/decode/scanner.h"
#include "core/parse_options.h"
#include "core/plan.h"
#include "core/record_batch.h"
#include "core/result.h"

namespace exparse {

// What all the chunks of a batch share. Each writes only its own rows of
// `result`, whose in-place tensors and per-record vectors are allocated.
struct BatchJob {
  const Plan& plan;
  const RecordBatch& records;
  const ParseOptions& options;
  const Kernels* kernels;  // Null turns the fast path off.
  size_t max_output_bytes;
  Allowance& allowance;
  Result& result;
};

// Works through its records in blocks that fit the cache. For each block it scans
// the records into a table of cells, reads the table column by column, and shapes
// the features that need it. Reusable.
class Chunk {
 public:
  enum class Outcome : uint8_t { kDone, kBadRecord, kNoMemory, kCancelled };

  // A refused record's faults, one per feature, the one to report first.
  static constexpr size_t kMaxFaultsPerRefusal = 9;
  using Refusal = std::vector<Fault>;

  void Decode(const BatchJob& job, size_t first_record, size_t end_record);

  Outcome outcome() const { return outcome_; }
  size_t first_record() const { return first_record_; }
  size_t rows() const { return end_record_ - first_record_; }
  const StagedColumn& column(size_t index) const { return columns_[index]; }
  // One of a staged feature's levels, outermost first.
  const Splits& Level(const Plan::Feature& feature, size_t level) const {
    const StagedColumn& column = columns_[feature.first_column];
    if (feature.section != v1::SECTION_FEATURES && level-- == 0) return column.records;
    return feature.needs_shaping ? column.shaped[level] : column.units;
  }
  // Divides the items among records, for ranking lists.
  const Splits& items() const { return items_; }
  // Its per-record vectors are unused: those are written to the result.
  Statistics& statistics() { return statistics_; }
  // Of the bad record, or of the first Refusals::kMaxErrors skipped ones.
  const std::vector<Refusal>& refusals() const { return refusals_; }
  // Its `errors` are unused.
  const Refusals& refusal_counts() const { return refusal_counts_; }

 private:
  // Where a message keeps a map: in the field `tag`, inside the field `outer_tag`
  // unless that is zero.
  struct MapPath {
    uint32_t outer_tag;
    uint32_t tag;
  };

  Outcome DecodeBlocks();
  bool Reset();
  bool DecodeBlock(size_t first, size_t count);
  void ViewRecords(size_t first, size_t count);
  // Scans the maps at `path` in `message` into `row`, and counts their keys.
  void ScanMaps(const MapScanner& scanner, std::string_view message, MapPath path, int depth,
                size_t record, Cell* row);
  bool ReadNested(size_t index, const Units& units, FeatureCounts& counts);
  bool ReadFeatureLists(size_t record, std::string_view bytes);
  bool ReadFeatureList(size_t index, size_t record, const Cell& list);
  bool ReadItems(size_t record, std::string_view bytes);
  bool ShapeBlock(size_t first, size_t count);
  void AddDamage(size_t record, const wire::Damage& damage);
  // Leaves one fault per record and feature, from faults_[from] on, in order.
  void SortFaults(size_t from);
  void SettleFaults(size_t first);
  void Refuse(absl::Span<const Fault> faults);
  void UncountSkippedRecords();

  const BatchJob* job_ = nullptr;
  size_t first_record_ = 0;
  size_t end_record_ = 0;
  int depth_ = 0;
  Outcome outcome_ = Outcome::kDone;
  bool blanking_ = false;  // Records already refused are read as empty.
  size_t skipped_ = 0;

  ColumnReader reader_;
  std::vector<StagedColumn> columns_;
  Splits items_;
  Statistics statistics_;
  EntryCounts entries_;
  std::vector<Refusal> refusals_;
  Refusals refusal_counts_;

  // Copies of the records that have no slack. Staged strings view them.
  Buffer copies_;
  // These hold one block.
  std::array<std::string_view, kMaxUnits> views_;
  std::vector<Cell> outer_cells_;
  std::vector<Cell> inner_cells_;
  std::array<Cell, kMaxUnits> steps_;
  std::vector<Fault> faults_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_CHUNK_H_
