#include "service/http/error_tables.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "service/http/html.h"

namespace exparse {
namespace {

std::string Row(absl::Time time, absl::Span<const std::string> cells, uint64_t count) {
  std::string row =
      absl::StrCat("<tr><td class=time>",
                   absl::FormatTime("%m-%d %H:%M:%S", time, absl::UTCTimeZone()), "</td>");
  for (const std::string& cell : cells) absl::StrAppend(&row, "<td>", html::Text(cell), "</td>");
  return absl::StrCat(row, html::CountCell(count), "</tr>");
}

}  // namespace

std::string ErrorSection(const std::deque<RecentErrors::Entry>& errors) {
  std::string text = "<section id=errors><h2>Recent errors</h2>";
  if (errors.empty()) return text + "<p>None.</p></section>";
  text +=
      html::TableStart({"Last seen (UTC)", "Config", "Caller", "Feature", "Cause"}, {"Batches"});
  for (const RecentErrors::Entry& error : errors)
    text +=
        Row(error.last_seen, {error.config, error.caller, error.feature, error.cause}, error.times);
  return absl::StrCat(text, html::kTableEnd, "</section>");
}

std::string CallerSection(std::vector<Callers::Caller> callers) {
  std::erase_if(callers, [](const Callers::Caller& caller) { return caller.failed_batches == 0; });
  if (callers.empty()) return "";
  std::ranges::sort(callers, std::greater(), &Callers::Caller::last_error);
  std::string text = "<section id=callers><h2>Callers with failed batches</h2>" +
                     html::TableStart({"Last error (UTC)", "Caller"}, {"Failed batches"});
  for (const Callers::Caller& caller : callers)
    text += Row(caller.last_error, {caller.label}, caller.failed_batches);
  return absl::StrCat(text, html::kTableEnd, "</section>");
}

}  // namespace exparse
