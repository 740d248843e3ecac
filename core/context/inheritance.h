// Gives a chunk's records the values of the batch's shared context.
//
// A record "overrides" a key of the context if it has that key too, and otherwise "inherits" it.
// The chunk decodes only the overrides. The rows that inherit are then copies of the context's one
// row, which has been through its steps already. A skipped record inherits nothing.

#ifndef EXPARSE_CORE_CONTEXT_INHERITANCE_H_
#define EXPARSE_CORE_CONTEXT_INHERITANCE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/columns/row_copier.h"
#include "core/context/shared_context.h"

namespace exparse {

// The methods that return a bool return false if the job has stopped. It can be reused.
class Inheritance {
 public:
  [[nodiscard]] bool Start(const BatchJob& job, size_t first_record, size_t rows);

  // True if the records that lack this key of the program are to be left alone.
  bool Covers(size_t key) const {
    return is_active_ && (job_->is_context || job_->context->has_key[key] != 0);
  }
  // Notes that the chunk's rows `first_row + rows[i]` have such a key.
  [[nodiscard]] bool AddOverrides(size_t key, size_t first_row, absl::Span<const uint32_t> rows);
  absl::Span<const int64_t> overrides(size_t key) const { return overrides_[key].as<int64_t>(); }

  // The rest is for once the records are decoded, and only with a context.

  // The first record that overrides some keys of a feature and inherits others, or SIZE_MAX.
  size_t FirstMixedRecord() const;
  // Call it before the methods below.
  [[nodiscard]] bool FindSkippedRows();
  // The least bytes of the tensors that the inherited rows make, apart from those in place.
  size_t LeastOutputBytes() const;
  void AddCounts(Statistics& statistics) const;
  [[nodiscard]] bool FillInPlace(Meter& meter) const;
  // Adds the inherited rows to a feature's column, which then views this object's memory.
  [[nodiscard]] bool AddRows(size_t feature, Column& column, Meter& meter);

 private:
  enum class Rows : uint8_t { kInheriting, kOverriding, kSkipped };
  struct Run {
    size_t first;
    size_t end;
  };

  size_t KeyOf(size_t feature) const { return job_->program.feature_infos()[feature].keys[0]; }
  size_t Inheritors(size_t feature) const {
    return rows_ - skipped_rows_ - overrides(KeyOf(feature)).size();
  }
  // Calls visit(kind, first, end) for each run of like rows, until it returns false.
  template <typename Visitor>
  bool ForEachRun(size_t feature, Visitor visit) const;

  const BatchJob* job_ = nullptr;
  bool is_active_ = false;
  size_t first_record_ = 0;
  size_t rows_ = 0;
  std::vector<Buffer> overrides_;  // By key.
  Buffer skipped_;                 // Runs.
  size_t skipped_rows_ = 0;
  std::vector<RowCopier> copiers_;  // Parallel to the context's features.
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONTEXT_INHERITANCE_H_
