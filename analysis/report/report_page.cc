#include "analysis/report/report_page.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/report/html.h"

namespace exparse {
namespace {

// In characters: UTF-8 continuation bytes take no room.
size_t Width(const std::string& text) {
  return static_cast<size_t>(
      std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; }));
}

std::string TableHtml(const Table& rows) {
  std::string html = "<table>";
  for (const auto& row : rows) {
    const bool is_heading = &row == rows.data();
    const char* tag = is_heading ? "th" : "td";
    html += is_heading ? "<thead><tr>" : "<tr>";
    for (const std::string& cell : row)
      absl::StrAppend(&html, "<", tag, R"( style="text-align:left">)", html::Text(cell), "</", tag,
                      ">");
    html += is_heading ? "</tr></thead><tbody>" : "</tr>";
  }
  return html + "</tbody></table>";
}

}  // namespace

std::string FormatTable(const Table& rows) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text.append(row[i]).append(widths[i] - Width(row[i]) + kGap, ' ');
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string ReportPage::ToText() const {
  std::vector<std::string> parts;
  for (const auto& block : blocks_) {
    if (const auto* lines = std::get_if<0>(&block))
      parts.push_back(absl::StrJoin(*lines, "\n") + "\n");
    if (const auto* table = std::get_if<Table>(&block)) parts.push_back(FormatTable(*table));
  }
  return absl::StrJoin(parts, "\n");
}

std::string ReportPage::ToHtml() const {
  // These classes keep a notebook from reading dollar signs as mathematics.
  std::string html = R"(<div class="tex2jax_ignore mathjax_ignore">)";
  for (const auto& block : blocks_) {
    if (const auto* lines = std::get_if<0>(&block)) {
      for (const std::string& line : *lines)
        absl::StrAppend(&html, "<p>", html::Text(line), "</p>");
    } else if (const auto* table = std::get_if<Table>(&block)) {
      html += TableHtml(*table);
    } else {
      const auto& figure = std::get<Figure>(block);
      absl::StrAppend(
          &html, R"(<figure style="display:inline-block;width:24rem;margin:.5rem"><figcaption><b>)",
          html::Text(figure.name), "</b> ", html::Text(figure.caption), "</figcaption>",
          html::Chart(figure.name, figure.bars, /*has_baseline=*/true), "</figure>");
    }
  }
  return html + "</div>";
}

}  // namespace exparse
