#include "core/write/arrow_writer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/columns/arrow_formats.h"

namespace exparse {
namespace {

constexpr int64_t kArrowNullable = 2;

const char* FormatOf(DType dtype, bool utf8) {
  for (const auto& [its_dtype, format] : kArrowNumberFormats) {
    if (its_dtype == dtype) return format;
  }
  if (dtype == v1::DATA_TYPE_BOOL) return "b";
  return utf8 ? "u" : "z";
}

// The structs of one export, with what they point at. A consumer may move any of them out and
// release it by itself, so the tree counts those that are not released yet.
template <typename Struct, typename Extra>
class Tree {
 public:
  struct Node {
    Struct self{};
    Struct* child = nullptr;
    Extra extra{};
  };

  Tree(size_t nodes, std::shared_ptr<const void> owner) : owners_({std::move(owner)}) {
    nodes_.reserve(nodes);
  }

  void Keep(std::shared_ptr<const void> owner) { owners_.push_back(std::move(owner)); }

  // Adds a node above `child`, which may be null.
  Node& Add(Struct* child) {
    Node& node = nodes_.emplace_back();
    node.child = child;
    node.self.n_children = child == nullptr ? 0 : 1;
    node.self.children = &node.child;
    node.self.release = Release;
    node.self.private_data = this;
    return node;
  }

  // Hands the tree over to the root that it returns, whose children are `columns`.
  static Node& Finish(std::unique_ptr<Tree> tree, std::vector<Struct*> columns) {
    Node& root = tree->Add(nullptr);
    tree->columns_ = std::move(columns);
    root.self.n_children = std::ssize(tree->columns_);
    root.self.children = tree->columns_.data();
    tree->unreleased_ = tree->nodes_.size();
    root.self.private_data = tree.release();
    return root;
  }

 private:
  static void Release(Struct* root) {
    auto* tree = static_cast<Tree*>(root->private_data);
    const size_t count = MarkReleased(*root);
    if (tree->unreleased_.fetch_sub(count) == count) delete tree;
  }

  static size_t MarkReleased(Struct& node) {
    if (std::exchange(node.release, nullptr) == nullptr) return 0;
    size_t count = 1;
    for (int64_t i = 0; i < node.n_children; ++i) count += MarkReleased(*node.children[i]);
    return count;
  }

  std::vector<Node> nodes_;
  std::vector<Struct*> columns_;
  std::atomic<size_t> unreleased_ = 0;
  absl::InlinedVector<std::shared_ptr<const void>, 1> owners_;
};

using ArrayTree = Tree<ArrowArray, std::array<const void*, 3>>;             // With its buffers.
using SchemaTree = Tree<ArrowSchema, std::pair<std::string, std::string>>;  // Its format and name.

int64_t ElementsIn(absl::Span<const int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace

ArrowExport::ArrowExport(absl::Span<const ArrowColumn> columns, std::shared_ptr<const void> owner) {
  size_t nodes = 1;
  for (const ArrowColumn& column : columns) nodes += 1 + column.shape.size() + column.lists.size();
  auto tree = std::make_unique<ArrayTree>(nodes, std::move(owner));
  std::vector<ArrowArray*> tops;
  tops.reserve(columns.size());
  int64_t rows = columns.empty() ? 0 : INT64_MAX;
  for (const ArrowColumn& column : columns) {
    ArrowArray* top = nullptr;
    // The first buffer of every array is its validity bitmap.
    const auto add = [&](std::string_view format, int64_t length,
                         std::initializer_list<const void*> buffers) {
      ArrayTree::Node& node = tree->Add(top);
      std::ranges::copy(buffers, node.extra.begin() + 1);
      top = &node.self;
      top->length = length;
      top->n_buffers = 1 + std::ssize(buffers);
      top->buffers = node.extra.data();
      signature_.append(format).push_back(',');
    };
    const absl::Span<const int64_t> shape = column.shape;
    if (column.dtype == v1::DATA_TYPE_STRING) {
      add(FormatOf(column.dtype, column.is_text), ElementsIn(shape),
          {column.string_offsets, column.data});
    } else if (column.dtype == v1::DATA_TYPE_BOOL) {
      const auto count = static_cast<size_t>(ElementsIn(shape));
      const auto bits = std::make_shared<std::vector<uint8_t>>(count / 8 + 1);
      for (size_t i = 0; i < count; ++i)
        (*bits)[i / 8] |= static_cast<uint8_t>((column.data[i] != 0 ? 1 : 0) << i % 8);
      tree->Keep(bits);
      add(FormatOf(column.dtype, false), ElementsIn(shape), {bits->data()});
    } else {
      add(FormatOf(column.dtype, column.is_text), ElementsIn(shape), {column.data});
    }
    for (size_t dim = shape.size(); dim-- > 1;)
      add(absl::StrCat("+w:", shape[dim]), ElementsIn(shape.first(dim)), {});
    const auto set_validity = [&](ArrowColumn::Validity validity) {
      top->buffers[0] = validity.bits;
      top->null_count = validity.nulls;
    };
    set_validity(column.validity);
    for (const ArrowColumn::List& list : column.lists) {
      add(list.is_large ? "+L" : "+l", static_cast<int64_t>(list.rows), {list.offsets});
      set_validity(list.validity);
    }
    is_rectangular_ &= tops.empty() || top->length == rows;
    rows = std::min(rows, top->length);
    tops.push_back(top);
  }
  ArrayTree::Node& root = ArrayTree::Finish(std::move(tree), std::move(tops));
  array_ = root.self;
  array_.length = rows;
  array_.n_buffers = 1;
  array_.buffers = root.extra.data();
}

ArrowExport::~ArrowExport() {
  if (array_.release != nullptr) array_.release(&array_);
  if (schema_.release != nullptr) schema_.release(&schema_);
}

ArrowSchema* ArrowExport::schema(absl::Span<const std::string> names) {
  if (schema_.release != nullptr) return &schema_;
  const std::vector<std::string> formats = absl::StrSplit(signature_, ',', absl::SkipEmpty());
  auto tree = std::make_unique<SchemaTree>(formats.size() + 1, nullptr);
  std::vector<ArrowSchema*> tops;
  for (size_t i = 0; i < formats.size(); ++i) {
    // A list, whose format starts with a plus, wraps the array before it.
    if (formats[i][0] != '+') tops.push_back(nullptr);
    const bool is_top = i + 1 == formats.size() || formats[i + 1][0] != '+';
    SchemaTree::Node& node = tree->Add(tops.back());
    node.extra = {formats[i], is_top && !names.empty() ? names[tops.size() - 1] : "item"};
    node.self.format = node.extra.first.c_str();
    node.self.name = node.extra.second.c_str();
    node.self.flags = kArrowNullable;
    tops.back() = &node.self;
  }
  schema_ = SchemaTree::Finish(std::move(tree), std::move(tops)).self;
  schema_.format = "+s";
  schema_.name = "";
  return &schema_;
}

}  // namespace exparse
