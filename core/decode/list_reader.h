// Decodes any one cell into elements of an input's dtype, for whatever the kernels decline.

#ifndef EXPARSE_CORE_DECODE_LIST_READER_H_
#define EXPARSE_CORE_DECODE_LIST_READER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/allowance.h"
#include "core/compile/program.h"
#include "core/decode/fault.h"
#include "core/decode/general_list.h"
#include "core/decode/kernels.h"

namespace exparse {

// Reusable.
class ListReader {
 public:
  enum class Outcome : uint8_t { kValues, kMissing, kFault, kStopped };

  // `kernels` is null to use the general decoder alone. `general` counts the cells that need it.
  void Start(const Program& program, const Kernels* kernels, uint64_t& general);

  // `bounds` are those inside the cell, and have a meter.
  Outcome Read(const Program::Input& input, const Cell& cell, wire::Bounds bounds);
  // The same, but no step may refuse the values, and the cell needs no slack without kernels.
  Outcome Convert(const Program::Input& input, const Cell& cell, wire::Bounds bounds);
  // After kValues, and until the next call.
  std::string_view elements() const { return elements_; }
  // After kFault. It does not say where the cell is from.
  const Fault& fault() const { return fault_; }

  // A long cell that several inputs read is decoded once, or its filler would cost its length
  // times their number. Call this when they have all read it.
  void ForgetSharedLists() {
    if (!shared_index_.empty()) shared_index_.clear();
  }

 private:
  struct Decoded {
    DecodedList list;
    wire::Damage damage;
    bool has_pieces = false;
    Buffer pieces;  // The strings that are not empty, once a raw input has asked.
  };

  // Null if the job has stopped.
  Decoded* Decode(const Program::Input& input, const Cell& cell, wire::Bounds bounds);
  Decoded* FindShared(const Cell& cell, Allowance& allowance, bool& is_new);
  bool DecodeByKernel(const Cell& cell, Meter& meter, DecodedList& list) const;
  Outcome JoinRaw(const Program::Input& input, Decoded& decoded, Meter& meter);
  Outcome JoinTensors(const Program::Input& input, const Cell& cell, const DecodedList& list,
                      Meter& meter);
  Outcome JoinInflated(const Program::Input& input, const DecodedList& list, Meter& meter);
  Outcome Cast(const Program::Input& input, const DecodedList& list, Meter& meter);
  Outcome Refuse(const Fault& fault);

  const Program* program_ = nullptr;
  const Kernels* kernels_ = nullptr;
  uint64_t* general_ = nullptr;
  Decoded own_;
  std::vector<Decoded> shared_;
  absl::flat_hash_map<const char*, size_t> shared_index_;  // From a cell's bytes.
  Buffer converted_;
  std::string_view elements_;
  Fault fault_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_LIST_READER_H_
