// The pieces that the HTML pages are made of.

#ifndef EXPARSE_SERVICE_HTTP_HTML_H_
#define EXPARSE_SERVICE_HTTP_HTML_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "analysis/report/html.h"
#include "service/http/page_text.h"

namespace exparse::html {

// A link to a config's page, and the label that a query of that page asks for.
std::string ConfigLink(const std::string& label);
std::string LabelInQuery(const std::string& query);

// A page is self-contained, under a policy that allows its own script and style alone.
std::string PageStart(const std::string& title);
HttpResponse FinishPage(PageText& page, int status = 200);

// Starts a table that sorts by any column. Those of `numbers` come last, and are of NumberCell.
std::string TableStart(absl::Span<const char* const> words, absl::Span<const char* const> numbers);
inline constexpr char kTableEnd[] = "</tbody></table>";
std::string NumberCell(double value, const std::string& shown, bool is_bad = false);
std::string CountCell(uint64_t count, bool is_bad_if_any = false);

}  // namespace exparse::html

#endif  // EXPARSE_SERVICE_HTTP_HTML_H_
