// The Prometheus series of configs and their features.

#ifndef EXPARSE_SERVICE_METRICS_CONFIG_SERIES_H_
#define EXPARSE_SERVICE_METRICS_CONFIG_SERIES_H_

#include <prometheus/metric_family.h>

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/metrics/config_metrics.h"

namespace exparse {

// Calls `emit` with a few hundred series at a time, since they take several times the memory of
// their text. The parts of one family are consecutive. Stops, and is false, if `emit` is.
// `unresolved` are the labels of the batches that found no config.
bool ForEachConfigSeries(const std::vector<ConfigSnapshot>& configs,
                         const std::vector<ConfigSnapshot>& unresolved,
                         absl::FunctionRef<bool(prometheus::MetricFamily)> emit);

// How many series the features of `plan` have, as a client's config.
size_t CountFeatureSeries(const Plan& plan);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_CONFIG_SERIES_H_
