// The Prometheus series of configs and their features.

#ifndef EXPARSE_SERVICE_METRICS_CONFIG_SERIES_H_
#define EXPARSE_SERVICE_METRICS_CONFIG_SERIES_H_

#include <prometheus/metric_family.h>

#include <cstddef>
#include <vector>

#include "service/metrics/config_metrics.h"

namespace exparse {

std::vector<prometheus::MetricFamily> ConfigSeries(const std::vector<ConfigSnapshot>& configs);

// How many series the features of `plan` have.
size_t CountFeatureSeries(const Plan& plan);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_CONFIG_SERIES_H_
