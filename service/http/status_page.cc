#include "service/http/status_page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "service/http/error_tables.h"
#include "service/http/html.h"
#include "service/http/problem_table.h"

namespace exparse {
namespace {

void AddConfigList(const std::vector<ConfigSnapshot>& configs, PageText& page) {
  page.Append("<section id=configs><h2>Configs</h2>");
  page.Append(configs.empty() ? "<p>None yet. One appears here when a client first uses it.</p>"
                              : html::TableStart({"Config", "Version", "Kind", "Baseline"},
                                                 {"Features", "Recent records", "Recently refused",
                                                  "Recent failed batches", "All records"}));
  for (const ConfigSnapshot& config : configs) {
    const char* baseline = "none";
    if (config.judged_records)
      baseline = *config.judged_records > 0 ? "compared" : "waiting for records";
    page.Append(absl::StrCat(
        "<tr><td>", html::ConfigLink(config.label), "</td><td>",
        config.shown_id.substr(0, kShortIdDigits),
        config.replaced.empty() ? "" : absl::StrCat(", and ", config.replaced.size(), " replaced"),
        "</td><td>", config.plan ? NameOf(config.plan->kind()) : "", "</td><td>", baseline, "</td>",
        html::CountCell(config.features.size()), html::CountCell(config.recent.examples),
        html::CountCell(AllReasons(config.recent.refused), true),
        html::CountCell(config.recent.failed_batches(), true),
        html::CountCell(config.lifetime.examples), "</tr>"));
  }
  page.Append(absl::StrCat(configs.empty() ? "" : html::kTableEnd, "</section>"));
}

}  // namespace

HttpResponse RenderStatusPage(const ConfigStore& configs,
                              const std::vector<ConfigDir::BrokenFile>& files,
                              const RecentErrors& errors, const Callers& callers,
                              MemoryBudget& budget, bool ready) {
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
  page.Append(ErrorSection(errors.List()) + CallerSection(callers.List()));
  return html::FinishPage(page);
}

}  // namespace exparse
