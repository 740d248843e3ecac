#include "bindings/sources.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "core/base/text.h"
#include "core/error.h"
#include "io/find_files.h"

namespace exparse::bindings {
namespace {

// Calls read(position, size) from any thread. `get_read` gives that function, with the GIL. The
// bytes are copied to `out`, unless that is null.
template <typename GetRead>
absl::StatusOr<HeldBytes> CallRead(GetRead get_read, uint64_t position, size_t size, char* out) {
  const EntryPermit permit;
  if (!permit) return absl::CancelledError("Python is ending");
  return WithGil([&]() -> absl::StatusOr<HeldBytes> {
    try {
      nb::object bytes = Checked(SurvivingExit([&] {
        return PyObject_CallFunction(get_read(), "Kn", position, static_cast<Py_ssize_t>(size));
      }));
      const std::string_view view = View(nb::borrow<nb::bytes>(bytes));
      if (out != nullptr) return HeldBytes{{out, view.copy(out, size)}, nullptr};
      return HeldBytes{view, Share(std::move(bytes))};
    } catch (const nb::python_error& error) {
      return absl::UnavailableError(Printable(Abridge(nb::repr(error.value()).c_str(), 500)));
    }
  });
}

class ObjectReader : public ByteReader {
 public:
  ObjectReader(SharedObject opener, const ShouldStop& stop)
      : opener_(std::move(opener)), stop_(stop) {}

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    if (stop_()) return absl::CancelledError("reading was stopped");
    const auto get_read = [&] {
      if (read_ == nullptr) read_ = Share(Checked(PyObject_CallNoArgs(opener_.get())));
      return read_.get();
    };
    const absl::StatusOr<HeldBytes> read = CallRead(get_read, position, size, out);
    if (!read.ok()) return read.status();
    return read->bytes.size();
  }

 private:
  const SharedObject opener_;
  const ShouldStop& stop_;
  SharedObject read_;  // Gives `bytes`. Dropping it closes the file.
};

// Indexed by FileSystem::Entry::Kind.
constexpr std::array<std::string_view, 4> kEntryKinds = {"nothing", "file", "pipe", "folder"};

// `FileSystem` in _native.pyi. Its exceptions pass through. Use it with the GIL.
class ObjectFileSystem : public FileSystem {
 public:
  explicit ObjectFileSystem(nb::handle system) : system_(system) {}

  absl::StatusOr<Entry> Stat(const std::string& path) const override {
    return ToEntry(system_.attr("stat")(PathToPython(path)));
  }
  absl::StatusOr<std::vector<Entry>> List(const std::string& folder) const override {
    std::vector<Entry> entries;
    for (const nb::handle entry : system_.attr("list")(PathToPython(folder)))
      entries.push_back(ToEntry(entry));
    return entries;
  }
  void WillListBelow(const std::string& folder) const override {
    system_.attr("will_list_below")(PathToPython(folder));
  }
  void WillStat(const std::vector<std::string>& paths) const override {
    nb::list listed;
    for (const std::string& path : paths) listed.append(PathToPython(path));
    system_.attr("will_stat")(listed);
  }
  Source Open(const Entry& file) const override {
    return ToSource(system_.attr("open")(PathToPython(file.path), file.size));
  }

 private:
  static Entry ToEntry(nb::handle entry) {
    const auto* kind = std::ranges::find(kEntryKinds, nb::cast<std::string>(entry[1]));
    return {PathOf(entry[0]), static_cast<Entry::Kind>(kind - kEntryKinds.begin()),
            nb::cast<std::optional<uint64_t>>(entry[2])};
  }

  nb::handle system_;
};

nb::list Find(const nb::str& text, nb::handle system) {
  const std::string pattern = PathOf(text);
  const auto files = system.is_none() ? WithoutGil([&] { return FindFiles(pattern); })
                                      : FindFiles(pattern, ObjectFileSystem(system));
  if (!files.ok()) {
    const RecordPlace place{pattern};
    const nb::object error = ToException(ErrorOf(files.status()), &place);
    error.attr("record") = nb::none();
    error.attr("offset") = nb::none();
    Raise(error);
  }
  nb::list found;
  for (const FileSystem::Entry& file : *files)
    found.append(nb::make_tuple(PathToPython(file.path),
                                std::string(kEntryKinds[static_cast<size_t>(file.kind)]),
                                file.size));
  return found;
}

}  // namespace

Source ToSource(nb::handle source) {
  const nb::object opener = source.attr("opener");
  using Kind = FileSystem::Entry::Kind;
  Source converted =
      FileSystem().Open({PathOf(source.attr("name")),
                         nb::cast<bool>(source.attr("can_reread")) ? Kind::kFile : Kind::kPipe,
                         nb::cast<std::optional<uint64_t>>(source.attr("size"))});
  converted.records = nb::cast<std::optional<uint64_t>>(source.attr("records"));
  converted.skip = nb::cast<uint64_t>(source.attr("skip"));
  converted.head.records =
      nb::cast<std::optional<uint64_t>>(source.attr("stop")).value_or(UINT64_MAX);
  if (opener.is_none()) return converted;
  converted.requests_at_once = nb::cast<size_t>(source.attr("requests_at_once"));
  if (converted.requests_at_once > 0) {
    converted.read_range = [read = Share(source.attr("read_range"))](uint64_t position,
                                                                     size_t size) {
      return CallRead([&] { return read.get(); }, position, size, nullptr);
    };
  }
  converted.open = [shared = Share(opener)](const ShouldStop& stop) {
    return std::make_unique<ObjectReader>(shared, stop);
  };
  return converted;
}

std::vector<Source> ToSources(nb::handle sources) {
  std::vector<Source> converted;
  for (const nb::handle source : sources) converted.push_back(ToSource(source));
  return converted;
}

void DefineFindFiles(nb::module_& module) {
  module.def("find_files", Find, nb::arg("pattern"), nb::arg("system").none());
}

}  // namespace exparse::bindings
