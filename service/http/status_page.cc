#include "service/http/status_page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "service/http/html.h"
#include "service/http/problem_table.h"

namespace exparse {
namespace {

void AddConfigList(const std::vector<ConfigSnapshot>& configs, PageText& page) {
  page.Append("<section id=configs><h2>Configs</h2>");
  page.Append(configs.empty() ? "<p>None yet. One appears here when a client first uses it.</p>"
                              : html::TableStart({"Config", "Kind", "Baseline"},
                                                 {"Features", "Recent records", "Recently refused",
                                                  "All records"}));
  for (const ConfigSnapshot& config : configs) {
    const char* baseline = "none";
    if (config.drift)
      baseline = config.drift->report.records > 0 ? "compared" : "waiting for records";
    page.Append(absl::StrCat("<tr><td>", html::ConfigLink(config.label), "</td><td>",
                             config.plan ? NameOf(config.plan->kind()) : "", "</td><td>", baseline,
                             "</td>", html::CountCell(config.features.size()),
                             html::CountCell(config.recent.examples),
                             html::CountCell(AllReasons(config.recent.refused), true),
                             html::CountCell(config.lifetime.examples), "</tr>"));
  }
  page.Append(absl::StrCat(configs.empty() ? "" : html::kTableEnd, "</section>"));
}

std::string ErrorList(const std::deque<RecentErrors::Entry>& errors) {
  std::string text = "<section id=errors><h2>Recent errors</h2>";
  if (errors.empty()) return text + "<p>None.</p></section>";
  text += html::TableStart({"Last seen (UTC)", "Config", "Feature", "Cause"}, {"Batches"});
  for (const RecentErrors::Entry& error : errors) {
    text += "<tr>";
    for (const std::string& cell :
         {absl::FormatTime("%m-%d %H:%M:%S", error.last_seen, absl::UTCTimeZone()), error.config,
          error.feature, error.cause})
      absl::StrAppend(&text, "<td>", html::Text(cell), "</td>");
    absl::StrAppend(&text, html::CountCell(error.times), "</tr>");
  }
  return absl::StrCat(text, html::kTableEnd, "</section>");
}

}  // namespace

HttpResponse RenderStatusPage(const ConfigStore& configs,
                              const std::vector<ConfigDir::BrokenFile>& files,
                              const RecentErrors& errors, MemoryBudget& budget, bool ready) {
  const std::string summary = absl::StrFormat(
      "<p>Version %s, %s. %d of %d MiB in use. Figures are this replica's, and recent ones are of "
      "the last 30 to 60 seconds.</p>",
      EXPARSE_VERSION, ready ? "ready" : "not ready",
      (budget.in_flight() + budget.held_by_configs()) / kMiB, budget.policy().budget / kMiB);
  PageText page(budget);
  page.Append(html::PageStart("exparse") + summary);
  const auto snapshots =
      configs.Snapshots(page.allowance()).value_or(std::vector<ConfigSnapshot>());
  AddProblemTable(snapshots, files, page);
  AddConfigList(snapshots, page);
  page.Append(ErrorList(errors.List()));
  return html::FinishPage(page);
}

}  // namespace exparse
