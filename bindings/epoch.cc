#include "bindings/epoch.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <future>
#include "absl/status/status.h"
#include "bindings/arrays.h"
#include "bindings/parsing.h"
#include "bindings/sources.h"
#include "bindings/waiting.h"
#include "core/base/allowance.h"
#include "core/base/threads.h"
#include "io/epoch_reader.h"

namespace exparse::bindings {
namespace {

// Calls read(sources, options, value) on another thread, and returns the value or raises the error.
// Ctrl-C ends the wait at once. A thread that a stalled file keeps is left to end by itself.
template <typename Value, typename Read>
Value ReadInterruptibly(std::vector<Source> sources, size_t max_record_bytes, Read read) {
  struct Shared {
    std::vector<Source> sources;
    std::atomic<bool> interrupted = false;
    Value value = {};
    std::promise<std::optional<ReadError>> outcome = {};
  };
  const auto shared = std::make_shared<Shared>();
  shared->sources = std::move(sources);
  std::future<std::optional<ReadError>> outcome = shared->outcome.get_future();
  std::vector<std::thread> threads = StartThreads(1, [=] {
    try {
      const ReadOptions options{max_record_bytes, [&] { return shared->interrupted.load(); }};
      shared->outcome.set_value(read(shared->sources, options, shared->value));
    } catch (const std::bad_alloc&) {
      shared->outcome.set_exception(std::current_exception());
    }
  });
  if (threads.empty()) Raise(NoThreadError());
  while (WithoutGil([&] { return outcome.wait_for(kCheckSignalsEvery); }) !=
         std::future_status::ready) {
    if (PyErr_CheckSignals() == 0) continue;
    shared->interrupted = true;
    threads[0].detach();
    throw nb::python_error();
  }
  WithoutGil([&] { threads[0].join(); });
  if (const std::optional<ReadError> error = outcome.get()) Raise(*error);
  return std::move(shared->value);
}

std::vector<uint64_t> Count(nb::handle sources, size_t max_record_bytes, size_t threads) {
  return ReadInterruptibly<std::vector<uint64_t>>(
      ToSources(sources), max_record_bytes,
      [threads](const std::vector<Source>& files, const ReadOptions& reading,
                std::vector<uint64_t>& counts) {
        return CountRecords(files, reading, threads, counts);
      });
}

// Calls visit(name, field) for each field of `Position` in _native.pyi, but its cursors.
template <typename Visitor>
void ForEachField(Position& position, Visitor visit) {
  visit("delivered", position.delivered);
  visit("preceding", position.preceding);
  visit("checksum", position.checksum);
  visit("refilled_at", position.refilled_at);
  visit("emptied_at", position.emptied_at);
}

Position ToPosition(const nb::dict& given) {
  Position position;
  ForEachField(position,
               [&]<typename T>(const char* name, T& field) { field = nb::cast<T>(given[name]); });
  for (const auto& [file, number, offset, is_after] :
       nb::cast<std::vector<std::array<uint64_t, 4>>>(given["cursors"]))
    position.cursors.push_back({{file, number, offset}, is_after != 0});
  return position;
}

// Most positions are never looked at, so they are converted only on request.
nb::dict FromPosition(Position& position) {
  const nb::dict fields;
  ForEachField(position, [&](const char* name, const auto& field) { fields[name] = field; });
  std::vector<std::array<uint64_t, 4>> cursors;
  for (const auto& [at, is_after] : position.cursors)
    cursors.push_back({at.file, at.number, at.offset, is_after ? 1U : 0U});
  fields["cursors"] = cursors;
  return fields;
}

// From `Order` in exparse.data.order.
EpochOptions ToOptions(nb::handle order) {
  const auto field = [&](const char* name) { return nb::cast<uint64_t>(order.attr(name)); };
  return {.batch_size = field("batch_size"),
          .drop_remainder = nb::cast<bool>(order.attr("drop_remainder")),
          .shuffle_buffer = field("shuffle_buffer"),
          .seed = field("seed"),
          .epoch = field("epoch"),
          .shard_index = field("shard_index"),
          .shard_count = field("shard_count"),
          .even_shards = nb::cast<bool>(order.attr("even_shards")),
          .interleave = field("interleave")};
}

Selection SelectFrom(nb::handle files, const EpochOptions& options, size_t max_record_bytes) {
  return ReadInterruptibly<Selection>(
      ToSources(files), max_record_bytes,
      [options](const std::vector<Source>& all, const ReadOptions& reading, Selection& selected) {
        return Select(all, options, reading, selected);
      });
}

uint64_t CountSelected(nb::handle files, nb::handle order, size_t max_record_bytes) {
  return SelectFrom(files, ToOptions(order), max_record_bytes).CountRecords();
}

class Epoch {
 public:
  Epoch(const PlanHandle& handle, nb::handle files, nb::handle order, const nb::dict& start,
        bool skip, size_t max_record_bytes, size_t threads)
      : parse_{.skip_bad_records = skip, .step_counts = true, .statistics = false} {
    BatchPipeline::Options options{.epoch = ToOptions(order),
                                   .start = ToPosition(start),
                                   .max_record_bytes = max_record_bytes,
                                   .threads = threads};
    Selection selection = SelectFrom(files, options.epoch, max_record_bytes);
    reader_.Start(std::make_shared<EpochReader>(handle.plan, std::move(selection),
                                                std::move(options), parse_));
  }

  void Close() { reader_.Close(); }

  nb::object Next() {
    const std::shared_ptr<EpochReader> reader = reader_.Wait();
    const std::unique_ptr<EpochReader::Parsed> parsed = reader->TakeParsed();
    if (parsed == nullptr) {
      if (const std::optional<ReadError> error = reader->read_error()) Raise(*error);
      if (const absl::Status status = reader->status(); !status.ok()) Raise(status);
      return nb::none();
    }
    std::vector<v1::Error>& errors = parsed->result.refusals.errors;
    for (size_t i = 0; i < errors.size(); ++i)
      errors[i].set_message(parsed->refused[i].Describe(errors[i]));
    if (!parsed->status.ok() && !errors.empty())
      Raise(ToException(errors[0], parsed->refused.data()));
    if (!parsed->status.ok()) Raise(parsed->status);
    return nb::make_tuple(TakeArrays(parsed->result),
                          DetailsOf(parsed->result, parse_, parsed->refused), parsed->records,
                          std::move(parsed->after));
  }

 private:
  const ParseOptions parse_;
  Background<EpochReader> reader_;
};

// Reads one file on the caller's thread.
class RawRecords {
 public:
  RawRecords(nb::handle source, size_t max_record_bytes)
      : options_{max_record_bytes, [this] { return signals_.IsInterrupted(); }},
        reader_(ToSource(source), options_) {}

  nb::object Next() {
    signals_ = {};
    const std::unique_ptr<RecordBlock> block = WithoutGil([&] { return reader_.Next(); });
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (block == nullptr) {
      if (const std::optional<ReadError>& error = reader_.error()) Raise(*error);
      return nb::none();
    }
    nb::object records = Checked(PyList_New(std::ssize(block->records)));
    for (Py_ssize_t i = 0; const std::string_view record : block->records)
      PyList_SET_ITEM(
          records.ptr(), i++,
          Checked(PyBytes_FromStringAndSize(record.data(), std::ssize(record))).release().ptr());
    return records;
  }

 private:
  SignalWatch signals_;
  const ReadOptions options_;
  RecordReader reader_;
};

}  // namespace

void DefineEpoch(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Position>(module, "Reached").def("to_dict", FromPosition);
  nb::class_<Epoch>(module, "Epoch")
      .def(nb::init<const PlanHandle&, nb::handle, nb::handle, const nb::dict&, bool, size_t,
                    size_t>(),
           "plan"_a, "sources"_a, "order"_a, "start"_a, "skip"_a, "max_record_bytes"_a, "threads"_a)
      .def("next", &Epoch::Next)
      .def("close", &Epoch::Close);
  nb::class_<RawRecords>(module, "RecordReader")
      .def(nb::init<nb::handle, size_t>(), "source"_a, "max_record_bytes"_a)
      .def("next", &RawRecords::Next);
  module.def("count_selected", CountSelected, "sources"_a, "order"_a, "max_record_bytes"_a);
  module.def("count_records", Count, "sources"_a, "max_record_bytes"_a, "threads"_a);
}

}  // namespace exparse::bindings
