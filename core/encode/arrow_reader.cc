#include "core/encode/arrow_reader.h"

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "core/base/text.h"
#include "core/columns/arrow_formats.h"
#include "core/decode/wire.h"
#include "core/encode/refusal.h"
#include "core/error.h"

namespace exparse {
namespace {

constexpr char kDamagedArray[] = "the Arrow array's offsets or indices do not fit its values";

template <typename T>
T Must(T outcome) {
  if (!outcome) throw std::bad_alloc();
  return outcome;
}

template <typename T>
T ElementOf(const ArrowArray& array, size_t buffer, size_t position) {
  return wire::Load<T>(static_cast<const char*>(array.buffers[buffer]) +
                       (static_cast<size_t>(array.offset) + position) * sizeof(T));
}

bool BitOf(const ArrowArray& array, size_t buffer, size_t position) {
  position += static_cast<size_t>(array.offset);
  return (static_cast<const uint8_t*>(array.buffers[buffer])[position / 8] >> position % 8 & 1) !=
         0;
}

// A negative number becomes one that fits no array.
size_t OffsetOf(const ArrowArray& array, bool is_large, size_t buffer, size_t position) {
  return static_cast<size_t>(is_large ? ElementOf<int64_t>(array, buffer, position)
                                      : ElementOf<int32_t>(array, buffer, position));
}

bool MayHaveNulls(std::string_view format, const ArrowArray& array) {
  // Unions and run-end encodings have no bitmap, and are refused later.
  return format == "n" || (array.null_count != 0 && array.n_buffers > 0 &&
                           array.buffers[0] != nullptr && !format.starts_with("+u"));
}

DType NumbersOf(std::string_view format) {
  for (const auto& [dtype, its_format] : kArrowNumberFormats) {
    if (its_format == format) return dtype;
  }
  return v1::DATA_TYPE_UNSPECIFIED;
}

// The size in a format such as "+w:16".
size_t FixedSizeOf(std::string_view format) {
  size_t size = 0;
  return absl::SimpleAtoi(std::string(format.substr(format.find(':') + 1)), &size) ? size : 0;
}

std::string TypeOf(std::string_view format) {
  constexpr std::array<std::pair<const char*, const char*>, 10> kTypes = {
      {{"ts", "a timestamp"},
       {"td", "a date"},
       {"tt", "a time"},
       {"tD", "a duration"},
       {"ti", "an interval"},
       {"d:", "a decimal"},
       {"+s", "a struct"},
       {"+m", "a map"},
       {"+u", "a union"},
       {"+r", "run-end encoded"}}};
  for (const auto& [prefix, type] : kTypes) {
    if (format.starts_with(prefix)) return type;
  }
  return "of Arrow's format " + Quote(format);
}

// Metadata is a count, and then keys and values that each have a length.
std::string_view MetadataOf(const ArrowSchema& schema, std::string_view wanted) {
  const char* next = schema.metadata;
  const auto number = [&] {
    return wire::Load<int32_t>(std::exchange(next, next + sizeof(int32_t)));
  };
  const auto text = [&] {
    const auto size = static_cast<size_t>(number());
    return std::string_view(std::exchange(next, next + size), size);
  };
  for (int32_t pairs = next == nullptr ? 0 : number(); pairs > 0; --pairs) {
    const std::string_view key = text();
    const std::string_view value = text();
    if (key == wanted) return value;
  }
  return {};
}

// The name of the schema's extension type, or nothing.
std::string_view ExtensionOf(const ArrowSchema& schema) {
  return MetadataOf(schema, "ARROW:extension:name");
}

// Why the one list that stores each of Arrow's tensors would be misread, or null.
const char* ObjectionToTensor(const ArrowSchema& schema, bool holds_steps) {
  if (ExtensionOf(schema) != "arrow.fixed_shape_tensor") return nullptr;
  auto type = nlohmann::json::parse(MetadataOf(schema, "ARROW:extension:metadata"),
                                    /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!type.is_object() || !std::is_sorted(type["permutation"].begin(), type["permutation"].end()))
    return "its tensors are not stored in row-major order; convert it with to_numpy_ndarray()";
  if (holds_steps && type["shape"].size() > 1)
    return "its tensors do not store their steps apart; convert it with to_numpy_ndarray()";
  return nullptr;
}

// For the formats of strings and binary.
StringRef StringAt(std::string_view format, const ArrowArray& array, size_t fixed_size,
                   size_t position) {
  const auto buffer = [&](size_t index) { return static_cast<const char*>(array.buffers[index]); };
  if (format[0] == 'w')
    return {buffer(1) + (static_cast<size_t>(array.offset) + position) * fixed_size, fixed_size};
  if (format[0] != 'v') {
    const bool is_large = format[0] == 'U' || format[0] == 'Z';
    const size_t start = OffsetOf(array, is_large, 1, position);
    return {buffer(2) + start, OffsetOf(array, is_large, 1, position + 1) - start};
  }
  struct View {
    uint32_t size, prefix, buffer, offset;
  };
  constexpr size_t kInlineBytes = sizeof(View) - sizeof(View::size);
  const char* const at = buffer(1) + (static_cast<size_t>(array.offset) + position) * sizeof(View);
  const auto view = wire::Load<View>(at);
  return {
      view.size <= kInlineBytes ? at + sizeof(view.size) : buffer(2 + view.buffer) + view.offset,
      view.size};
}

}  // namespace

// Some elements of an array, in the order that the column has them. The methods that move to
// another array return false if the positions do not fit that one.
class ArrowReader::Selection {
 public:
  struct Run {
    size_t first;
    size_t count;
  };

  Selection(const ArrowSchema& schema, const ArrowArray& array)
      : schema_(&schema), array_(&array), format_(schema.format) {}

  bool Add(size_t first, size_t count) {
    if (count == 0) return true;
    const auto length = static_cast<size_t>(array_->length);
    if (first > length || count > length - first) return false;
    if (!runs_.empty() && runs_.back().first + runs_.back().count == first) {
      runs_.back().count += count;
    } else {
      runs_.push_back({first, count});
    }
    size_ += count;
    return true;
  }

  // Drops the nulls, and moves to the dictionary if there is one. It calls keep(first, count) for
  // the elements that stay, by their places in the selection.
  template <typename Keep>
  bool Resolve(Keep keep) {
    const bool has_nulls = MayHaveNulls(format_, *array_);
    const bool has_dictionary = schema_->dictionary != nullptr;
    if (!has_nulls && !has_dictionary) return keep(0, size_), true;
    Selection kept = has_dictionary ? Selection(*schema_->dictionary, *array_->dictionary)
                                    : Selection(*schema_, *array_);
    const bool has_null_words = has_dictionary && MayHaveNulls(kept.format_, *kept.array_);
    const DType index_type = NumbersOf(format_);
    size_t place = 0;
    const bool fits = ForEach([&](size_t position) {
      ++place;
      if (has_nulls && IsNull(position)) return true;
      if (has_dictionary) {
        position = VisitNumeric(index_type, [&]<typename T>(T) {
          return static_cast<size_t>(ElementOf<T>(*array_, 1, position));
        });
        if (std::cmp_greater_equal(position, kept.array_->length)) return false;
        if (has_null_words && kept.IsNull(position)) return true;
      }
      keep(place - 1, 1);
      return kept.Add(position, 1);
    });
    *this = std::move(kept);
    return fits;
  }

  // Moves from lists to their elements, and calls visit(length) for each list.
  template <typename Visitor>
  bool Descend(Visitor visit) {
    Selection children(*schema_->children[0], *array_->children[0]);
    const bool is_fixed = is_fixed_list();
    const size_t fixed_size = is_fixed ? FixedSizeOf(format_) : 0;
    const bool is_large = format_.back() == 'L';
    const bool is_view = format_[1] == 'v';
    const bool fits = ForEach([&](size_t position) {
      const size_t start = is_fixed ? (static_cast<size_t>(array_->offset) + position) * fixed_size
                                    : OffsetOf(*array_, is_large, 1, position);
      size_t length = fixed_size;
      if (!is_fixed)
        length = is_view ? OffsetOf(*array_, is_large, 2, position)
                         : OffsetOf(*array_, is_large, 1, position + 1) - start;
      if (!children.Add(start, length)) return false;
      visit(length);
      return true;
    });
    *this = std::move(children);
    return fits;
  }

  // Calls visit(position) for each element, until it returns false.
  template <typename Visitor>
  bool ForEach(Visitor visit) const {
    for (const Run run : runs_) {
      for (size_t position = run.first; position < run.first + run.count; ++position) {
        if (!visit(position)) return false;
      }
    }
    return true;
  }

  const ArrowSchema& schema() const { return *schema_; }
  const ArrowArray& array() const { return *array_; }
  std::string_view format() const { return format_; }
  absl::Span<const Run> runs() const { return runs_; }
  size_t size() const { return size_; }
  bool is_fixed_list() const { return format_.starts_with("+w:"); }
  bool is_list() const {
    return is_fixed_list() || format_ == "+l" || format_ == "+L" || format_ == "+vl" ||
           format_ == "+vL";
  }

 private:
  bool IsNull(size_t position) const { return format_ == "n" || !BitOf(*array_, 0, position); }

  const ArrowSchema* schema_;
  const ArrowArray* array_;
  std::string_view format_;
  std::vector<Run> runs_;
  size_t size_ = 0;
};

absl::Status ArrowReader::Add(const ArrowSchema& schema, const ArrowArray& array, size_t first,
                              size_t count) {
  Selection selection(schema, array);
  if (!selection.Add(first, count)) return CannotEncode(name_, kDamagedArray);
  for (size_t depth = 0; depth < depth_; ++depth)
    EXPARSE_RETURN_IF_ERROR(AddLevel(depth, selection));
  return AddValues(selection);
}

absl::Status ArrowReader::AddLevel(size_t depth, Selection& selection) {
  Allowance unlimited;
  LevelBuilder& level = storage_.levels[depth];
  const size_t first_row = std::exchange(rows_[depth], rows_[depth] + selection.size());
  const size_t present_before = level.count();
  if (!selection.Resolve([&](size_t first, size_t count) {
        Must(level.AddRows(first_row + first, count, unlimited));
      }))
    return CannotEncode(name_, kDamagedArray);
  if (const char* objection = ObjectionToTensor(selection.schema(), depth + 1 < depth_))
    return CannotEncode(name_, objection);
  if (selection.is_list()) {
    int64_t* end = Must(level.AddEnds(selection.size(), unlimited));
    const auto add_row = [&](size_t length) {
      *end = end[-1] + static_cast<int64_t>(length);
      ++end;
    };
    return selection.Descend(add_row) ? absl::OkStatus() : CannotEncode(name_, kDamagedArray);
  }
  has_lists_ = false;
  if (depth + 1 == depth_ || selection.size() == 0) return absl::OkStatus();
  return CannotEncode(name_, level.View(0).row(present_before), kNotSteps);
}

absl::Status ArrowReader::AddValues(Selection& selection) {
  const size_t first_child = std::exchange(rows_[depth_], rows_[depth_] + selection.size());
  block_ = 1;
  const auto refuse = [&](size_t place, const std::string& cause) {
    return CannotEncode(name_, RowOf(Levels(), first_child + place / block_), cause);
  };
  while (has_lists_) {
    const size_t size = selection.size();
    size_t before_null = 0;
    if (!selection.Resolve(
            [&](size_t first, size_t count) { before_null += first == before_null ? count : 0; }))
      return CannotEncode(name_, kDamagedArray);
    if (before_null < size) return refuse(before_null, kNullInList);
    if (!selection.is_fixed_list()) break;
    if (const char* objection = ObjectionToTensor(selection.schema(), /*holds_steps=*/false))
      return CannotEncode(name_, objection);
    block_ *= FixedSizeOf(selection.format());
    if (!selection.Descend([](size_t) {})) return CannotEncode(name_, kDamagedArray);
  }

  const std::string_view format = selection.format();
  const ArrowArray& array = selection.array();
  // A library's own type, such as pandas's periods, means more than the numbers that store it.
  const std::string_view extension = ExtensionOf(selection.schema());
  const bool is_plain =
      selection.schema().dictionary == nullptr &&
      (extension.empty() || extension == "arrow.uuid" || extension == "arrow.json");
  Allowance unlimited;
  if (is_plain && NumbersOf(format) != v1::DATA_TYPE_UNSPECIFIED) {
    const size_t width = SizeOf(dtype_ = NumbersOf(format));
    for (const auto [first, count] : selection.runs())
      numbers_.emplace_back(static_cast<const char*>(array.buffers[1]) +
                                (static_cast<size_t>(array.offset) + first) * width,
                            count * width);
  } else if (const bool are_bits = is_plain && format == "b";
             are_bits || (extension == "arrow.bool8" && format == "c")) {
    dtype_ = v1::DATA_TYPE_UINT8;
    auto* out = Must(storage_.values.Extend<uint8_t>(selection.size(), unlimited));
    selection.ForEach([&](size_t position) {
      const bool value =
          are_bits ? BitOf(array, 1, position) : ElementOf<int8_t>(array, 1, position) != 0;
      return *out++ = value ? 1 : 0, true;
    });
  } else if (is_plain && format.find_first_of("uUzZvw") == 0) {
    dtype_ = v1::DATA_TYPE_STRING;
    const size_t fixed_size = format[0] == 'w' ? FixedSizeOf(format) : 0;
    auto* out = Must(storage_.values.Extend<StringRef>(selection.size(), unlimited));
    selection.ForEach([&](size_t position) {
      return *out++ = StringAt(format, array, fixed_size, position), true;
    });
  } else if (selection.size() > 0) {
    if (selection.is_list()) return refuse(0, kListInList);
    return refuse(
        0, Unstorable(extension.empty() ? TypeOf(format) : "of the type " + Quote(extension)));
  }
  return absl::OkStatus();
}

absl::InlinedVector<Level, 2> ArrowReader::Levels() const {
  absl::InlinedVector<Level, 2> levels;
  for (size_t i = 0; i < depth_; ++i)
    levels.push_back(storage_.levels[i].View(rows_[i], has_lists_ || i + 1 < depth_));
  return levels;
}

NamedColumn ArrowReader::Finish() {
  Allowance unlimited;
  for (size_t i = 0; numbers_.size() > 1 && i < numbers_.size(); ++i)
    std::ranges::copy(numbers_[i],
                      Must(storage_.values.Extend<char>(numbers_[i].size(), unlimited)));
  return {name_,
          dtype_,
          {.width = WidthOf(dtype_),
           .values = numbers_.size() == 1 ? numbers_[0] : storage_.values.view(),
           .block = block_,
           .levels = Levels()}};
}

}  // namespace exparse
