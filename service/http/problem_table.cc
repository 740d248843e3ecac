#include "service/http/problem_table.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "service/drift/drift_watch.h"
#include "service/http/html.h"

namespace exparse {
namespace {

class ProblemTable {
 public:
  explicit ProblemTable(PageText& page) : page_(page) {}

  void AddConfig(const ConfigSnapshot& config) {
    bool blamed = false;
    for (size_t i = 0; i < config.features.size(); ++i) {
      AddFeature(config, i);
      blamed |= AllReasons(config.features[i].recent.refused) > 0;
    }
    if (!blamed && AllReasons(config.recent.refused) > 0)
      AddRow(config.label, "", DescribeRefusals(config.recent.refused), config.refusing_since);
    for (size_t i = 0; config.drift && i < config.drift->new_since.size(); ++i) {
      const NewKey& key = config.drift->report.new_keys[i];
      AddRow(config.label, key.key, "a new key, in " + WholePercent(key.share) + " of records",
             config.drift->new_since[i]);
    }
  }

  // The cause may quote the file, so it is for the log alone.
  void AddFile(const ConfigDir::BrokenFile& file) {
    AddRow(file.config, "",
           absl::StrCat("its ", file.is_baseline ? "baseline" : "config",
                        " file cannot be used; the log says why"),
           file.since);
  }

  void Finish() { page_.Append(started_ ? html::kTableEnd : "<p>Nothing.</p>"); }

 private:
  void AddFeature(const ConfigSnapshot& config, size_t index) {
    const FeatureSnapshot& feature = config.features[index];
    const FeatureInfo& info = config.plan->features()[index];
    std::vector<std::string> causes;
    std::optional<absl::Time> since = feature.problem_since;
    if (feature.verdict && feature.verdict->drifted) {
      causes = {feature.verdict->Explain("drifted: ")};
      since = std::min(since.value_or(now_), feature.drifted_since);
    } else {
      causes = feature.usual_rates.Anomalies(info, feature.recent.counts, feature.recent_units);
    }
    for (std::string& fault : PlainFaults(feature.recent)) causes.push_back(std::move(fault));
    if (!causes.empty())
      AddRow(config.label, info.spec->name(), absl::StrJoin(causes, "; "), since);
  }

  // With no `since`, it has only just begun.
  void AddRow(const std::string& config, const std::string& feature, const std::string& cause,
              std::optional<absl::Time> since) {
    if (!std::exchange(started_, true))
      page_.Append(html::TableStart({"Config", "Feature or key", "Cause"}, {"Since (UTC)"}));
    const absl::Duration age = absl::Trunc(now_ - since.value_or(now_), absl::Seconds(1));
    const std::string when =
        absl::FormatTime("%m-%d %H:%M:%S", since.value_or(now_), absl::UTCTimeZone());
    page_.Append(absl::StrCat("<tr><td>", html::ConfigLink(config), "</td><td class=bad>",
                              html::Text(feature), "</td><td>", html::Text(cause), "</td>",
                              html::NumberCell(-absl::ToDoubleSeconds(age),
                                               absl::StrCat(when, ", ",
                                                            age > absl::ZeroDuration()
                                                                ? absl::FormatDuration(age) + " ago"
                                                                : "just now")),
                              "</tr>"));
  }

  PageText& page_;
  const absl::Time now_ = absl::Now();
  bool started_ = false;
};

}  // namespace

void AddProblemTable(const std::vector<ConfigSnapshot>& configs,
                     const std::vector<ConfigDir::BrokenFile>& files, PageText& page) {
  page.Append("<section id=wrong><h2>Wrong now</h2>");
  ProblemTable table(page);
  for (const ConfigDir::BrokenFile& file : files) table.AddFile(file);
  for (const ConfigSnapshot& config : configs) table.AddConfig(config);
  table.Finish();
  page.Append("</section>");
}

}  // namespace exparse
