#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "core/config/document.h"
#include "core/config/first_error.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

// One pass over the tokens, for what protobuf's parser cannot do: it chooses the message, notes
// the lines, and leaves out each expanded Any, whose type that parser would have to know.
class TextOutline {
 public:
  TextOutline(const std::string& text, FirstError& errors)
      : input_(text.data(), static_cast<int>(text.size())), tokens_(&input_, &errors) {
    tokens_.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
  }

  // Returns the message to parse kept() into.
  pb::Message& Read(Document& document) {
    tokens_.Next();
    pb::Message& message = document.Choose(token().text);
    const pb::FieldDescriptor* field = nullptr;
    std::string previous;
    for (int depth = 0; token().type != pb::io::Tokenizer::TYPE_END; tokens_.Next()) {
      // A list's bracket follows a field's name or its colon. Here a field would start.
      if (document.schema && depth > 0 && token().text == "[" && Opens(previous) && SkipAny())
        continue;
      if (depth == 0 && token().type == pb::io::Tokenizer::TYPE_IDENTIFIER)
        field = message.GetDescriptor()->FindFieldByName(token().text);
      if (depth == 0 && Opens(token().text)) document.lines[field].push_back(token().line + 1);
      depth += Nesting();
      Keep();
      previous = token().text;
    }
    Keep();  // So that a missing brace is reported at the file's end.
    return message;
  }

  // The tokens that remain, each on its own line of the file.
  const std::string& kept() const { return kept_; }

 private:
  const pb::io::Tokenizer::Token& token() { return tokens_.current(); }
  static bool Opens(const std::string& text) { return text == "{" || text == "<"; }
  int Nesting() {
    if (Opens(token().text)) return 1;
    return token().text == "}" || token().text == ">" ? -1 : 0;
  }

  void Keep() {
    kept_.append(static_cast<size_t>(token().line - line_), '\n').append(token().text) += ' ';
    line_ = token().line;
  }

  // Moves to the last token of "[host/type] { ... }". False, and nothing is lost, if the brackets
  // hold no URL.
  bool SkipAny() {
    const size_t start = kept_.size();
    const int start_line = line_;
    bool is_url = false;
    do {
      Keep();
      is_url |= token().text == "/";
    } while (tokens_.Next() && token().text != "]");
    if (!is_url) return false;
    kept_.resize(start);
    line_ = start_line;
    for (int depth = 0; tokens_.Next();) {
      depth += Nesting();
      if (depth == 0 && token().text != ":") break;
    }
    return true;
  }

  pb::io::ArrayInputStream input_;
  pb::io::Tokenizer tokens_;
  std::string kept_;
  int line_ = 0;
};

}  // namespace

std::optional<SyntaxError> ReadTextFormat(const std::string& text, Document& document) {
  FirstError bad_token;
  TextOutline outline(text, bad_token);
  pb::Message& message = outline.Read(document);
  FirstError errors;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.SetRecursionLimit(Document::kMaxNesting);
  // Only a schema can have lost anything, and a bad token is best reported from the text itself.
  const bool as_written = !document.schema || bad_token.error;
  if (parser.ParseFromString(as_written ? text : outline.kept(), &message)) return std::nullopt;
  return errors.error.value_or(SyntaxError{1, "the file is not valid text format"});
}

}  // namespace exparse
