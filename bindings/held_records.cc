#include "bindings/held_records.h"

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/types/span.h"

namespace exparse::bindings {
namespace {

// The bytes of a Python object, with what can be read after them without a fault. That spares the
// parser a copy of the last entries. On x86 memory is protected in whole pages, and a `bytes`
// object owns the zero byte after its data. The parser loads what follows a record, and never uses
// it.
std::string_view Readable(std::string_view bytes) {
#ifdef __x86_64__
  constexpr uintptr_t kPageBytes = 4096;
  const uintptr_t end = reinterpret_cast<uintptr_t>(bytes.data()) + bytes.size();
  return {bytes.data(), bytes.size() + kPageBytes - end % kPageBytes};
#else
  return bytes;
#endif
}

// `run` is (offsets, data), where the offsets are int64.
void AddRun(const nb::tuple& run, std::list<HeldBuffer>& held, RecordBatch& batch) {
  const std::string_view raw = held.emplace_back(run[0]).view();
  const std::string_view data = held.emplace_back(run[1]).view();
  const absl::Span<const uint64_t> offsets(reinterpret_cast<const uint64_t*>(raw.data()),
                                           raw.size() / sizeof(uint64_t));
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < offsets[i - 1] || offsets[i] > data.size())
      throw nb::value_error("the array's offsets do not fit its data");
    batch.Add(data.substr(offsets[i - 1], offsets[i] - offsets[i - 1]), data);
  }
}

}  // namespace

HeldRecords::HeldRecords(nb::list runs) : runs_(std::move(runs)) {
  batch.Reserve(runs_.size());
  for (const nb::handle record : runs_) {
    if (PyBytes_Check(record.ptr())) {
      const std::string_view bytes(PyBytes_AS_STRING(record.ptr()),
                                   static_cast<size_t>(Py_SIZE(record.ptr())));
      batch.Add(bytes, Readable(bytes));
    } else {
      AddRun(nb::cast<nb::tuple>(record), buffers_, batch);
    }
  }
}

}  // namespace exparse::bindings
