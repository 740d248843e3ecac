#include "service/http/config_page.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <tuple>
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/text.h"
#include "service/http/error_tables.h"
#include "service/http/html.h"
#include "service/http/problem_table.h"

namespace exparse {
namespace {

double Ratio(double part, uint64_t whole) {
  return whole == 0 ? 0 : part / static_cast<double>(whole);
}

std::string HistogramFigure(const char* title, const CountHistogram& histogram, uint64_t examples) {
  std::vector<Bar> bars;
  for (size_t i = 0; i < histogram.buckets.size(); ++i) {
    std::string bound = "+";
    if (i < kCountBounds.size())
      bound = kCountBounds[i] < 1024 ? absl::StrCat(kCountBounds[i])
                                     : absl::StrCat(kCountBounds[i] / 1024, "k");
    bars.push_back({bound, bound == "+" ? "more" : "up to " + bound, 0,
                    Ratio(static_cast<double>(histogram.buckets[i]), examples)});
  }
  return absl::StrFormat("<figure><figcaption>%s, mean %.1f</figcaption>%s</figure>", title,
                         Ratio(histogram.sum, examples),
                         html::Chart(title, bars, /*has_baseline=*/false));
}

const char* PlaceWord(const FeatureInfo& feature) {
  if (feature.section == v1::SECTION_FEATURES) return "";
  return feature.section == v1::SECTION_ITEM_FEATURES ? " item" : " list";
}

std::string FeatureRow(const FeatureInfo& info, const FeatureSnapshot& feature, bool has_values) {
  const v1::FeatureSpec& spec = *info.spec;
  const FeatureCounts& counts = feature.recent.counts;
  const double missing = 100 * Ratio(static_cast<double>(counts.missing), feature.recent_units);
  const double values = Ratio(static_cast<double>(counts.values), feature.recent_units);
  std::string row = absl::StrCat(
      "<tr><td>", html::Text(spec.name()), "</td><td>", spec.dtype(), " ",
      v1::FeatureSpec::descriptor()->FindFieldByNumber(spec.layout_case())->name(), PlaceWord(info),
      "</td>",
      html::NumberCell(
          missing, absl::StrFormat(R"(%s<span class=bar><span style="width:%.1f%%"></span></span>)",
                                   Percent(counts.missing, feature.recent_units), missing)),
      html::NumberCell(values, absl::StrFormat("%.1f", values)), html::CountCell(counts.empty),
      html::CountCell(AllReasons(feature.recent.refused), true),
      html::CountCell(counts.nan + counts.infinite, true),
      html::CountCell(counts.out_of_vocabulary), html::CountCell(counts.out_of_range, true));
  if (has_values) {
    const std::optional<Spread> spread = SpreadOf(feature.recent.moments);
    absl::StrAppend(&row, html::NumberCell(spread ? spread->mean : 0,
                                           spread ? absl::StrFormat("%.4g", spread->mean) : ""));
  }
  return row + "</tr>";
}

void AddFeatureTable(const ConfigSnapshot& config, PageText& page) {
  const bool has_values = config.plan->value_statistics();
  std::vector<const char*> columns = {"Missing",         "Values each",   "Empty",       "Refused",
                                      "NaN or infinite", "Unknown words", "Out of range"};
  if (has_values) columns.push_back("Mean");
  bool fits = page.Append("<section id=features><h2>Features</h2>" +
                          html::TableStart({"Feature", "Type"}, columns));
  for (size_t i = 0; i < config.features.size() && fits; ++i)
    fits = page.Append(FeatureRow(config.plan->features()[i], config.features[i], has_values));
  page.Append(absl::StrCat(html::kTableEnd, "</section>"));
}

std::string DriftFigure(const DriftView& view, size_t index) {
  const Plan& plan = view.comparison->plan();
  const FeatureInfo& info = plan.features()[index];
  const Verdict& verdict = view.report.features[index];
  const Comparison::Key& key = view.comparison->keys()[info.keys[0]];
  std::string state = info.spec->drift().exclude() ? "excluded" : "waiting for records";
  if (verdict.judged) state = absl::StrFormat("score %.2f", verdict.score);
  if (verdict.drifted) state = verdict.Explain(state + ": ");
  if (verdict.only_presence) state += "; the baseline lacks its values";
  return absl::StrCat(
      verdict.drifted ? "<figure class=drifted>" : "<figure>", "<figcaption><b>",
      html::Text(info.spec->name()), "</b>", html::Text(state), "</figcaption>",
      html::Chart(info.spec->name(), ChartOf(key, view.window, view.reveal), /*has_baseline=*/true),
      "</figure>");
}

// The features that differ most come first.
void AddDriftFigures(const DriftView& view, PageText& page) {
  const std::vector<Verdict>& verdicts = view.report.features;
  std::vector<size_t> order(verdicts.size());
  std::iota(order.begin(), order.end(), 0);
  // A cross has no values of its own to draw. Its inputs are features too.
  std::erase_if(order,
                [&](size_t i) { return view.comparison->plan().features()[i].keys.empty(); });
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return verdicts[i].rank(); });
  bool fits = page.Append(absl::StrFormat(
      "<section id=drift><h2>Against the baseline</h2><p>Wide grey bars are the baseline's %.0f "
      "records, and narrow ones a sample of %d recent records. %s</p><div class=charts>",
      view.comparison->baseline().records, view.report.records,
      view.reveal ? ""
                  : "Without value_statistics, numbers go by the baseline's percentiles (p50) and "
                    "strings by their rank in it (#1)."));
  for (size_t i = 0; i < order.size() && fits; ++i) fits = page.Append(DriftFigure(view, order[i]));
  page.Append("</div></section>");
}

}  // namespace

HttpResponse RenderConfigPage(const std::string& query, const ConfigStore& configs,
                              std::vector<ConfigDir::BrokenFile> files, const RecentErrors& errors,
                              MemoryBudget& budget) {
  const std::string label = html::LabelInQuery(query);
  PageText page(budget);
  const auto snapshots =
      configs.Snapshots(page.allowance(), &label).value_or(std::vector<ConfigSnapshot>());
  page.Append(html::PageStart(snapshots.empty() ? "No such config" : label) +
              "<p><a href=.>All configs</a></p>");
  if (snapshots.empty()) return html::FinishPage(page, 404);

  const ConfigSnapshot& config = snapshots[0];
  const ConfigTotals& recent = config.recent;
  page.Append(absl::StrCat(
      "<p>In the last 30 to 60 seconds, ", recent.examples, " records parsed, ",
      AllReasons(recent.refused), " refused. ",
      config.plan ? absl::StrCat("Kind ", NameOf(config.plan->kind()), ", ID ", config.shown_id)
                  : "All the clients' configs that are past the caps on series.",
      "</p>"));
  for (const auto& [id, idle] : config.replaced) {
    page.Append(
        absl::StrCat("<p>The replaced version ", id, " still answers, and was last used ",
                     absl::FormatDuration(absl::Trunc(absl::FromChrono(idle), absl::Seconds(1)) +
                                          absl::Seconds(1)),
                     " ago.</p>"));
  }
  std::erase_if(files, [&](const ConfigDir::BrokenFile& file) { return file.config != label; });
  AddProblemTable(snapshots, files, page);
  std::deque<RecentErrors::Entry> own_errors = errors.List();
  std::erase_if(own_errors,
                [&](const RecentErrors::Entry& error) { return error.config != label; });
  if (!own_errors.empty()) page.Append(ErrorSection(own_errors));
  if (config.drift) AddDriftFigures(*config.drift, page);
  if (config.plan) AddFeatureTable(config, page);
  page.Append(absl::StrCat(
      "<section id=records><h2>Records</h2><div class=\"charts wide\">",
      HistogramFigure("Features per example", recent.features_per_example, recent.examples),
      HistogramFigure("Values per example", recent.values_per_example, recent.examples),
      "</div></section>"));
  return html::FinishPage(page);
}

}  // namespace exparse
