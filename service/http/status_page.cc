#include "service/http/status_page.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "core/text.h"
#include "service/http/page_text.h"

namespace exparse {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;

constexpr char kStyle[] = R"css(
:root { color-scheme: light dark; --line: #8884; --ink: #3274d9; --bad: #d9453b; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { margin: 0; } h2 { margin: 2rem 0 0; overflow-wrap: anywhere; }
p, figcaption { margin: .2rem 0 .6rem; opacity: .75; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; border-bottom: 1px solid var(--line); text-align: left; overflow-wrap: anywhere; }
th button { all: unset; cursor: pointer; } th button:focus-visible { outline: 2px solid var(--ink); }
th[aria-sort=ascending]::after { content: " \25B2"; } th[aria-sort=descending]::after { content: " \25BC"; }
.number { text-align: right; white-space: nowrap; } .bad { color: var(--bad); font-weight: 600; }
.charts { display: flex; flex-wrap: wrap; gap: 0 2rem; } figure { flex: 1 1 24rem; margin: .5rem 0; }
svg rect { fill: var(--ink); } svg text { font-size: 9px; fill: currentColor; text-anchor: middle; }
.bar { display: inline-block; width: 7rem; height: .6rem; margin-left: .5rem; background: var(--line); }
.bar span { display: block; height: 100%; background: var(--bad); }
)css";

constexpr char kScript[] = R"js(
for (const button of document.querySelectorAll("th button")) button.onclick = () => {
  const header = button.parentElement, table = header.closest("table"), body = table.tBodies[0];
  const numeric = header.classList.contains("number");
  const was = header.getAttribute("aria-sort");
  const sign = (was ? was === "descending" : !numeric) ? 1 : -1;
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const cell = row => row.cells[header.cellIndex];
  const order = numeric ? (a, b) => cell(a).dataset.value - cell(b).dataset.value
                        : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent);
  for (const row of [...body.rows].sort((a, b) => sign * order(a, b))) body.append(row);
};
)js";

// Every piece of users' text goes through here.
std::string Text(const std::string& text) {
  constexpr size_t kMaxBytes = 400;
  return absl::StrReplaceAll(
      Printable(Abridge(text, kMaxBytes)),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

double Ratio(double part, uint64_t whole) {
  return whole == 0 ? 0 : part / static_cast<double>(whole);
}

uint64_t Total(const ReasonCounts& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

void AddHeader(absl::Span<const char* const> words, absl::Span<const char* const> numbers,
               std::string& html) {
  html += "<table><thead><tr>";
  for (const char* title : words) StrAppend(&html, "<th><button>", title, "</button></th>");
  for (const char* title : numbers)
    StrAppend(&html, "<th class=number><button>", title, "</button></th>");
  html += "</tr></thead><tbody>";
}

void AddCount(uint64_t count, bool is_bad, std::string& html) {
  StrAppendFormat(&html, R"(<td class="number%s" data-value=%d>%d</td>)",
                  is_bad && count > 0 ? " bad" : "", count, count);
}

void AddHistogram(const char* title, const CountHistogram& histogram, uint64_t examples,
                  std::string& html) {
  constexpr int kPitch = 20;
  constexpr int kHeight = 70;
  StrAppendFormat(
      &html,
      R"(<figure><figcaption>%s, mean %.1f</figcaption><svg role=img aria-label="%s" viewBox="0 0 %d %d">)",
      title, Ratio(histogram.sum, examples), title, kPitch * histogram.buckets.size(),
      kHeight + 14);
  const uint64_t tallest = *std::max_element(histogram.buckets.begin(), histogram.buckets.end());
  for (size_t i = 0; i < histogram.buckets.size(); ++i) {
    std::string bound = "+";
    if (i < kCountBounds.size()) {
      bound = kCountBounds[i] < 1024 ? absl::StrCat(kCountBounds[i])
                                     : absl::StrCat(kCountBounds[i] / 1024, "k");
    }
    const double height =
        std::max(0.5, kHeight * Ratio(static_cast<double>(histogram.buckets[i]), tallest));
    StrAppendFormat(
        &html,
        R"(<rect x=%d y=%.1f width=%d height=%.1f><title>%d records, up to %s</title></rect><text x=%d y=%d>%s</text>)",
        i * kPitch + 1, kHeight - height, kPitch - 2, height, histogram.buckets[i], bound,
        i * kPitch + kPitch / 2, kHeight + 11, bound);
  }
  html += "</svg></figure>";
}

void AddFeature(const ConfigSnapshot& config, size_t index, std::string& html) {
  const FeatureInfo& feature = config.plan->features()[index];
  const v1::FeatureSpec& spec = *feature.spec;
  const FeatureTotals& totals = config.features[index];
  const bool is_item = feature.section == v1::SECTION_ITEM_FEATURES;
  const uint64_t units = is_item ? config.totals.items : config.totals.examples;
  const char* place = feature.section == v1::SECTION_FEATURES ? "" : (is_item ? " item" : " list");
  StrAppend(&html, "<tr><td>", Text(spec.name()), "</td><td>", spec.dtype(), " ",
            v1::FeatureSpec::descriptor()->FindFieldByNumber(spec.layout_case())->name(), place,
            "</td>");
  const double missing = 100 * Ratio(static_cast<double>(totals.counts.missing), units);
  StrAppendFormat(
      &html,
      R"(<td class=number data-value=%f>%s<span class=bar><span style="width:%.1f%%"></span></span></td>)",
      missing, Percent(totals.counts.missing, units), missing);
  const double values = Ratio(static_cast<double>(totals.counts.values), units);
  StrAppendFormat(&html, "<td class=number data-value=%f>%.1f</td>", values, values);
  AddCount(totals.counts.empty, false, html);
  AddCount(Total(totals.refused), true, html);
  AddCount(totals.counts.nan + totals.counts.infinite, true, html);
  AddCount(totals.counts.out_of_vocabulary, false, html);
  html += "</tr>";
}

void AddConfig(const ConfigSnapshot& config, PageText& page) {
  std::string html;
  const ConfigTotals& totals = config.totals;
  StrAppend(&html, "<section><h2>", Text(config.label), "</h2><p>", totals.examples,
            " records parsed, ", Total(totals.refused), " refused. ",
            config.plan
                ? absl::StrCat("Kind ", config.plan->config().kind(), ", ID ", config.plan->id())
                : "All the clients' configs that are past the caps on series.",
            "</p><div class=charts>");
  AddHistogram("Features per example", totals.features_per_example, totals.examples, html);
  AddHistogram("Values per example", totals.values_per_example, totals.examples, html);
  html += "</div>";
  if (config.plan) {
    AddHeader({"Feature", "Type"},
              {"Missing", "Values each", "Empty", "Refused", "NaN or infinite", "Unknown words"},
              html);
    for (size_t i = 0; i < config.features.size() && page.Append(std::exchange(html, {})); ++i)
      AddFeature(config, i, html);
    html += "</tbody></table>";
  }
  page.Append(html + "</section>");
}

void AddErrors(const std::deque<RecentErrors::Entry>& errors, std::string& html) {
  html += "<section><h2>Recent errors</h2>";
  if (errors.empty()) return StrAppend(&html, "<p>None.</p></section>");
  AddHeader({"Last seen (UTC)", "Config", "Feature", "Cause"}, {"Batches"}, html);
  for (const RecentErrors::Entry& error : errors) {
    html += "<tr>";
    for (const std::string& cell :
         {absl::FormatTime("%m-%d %H:%M:%S", error.last_seen, absl::UTCTimeZone()), error.config,
          error.feature, error.cause}) {
      StrAppend(&html, "<td>", Text(cell), "</td>");
    }
    AddCount(error.times, false, html);
    html += "</tr>";
  }
  html += "</tbody></table></section>";
}

}  // namespace

HttpResponse RenderStatusPage(const ConfigStore& configs, const RecentErrors& errors,
                              MemoryBudget& budget, bool ready) {
  std::string html = absl::StrFormat(
      R"(<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width">)"
      "<title>exparse</title><style>%s</style><h1>exparse</h1><p>Version %s, %s. %d of %d MiB in "
      "use. "
      "Counts are this replica's, since it loaded each config.</p>",
      kStyle, EXPARSE_VERSION, ready ? "ready" : "not ready",
      (budget.in_flight() + budget.held_by_configs()) / kMiB, budget.policy().budget / kMiB);
  AddErrors(errors.List(), html);
  PageText page(budget);
  page.Append(html);
  const auto snapshots =
      configs.Snapshots(page.allowance()).value_or(std::vector<ConfigSnapshot>());
  if (snapshots.empty())
    page.Append("<h2>Configs</h2><p>None yet. One appears here when a client first uses it.</p>");
  for (const ConfigSnapshot& config : snapshots) AddConfig(config, page);
  page.Append(absl::StrCat("<script>", kScript, "</script></html>"));
  return page.Finish({.content_type = "text/html; charset=utf-8",
                      .security_policy = absl::StrCat(
                          "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-",
                          absl::Base64Escape(Sha256(kScript)), "'")});
}

}  // namespace exparse
