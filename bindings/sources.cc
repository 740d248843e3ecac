#include "bindings/sources.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "core/base/text.h"
#include "io/find_files.h"

namespace exparse::bindings {
namespace {

class ObjectReader : public ByteReader {
 public:
  ObjectReader(SharedObject opener, const ShouldStop& stop)
      : opener_(std::move(opener)), stop_(stop) {}

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    if (stop_()) return absl::CancelledError("reading was stopped");
    const EntryPermit permit;
    if (!permit) return absl::CancelledError("Python is ending");
    return WithGil([&]() -> absl::StatusOr<size_t> {
      try {
        if (read_ == nullptr)
          read_ = Share(Checked(SurvivingExit([&] { return PyObject_CallNoArgs(opener_.get()); })));
        const nb::object bytes = Checked(SurvivingExit([&] {
          return PyObject_CallFunction(read_.get(), "Kn", position, static_cast<Py_ssize_t>(size));
        }));
        return View(nb::borrow<nb::bytes>(bytes)).copy(out, size);
      } catch (const nb::python_error& error) {
        return absl::UnavailableError(Printable(Abridge(nb::repr(error.value()).c_str(), 500)));
      }
    });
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
  if (opener.is_none()) return converted;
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
