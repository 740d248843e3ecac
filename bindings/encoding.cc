#include "bindings/encoding.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "bindings/arrays.h"
#include "bindings/arrow_source.h"
#include "bindings/conversions.h"
#include "bindings/object_column.h"
#include "core/encode/arrow_reader.h"
#include "core/encode/refusal.h"
#include "core/encoder.h"
#include "core/error.h"

namespace exparse::bindings {
namespace {

// The columns of one map of the records. `Columns` in _native.pyi describes its methods. They only
// gather, and Arrow data is read later, without the GIL.
class PythonColumns {
 public:
  explicit PythonColumns(bool are_feature_lists) : are_feature_lists_(are_feature_lists) {}
  PythonColumns(const PythonColumns&) = delete;
  PythonColumns& operator=(const PythonColumns&) = delete;

  void AddTensor(nb::handle name, nb::handle values, const nb::tuple& splits, nb::handle validity) {
    nb::list column;
    column.append(nb::make_tuple(values, splits));
    ArrowExport& exported = *exports_.emplace_back(ExportArrow(column, validity, /*utf8=*/false));
    arrow_.emplace_back(Keep(name), are_feature_lists_, *exported.schema()->children[0])
        .AddWhole(*exported.array()->children[0]);
  }

  void AddArrow(nb::handle name, nb::handle array) {
    const ArrowSource& source = *sources_.emplace_back(ArrowSource::Read(array));
    Chunked& column = arrow_.emplace_back(Keep(name), are_feature_lists_, source.schema());
    for (const ArrowArray& chunk : source.chunks()) column.AddWhole(chunk);
  }

  void AddTable(nb::handle table) {
    const ArrowSource& source = *sources_.emplace_back(ArrowSource::Read(table));
    const ArrowSchema& schema = source.schema();
    if (std::string_view(schema.format) != "+s")
      throw nb::type_error("an Arrow array is one column; give it a name, in a dict or a table");
    rows_ = 0;
    for (const ArrowArray& chunk : source.chunks()) {
      if (chunk.null_count != 0 && chunk.buffers[0] != nullptr)
        throw nb::value_error("a whole row is null; flatten the struct array into a table first");
      *rows_ += static_cast<size_t>(chunk.length);
    }
    for (int64_t i = 0; i < schema.n_children; ++i) {
      const ArrowSchema& field = *schema.children[i];
      Chunked& column =
          arrow_.emplace_back(field.name == nullptr ? "" : field.name, are_feature_lists_, field);
      for (const ArrowArray& chunk : source.chunks())
        column.chunks.push_back({chunk.children[i], static_cast<size_t>(chunk.offset),
                                 static_cast<size_t>(chunk.length)});
    }
  }

  void AddObjects(nb::handle name, const nb::list& cells) {
    ObjectColumn& column = objects_.emplace_back(Keep(name), are_feature_lists_);
    size_t row = 0;
    for (; row < cells.size(); ++row) column.Add(row, nb::object(cells[row]));
    columns_.push_back(column.Finish(row));
  }

  // Nothing else may hold the list.
  void AddRows(const nb::list& rows) {
    const size_t first = objects_.size();
    const nb::dict places;
    for (size_t row = 0; row < rows.size(); ++row) {
      // Reading a value can run Python code, which might change the dict itself.
      const auto cells = nb::steal<nb::dict>(Checked(PyDict_Copy(rows[row].ptr())).release());
      for (const auto [name, cell] : cells) {
        PyObject* place = PyDict_GetItem(places.ptr(), name.ptr());
        if (place == nullptr) {
          places[name] = objects_.size();
          objects_.emplace_back(Keep(name), are_feature_lists_);
        }
        objects_[place == nullptr ? objects_.size() - 1 : PyLong_AsSize_t(place)].Add(row, cell);
      }
    }
    rows_ = rows.size();
    for (size_t i = first; i < objects_.size(); ++i)
      columns_.push_back(objects_[i].Finish(rows.size()));
  }

  // It needs no GIL. It sets `rows`, unless that is known already.
  absl::Status Finish(std::vector<NamedColumn>& columns, std::optional<size_t>& rows) {
    for (Chunked& column : arrow_) {
      for (const auto& [array, first, count] : column.chunks)
        EXPARSE_RETURN_IF_ERROR(column.reader.Add(column.schema, *array, first, count));
      columns_.push_back(column.reader.Finish());
    }
    if (!rows_ && !columns_.empty()) {
      // With the median, an error blames the column that differs from the rest.
      std::vector<size_t> counts;
      for (const NamedColumn& named : columns_) counts.push_back(named.column.levels[0].rows);
      const auto middle = counts.begin() + std::ssize(counts) / 2;
      if (counts.size() > 2) std::ranges::nth_element(counts, middle);
      rows_ = counts.size() > 2 ? *middle : counts[0];
    }
    if (!rows) rows = rows_;
    if (columns_.empty() && rows_ && rows != rows_)
      return CannotEncode("", "the context and the feature lists have different numbers of rows");
    columns = std::move(columns_);
    return absl::OkStatus();
  }

 private:
  struct Chunked {
    struct Chunk {
      const ArrowArray* array;
      size_t first;
      size_t count;
    };

    Chunked(std::string_view name, bool is_feature_list, const ArrowSchema& schema)
        : reader(name, is_feature_list), schema(schema) {}
    void AddWhole(const ArrowArray& array) {
      chunks.push_back({&array, 0, static_cast<size_t>(array.length)});
    }

    ArrowReader reader;
    const ArrowSchema& schema;
    std::vector<Chunk> chunks;
  };

  std::string_view Keep(nb::handle name) {
    if (!PyUnicode_Check(name.ptr()) && !PyBytes_Check(name.ptr()))
      throw nb::type_error(
          ("a column's name must be a string, not " + std::string(nb::repr(name).c_str())).c_str());
    return View(names_.emplace_back(
        PyBytes_Check(name.ptr())
            ? nb::borrow<nb::bytes>(name)
            : nb::borrow<nb::bytes>(Checked(PyUnicode_AsUTF8String(name.ptr())))));
  }

  bool are_feature_lists_;
  std::optional<size_t> rows_;
  std::vector<nb::bytes> names_;
  std::vector<std::unique_ptr<ArrowExport>> exports_;
  std::vector<std::unique_ptr<ArrowSource>> sources_;
  std::deque<Chunked> arrow_;
  std::deque<ObjectColumn> objects_;
  std::vector<NamedColumn> columns_;
};

EncodedRecords Encode(PythonColumns& features, PythonColumns* lists) {
  absl::StatusOr<EncodedRecords> records = WithoutGil([&]() -> absl::StatusOr<EncodedRecords> {
    ColumnBatch batch;
    std::optional<size_t> rows;
    EXPARSE_RETURN_IF_ERROR(features.Finish(batch.features, rows));
    if (lists != nullptr) EXPARSE_RETURN_IF_ERROR(lists->Finish(batch.feature_lists, rows));
    batch.rows = rows.value_or(0);
    return EncodeRecords(batch);
  });
  if (!records.ok()) RaiseEncodingError(records.status());
  return *std::move(records);
}

nb::tuple EncodeToRun(PythonColumns& features, PythonColumns* lists) {
  EncodedRecords records = Encode(features, lists);
  nb::object offsets = NewArray(v1::DATA_TYPE_INT64, {std::ssize(records.offsets)});
  std::ranges::copy(records.offsets, ViewArray(offsets).as<int64_t>().data());
  return nb::make_tuple(offsets,
                        TakeBytes(std::move(records.bytes), records.size() > 0 ? kSlack : 0));
}

nb::bytes EncodeList(const nb::bytes& context, PythonColumns& items) {
  const EncodedRecords records = Encode(items, nullptr);
  const absl::StatusOr<std::string> list =
      WithoutGil([&] { return EncodeExampleList(View(context), records); });
  if (!list.ok()) Raise(list.status());
  return Bytes(*list);
}

}  // namespace

void DefineEncoding(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<PythonColumns>(module, "Columns")
      .def(nb::init<bool>(), "are_feature_lists"_a)
      .def("add_tensor", &PythonColumns::AddTensor, "name"_a.none(), "values"_a, "splits"_a,
           "validity"_a.none())
      .def("add_arrow", &PythonColumns::AddArrow, "name"_a.none(), "array"_a)
      .def("add_table", &PythonColumns::AddTable, "table"_a)
      .def("add_objects", &PythonColumns::AddObjects, "name"_a.none(), "cells"_a)
      .def("add_rows", &PythonColumns::AddRows, "rows"_a);
  module.def("encode_records", EncodeToRun, "features"_a, "feature_lists"_a.none());
  module.def("encode_example_list", EncodeList, "context"_a, "items"_a);
}

}  // namespace exparse::bindings
