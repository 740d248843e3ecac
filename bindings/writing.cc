#include "bindings/writing.h"

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "bindings/held_records.h"
#include "core/error.h"
#include "io/find_files.h"
#include "io/output_files.h"

namespace exparse::bindings {
namespace {

// Calls a Python function with each piece of a file. Its exceptions pass through.
class ObjectWriter : public ByteWriter {
 public:
  explicit ObjectWriter(nb::handle write) : write_(nb::borrow(write)) {}

  absl::Status Write(std::string_view bytes) override {
    WithGil([&] { write_(Bytes(bytes)); });
    return absl::OkStatus();
  }

 private:
  nb::object write_;
};

void CheckWritten(const absl::Status& status) {
  if (absl::IsDataLoss(status)) RaiseWriteError(status);
  if (!status.ok()) Raise(status);
}

// Gives the writer each list of runs in `batches`, without the GIL. Returns how many records.
template <typename Writer>
size_t WriteBatches(nb::handle batches, Writer& writer) {
  size_t count = 0;
  for (const nb::handle runs : batches) {
    const HeldRecords records(nb::cast<nb::list>(runs));
    CheckWritten(WithoutGil([&] { return writer.Write(records.batch); }));
    count += records.batch.size();
  }
  return count;
}

size_t WriteFiles(const nb::list& names, nb::handle batches, bool gzip) {
  std::vector<std::string> paths;
  for (const nb::handle name : names) paths.push_back(PathOf(name));
  ThreadPool* const pool = gzip ? SharedPool() : nullptr;
  const auto files = WithoutGil([&] { return OutputFiles::Create(paths, gzip, pool); });
  CheckWritten(files.status());
  const size_t count = WriteBatches(batches, **files);
  CheckWritten(WithoutGil([&] { return (*files)->Commit(); }));
  return count;
}

size_t WriteStreams(const nb::list& functions, nb::handle batches, bool gzip) {
  std::deque<ObjectWriter> streams;
  std::vector<ByteWriter*> shards;
  for (const nb::handle write : functions) shards.push_back(&streams.emplace_back(write));
  RecordWriter writer(shards, gzip, gzip ? SharedPool() : nullptr);
  const size_t count = WriteBatches(batches, writer);
  CheckWritten(WithoutGil([&] { return writer.Finish(); }));
  return count;
}

nb::list ShardPaths(const nb::str& pattern) {
  const auto paths = PathsToWrite(PathOf(pattern));
  if (!paths.ok()) Raise(paths.status());
  nb::list names;
  for (const std::string& path : *paths) names.append(PathToPython(path));
  return names;
}

}  // namespace

void DefineWriting(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("shard_paths", ShardPaths, "pattern"_a);
  module.def("write_files", WriteFiles, "paths"_a, "batches"_a, "gzip"_a);
  module.def("write_streams", WriteStreams, "writes"_a, "batches"_a, "gzip"_a);
}

}  // namespace exparse::bindings
