// Crosses columns of int64s, as TensorFlow's hashed crosses do. Strings come as their fingerprints.

#ifndef EXPARSE_CORE_STEPS_CROSS_H_
#define EXPARSE_CORE_STEPS_CROSS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/base/modulus.h"
#include "core/columns/column.h"
#include "core/columns/column_storage.h"

namespace exparse {

// A "unit" is a record, an item or a step. Each unit's values are crossed by themselves.
struct Cross {
  struct Input {
    size_t feature;
    // A dense input has this many values in every unit, with `fill` for those that the unit lacks.
    size_t least_values;
    std::string_view fill;
  };

  Modulus buckets;
  bool is_scalar;         // Every unit gives exactly one ID, so the units have no offsets.
  bool needs_all_inputs;  // A unit that lacks an input lacks the cross, and no fill stands in.
  std::vector<Input> inputs;

  // How many IDs a unit gives that has none of the inputs.
  size_t CountOfFills() const;
  // The first of those.
  int64_t OfFills() const;
};

// Builds one chunk's column of a cross in two passes, so that its size can be checked before it
// takes any memory. The methods return false if the job has stopped.
class CrossBuilder {
 public:
  // `columns` are those of the cross's inputs. Each has one level of units, or two if those are
  // items or steps. A step that only some inputs have is missing from the others.
  CrossBuilder(const Cross& cross, absl::Span<const Column* const> columns, ColumnStorage& storage,
               Meter& meter)
      : cross_(cross), columns_(columns), storage_(storage), meter_(meter) {}

  // Builds the levels. `count` is set to the number of IDs, which saturates.
  [[nodiscard]] bool Measure(size_t& count);
  // Writes the IDs, and makes `column` view the storage.
  [[nodiscard]] bool Write(size_t count, Column& column);

 private:
  // One unit's values of each input, without the fill.
  using Unit = absl::InlinedVector<absl::Span<const int64_t>, 4>;

  // Calls start_record(row, units) for each record that has items or steps, and visit(row, unit)
  // for each unit that has the cross.
  template <typename StartRecord, typename Visitor>
  bool ForEachUnit(StartRecord start_record, Visitor visit) const;
  size_t CountOf(const Unit& unit) const;
  bool WriteUnit(const Unit& unit, uint64_t* out);

  const Cross& cross_;
  absl::Span<const Column* const> columns_;
  ColumnStorage& storage_;
  Meter& meter_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_CROSS_H_
