// A report that reads as text in a terminal, and as HTML in a notebook.

#ifndef EXPARSE_ANALYSIS_REPORT_REPORT_PAGE_H_
#define EXPARSE_ANALYSIS_REPORT_REPORT_PAGE_H_

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "analysis/drift/chart.h"

namespace exparse {

// The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

// Left-aligned, a line per row.
std::string FormatTable(const Table& rows);

class ReportPage {
 public:
  struct Figure {
    std::string name;
    std::string caption;
    std::vector<Bar> bars;
  };

  // A paragraph of one or more lines, which have no line ends.
  void AddLines(std::vector<std::string> lines) { blocks_.emplace_back(std::move(lines)); }
  // A table that has only its heading is left out.
  void AddTable(Table table) {
    if (table.size() > 1) blocks_.emplace_back(std::move(table));
  }
  // Only the HTML has the figures.
  void AddFigure(Figure figure) { blocks_.emplace_back(std::move(figure)); }

  // A blank line divides the blocks.
  std::string ToText() const;
  std::string ToHtml() const;

 private:
  std::vector<std::variant<std::vector<std::string>, Table, Figure>> blocks_;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_REPORT_REPORT_PAGE_H_
