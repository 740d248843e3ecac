// The HTML that the server's pages and a notebook's reports share.

#ifndef EXPARSE_ANALYSIS_REPORT_HTML_H_
#define EXPARSE_ANALYSIS_REPORT_HTML_H_

#include <string>
#include <vector>

#include "analysis/drift/chart.h"

namespace exparse::html {

// Every piece of users' text goes through here.
std::string Text(const std::string& text);

// An SVG image that needs no style sheet. The live shares are drawn over the baseline's, if
// `has_baseline`.
std::string Chart(const std::string& name, const std::vector<Bar>& bars, bool has_baseline);

}  // namespace exparse::html

#endif  // EXPARSE_ANALYSIS_REPORT_HTML_H_
