#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/ascii.h"
#include "core/base/text.h"
#include "core/config/document.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

// Empty if `json` is a valid `message`.
std::string JsonProblem(const std::string& json, pb::Message& message) {
  const auto status = pb::util::JsonStringToMessage(json, &message);
  return status.ok() ? "" : std::string(absl::StripAsciiWhitespace(std::string(status.message())));
}

// Protobuf's JSON parser reports no lines, and must know the type in each Any. So this walks the
// text first, beside the message's descriptor.
class JsonOutline final : public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonOutline(const std::string& text, Document& document)
      : stream_(text), kept_(text), document_(document), message_(&document.config) {}

  std::optional<SyntaxError> Read() {
    if (!nlohmann::json::sax_parse(stream_, this)) return error_;
    const std::string problem = JsonProblem(Text(0, kept_.size()), *message_);
    if (problem.empty()) return std::nullopt;
    // A bad value: the smallest piece that fails alone gives its line.
    for (const Piece& piece : pieces_) {
      const std::unique_ptr<pb::Message> alone(
          pb::MessageFactory::generated_factory()->GetPrototype(piece.type)->New());
      std::string cause = JsonProblem(Text(piece.start, piece.end), *alone);
      if (!cause.empty()) return SyntaxError{piece.line, std::move(cause)};
    }
    return SyntaxError{1, problem};
  }

  bool start_object(size_t /*elements*/) override {
    if (open_.size() > Document::kMaxNesting) return Fail("objects are nested too deeply");
    const pb::FieldDescriptor* field = open_.empty() ? nullptr : open_.back().field;
    const bool is_map = field != nullptr && field->is_map();
    open_.push_back({field != nullptr ? field->message_type() : nullptr,
                     is_map ? field->message_type()->map_value() : nullptr, is_map, Position() - 1,
                     open_arrays_});
    if (IsPiece()) {
      document_.lines[field].push_back(Line());
      pieces_.push_back({open_.back().type, Line(), open_.back().start, 0});
    }
    return true;
  }

  bool key(std::string& name) override {
    Object& object = open_.back();
    if (open_.size() == 1 && object.type == nullptr) {
      message_ = &document_.Choose(name);
      object.type = message_->GetDescriptor();
    }
    if (object.is_map || object.type == nullptr || IsAny(object)) return true;
    object.field = FieldNamed(*object.type, name);
    return object.field != nullptr || Fail("unknown field " + Quote(name));
  }

  bool end_object() override {
    if (IsPiece()) pieces_.back().end = Position();
    if (const Object& object = open_.back(); IsAny(object)) {
      const auto at = [&](size_t offset) { return kept_.begin() + static_cast<ptrdiff_t>(offset); };
      Line();  // While the line ends are still there to count.
      std::fill(at(object.start + 1), at(Position() - 1), ' ');
    }
    open_.pop_back();
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The library's own prefix says little, or repeats the line.
    const std::string what = error.what();
    const size_t prefix = what.find(": ");
    error_ = {LineAt(position - 1), prefix == std::string::npos ? what : what.substr(prefix + 2)};
    return false;
  }

  // Protobuf would leave it out, and every later word or boundary would get another ID.
  bool null() override {
    return open_.empty() || open_.back().arrays_outside == open_arrays_ ||
           Fail("a list cannot hold null");
  }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return NoteInteger(); }
  bool number_unsigned(uint64_t /*value*/) override { return NoteInteger(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(size_t /*elements*/) override {
    return ++open_arrays_ <= Document::kMaxNesting || Fail("arrays are nested too deeply");
  }
  bool end_array() override { return open_arrays_-- > 0; }

 private:
  struct Object {
    const pb::Descriptor* type;        // Null where no message belongs.
    const pb::FieldDescriptor* field;  // The one whose value is being read.
    bool is_map;
    size_t start;
    int arrays_outside;
  };
  // A message in a top-level field.
  struct Piece {
    const pb::Descriptor* type;
    int line;
    size_t start;
    size_t end;
  };

  static bool IsAny(const Object& object) {
    return object.type != nullptr &&
           object.type->well_known_type() == pb::Descriptor::WELLKNOWNTYPE_ANY;
  }
  bool IsPiece() const {
    return open_.size() == 2 && open_.back().type != nullptr && !open_.back().is_map;
  }

  // The words and the mask of an int64 feature are strings to protobuf, but people write numbers.
  bool NoteInteger() {
    const pb::FieldDescriptor* field = open_.empty() ? nullptr : open_.back().field;
    if (field == nullptr || field->containing_type() != v1::FeatureSpec::descriptor() ||
        (field->number() != v1::FeatureSpec::kVocabularyFieldNumber &&
         field->number() != v1::FeatureSpec::kMaskFieldNumber))
      return true;
    // The parser has read one byte past the number.
    const size_t end = std::min(Position(), kept_.size()) - 1;
    quotes_.push_back(kept_.find_last_not_of("-0123456789", end - 1) + 1);
    quotes_.push_back(end);
    return true;
  }

  // A part of the text as protobuf must be given it.
  std::string Text(size_t start, size_t end) const {
    std::string text;
    for (auto quote = std::ranges::lower_bound(quotes_, start);
         quote != quotes_.end() && *quote < end; ++quote) {
      text.append(kept_, start, *quote - start) += '"';
      start = *quote;
    }
    return text.append(kept_, start, end - start);
  }

  size_t Position() { return static_cast<size_t>(stream_.tellg()); }
  int Line() { return LineAt(Position()); }
  // Offsets never fall, so the text is counted once.
  int LineAt(size_t offset) {
    for (; counted_ < std::min(offset, kept_.size()); ++counted_) line_ += kept_[counted_] == '\n';
    return line_;
  }

  bool Fail(std::string cause) {
    error_ = {Line(), std::move(cause)};
    return false;
  }

  std::istringstream stream_;
  std::string kept_;  // The text, with each Any emptied.
  Document& document_;
  pb::Message* message_;
  std::vector<Object> open_;
  int open_arrays_ = 0;
  std::vector<Piece> pieces_;
  std::vector<size_t> quotes_;  // Where quotation marks are to be added, in rising order.
  size_t counted_ = 0;
  int line_ = 1;
  std::optional<SyntaxError> error_;
};

}  // namespace

std::optional<SyntaxError> ReadJson(const std::string& text, Document& document) {
  return JsonOutline(text, document).Read();
}

}  // namespace exparse
