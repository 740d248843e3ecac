#include "service/http/metrics_page.h"

#include <prometheus/text_serializer.h>

#include <string>
#include <utility>

#include "service/http/page_text.h"
#include "service/metrics/config_series.h"

namespace exparse {

HttpResponse RenderMetricsPage(const ConfigStore& configs, ServiceMetrics& metrics,
                               MemoryBudget& budget) {
  // Before this page's own memory is in them.
  std::vector<prometheus::MetricFamily> service = metrics.Collect();
  PageText page(budget);
  std::string last_family;
  const auto append = [&](prometheus::MetricFamily family) {
    const bool continues = std::exchange(last_family, family.name) == family.name;
    std::vector<prometheus::MetricFamily> one;
    one.push_back(std::move(family));
    const std::string lines = prometheus::TextSerializer().Serialize(one);
    // A family's HELP and TYPE lines may stand only once.
    const size_t start = continues ? lines.find('\n', lines.find('\n') + 1) + 1 : 0;
    return page.Append(std::string_view(lines).substr(start));
  };
  if (const auto snapshots = configs.Snapshots(page.allowance()))
    ForEachConfigSeries(
        *snapshots, {metrics.without_config.Snapshot(), metrics.unknown_config.Snapshot()}, append);
  for (prometheus::MetricFamily& family : service) {
    if (!family.metric.empty()) append(std::move(family));
  }
  return page.Finish({.content_type = "text/plain; version=0.0.4; charset=utf-8"});
}

}  // namespace exparse
