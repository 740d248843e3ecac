#include "bindings/tables.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bindings/parsing.h"
#include "bindings/sources.h"
#include "bindings/waiting.h"
#include "core/error.h"
#include "core/table/table_parser.h"
#include "io/table_reader.h"

namespace exparse::bindings {
namespace {

// Arrow's consumers take a struct by copying it, and marking the original as released.
template <typename Struct>
void Move(Struct* from, Struct* to) {
  *to = *from;
  from->release = nullptr;
}

template <typename Struct>
nb::capsule CapsuleOf(std::unique_ptr<Struct> held, const char* name) {
  return {held.release(), name, [](void* pointer) noexcept {
            const std::unique_ptr<Struct> owned(static_cast<Struct*>(pointer));
            if (owned->release != nullptr) owned->release(owned.get());
          }};
}

// `Table` in _native.pyi.
struct TableHandle {
  std::shared_ptr<const TablePlan> plan;

  absl::Status WriteSchema(ArrowSchema* out) const {
    const absl::StatusOr<TableBatch> empty = TableParser().Parse(*plan, {});
    if (empty.ok()) Move(empty->arrow->schema(plan->names), out);
    return empty.status();
  }
};

// Each pass starts its threads only when it is first asked for a batch, since some consumers open a
// stream just for its schema.
struct Passes {
  TableHandle table;
  std::vector<Source> sources;
  TableReader::Settings settings;
  std::shared_ptr<std::atomic<bool>> has_started = std::make_shared<std::atomic<bool>>(false);

  absl::Status Start(Background<TableReader>& reader) const {
    const bool is_later = has_started->exchange(true);
    for (const Source& source : sources) {
      if (is_later && !source.can_reread)
        return RecordPlace{source.name}.Attach(absl::FailedPreconditionError(
            absl::StrCat(PrintableName(source.name),
                         " can be read only once, and a pass over it has already begun")));
    }
    reader.Start(std::make_shared<TableReader>(table.plan, sources, settings));
    return absl::OkStatus();
  }
};

// A pass for Python, whose failures are exceptions.
class TablePass {
 public:
  explicit TablePass(const Passes& passes) {
    if (const absl::Status status = passes.Start(reader_); !status.ok()) Raise(status);
  }

  std::unique_ptr<ArrowExport> Next() {
    absl::StatusOr<std::unique_ptr<ArrowExport>> batch = reader_.Wait()->TakeBatch();
    if (!batch.ok()) Raise(batch.status());
    return *std::move(batch);
  }
  void Close() { reader_.Close(); }

 private:
  Background<TableReader> reader_;
};

// A pass behind Arrow's C stream interface. Its consumer may call it on any thread, with or without
// the GIL.
class ArrowStream {
 public:
  static nb::capsule Open(const Passes& passes) {
    auto stream = std::make_unique<ArrowArrayStream>(ArrowArrayStream{
        [](ArrowArrayStream* self, ArrowSchema* out) {
          return Of(self).Run([&] { return Of(self).passes_.table.WriteSchema(out); });
        },
        [](ArrowArrayStream* self, ArrowArray* out) {
          return Of(self).Run([&] { return WithoutAnyGil([&] { return Of(self).Next(out); }); });
        },
        [](ArrowArrayStream* self) { return Of(self).message_.c_str(); },
        [](ArrowArrayStream* self) {
          delete &Of(self);
          self->release = nullptr;
        },
        new ArrowStream(passes)});
    return CapsuleOf(std::move(stream), "arrow_array_stream");
  }

 private:
  explicit ArrowStream(Passes passes) : passes_(std::move(passes)) {}

  static ArrowStream& Of(ArrowArrayStream* stream) {
    return *static_cast<ArrowStream*>(stream->private_data);
  }

  // Returns an errno. After a failure, every call fails in the same way.
  template <typename Step>
  int Run(Step step) {
    if (failure_ != 0) return failure_;
    try {
      const absl::Status status = step();
      message_ = std::string(status.message());
      if (!status.ok()) failure_ = absl::IsInvalidArgument(status) ? EINVAL : EIO;
    } catch (const std::bad_alloc&) {
      failure_ = ENOMEM;
    }
    return failure_;
  }

  absl::Status Next(ArrowArray* out) {
    if (!std::exchange(is_started_, true)) EXPARSE_RETURN_IF_ERROR(passes_.Start(reader_));
    const std::shared_ptr<TableReader> reader = reader_.get();
    if (reader == nullptr)
      return absl::FailedPreconditionError(Background<TableReader>::kNotRunning);
    do {
      // A thread that is reading a Python object may stop for good when Python ends.
      if (!EntryPermit()) return absl::CancelledError("Python is ending");
      if (IsInterrupted()) return absl::CancelledError("reading was interrupted");
    } while (!reader->Wait(kCheckSignalsEvery));
    const absl::StatusOr<std::unique_ptr<ArrowExport>> batch = reader->TakeBatch();
    if (!batch.ok()) return batch.status();
    *out = {};
    if (*batch != nullptr) Move((*batch)->array(), out);
    return absl::OkStatus();
  }

  // Python handles signals on its main thread alone. No exception can cross the interface, so
  // Ctrl-C is made to come again once the consumer has returned.
  bool IsInterrupted() {
    // The wheel runs on glibc 2.28, which has no gettid().
    if (syscall(SYS_gettid) != getpid() || !signals_.IsInterrupted()) return false;
    WithGil([] {
      const bool is_keyboard = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0;
      is_keyboard ? PyErr_Clear() : PyErr_WriteUnraisable(nullptr);
      if (is_keyboard) PyErr_SetInterrupt();
    });
    return true;
  }

  const Passes passes_;
  Background<TableReader> reader_;
  bool is_started_ = false;
  SignalWatch signals_;
  int failure_ = 0;
  std::string message_;
};

void CompileTable(TableHandle* handle, const nb::bytes& serialized,
                  std::optional<std::vector<std::string>> columns, std::vector<std::string> text,
                  bool all_text, bool refuse_other_keys, std::string remedy) {
  v1::Config config = ToConfig(serialized);
  const TableOptions options{std::move(columns), std::move(text), all_text, refuse_other_keys,
                             std::move(remedy)};
  auto plan = WithoutGil([&] { return TablePlan::Compile(std::move(config), options); });
  if (!plan.ok()) Raise(plan.status());
  new (handle) TableHandle{*std::move(plan)};
}

nb::capsule SchemaOf(const TableHandle& table) {
  auto schema = std::make_unique<ArrowSchema>();
  if (const absl::Status status = table.WriteSchema(schema.get()); !status.ok()) Raise(status);
  return CapsuleOf(std::move(schema), "arrow_schema");
}

}  // namespace

void DefineTables(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<TableHandle>(module, "Table")
      .def("__init__", CompileTable, "config"_a, "columns"_a.none(), "text"_a, "all_text"_a,
           "refuse_other_keys"_a, "remedy"_a)
      .def_prop_ro("names", [](const TableHandle& table) { return table.plan->names; })
      .def("__arrow_c_schema__", SchemaOf);
  nb::class_<Passes>(module, "TablePasses")
      .def(
          "__init__",
          [](Passes* passes, const TableHandle& table, nb::handle sources, size_t batch_size,
             size_t max_record_bytes, size_t threads, bool caller_works) {
            new (passes) Passes{
                table, ToSources(sources), {batch_size, max_record_bytes, threads, caller_works}};
          },
          "table"_a, "sources"_a, "batch_size"_a, "max_record_bytes"_a, "threads"_a,
          "caller_works"_a)
      .def("stream", ArrowStream::Open);
  nb::class_<TablePass>(module, "TablePass")
      .def(nb::init<const Passes&>(), "passes"_a)
      .def("next", &TablePass::Next)
      .def("close", &TablePass::Close);
}

}  // namespace exparse::bindings
