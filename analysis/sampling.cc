#include "analysis/sampling.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>

namespace exparse {
namespace {

// Opening a file costs more than reading this many records of it.
constexpr uint64_t kRecordsPerFile = 128;

// Each file's share of the sample. If only `count` of them can be read, those are the ones at so
// many evenly spaced points of the total weight, from its start to its end.
std::vector<double> SharesOf(std::vector<double> weights, uint64_t count) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (count >= weights.size()) {
    for (double& weight : weights) weight /= total;
    return weights;
  }
  std::vector<double> shares(weights.size());
  const double step = count == 1 ? 0 : total / static_cast<double>(count - 1);
  double end = weights[0];
  for (size_t point = 0, file = 0; point < count; ++point) {
    while (end <= step * static_cast<double>(point) && file + 1 < weights.size())
      end += weights[++file];
    shares[file] += 1 / static_cast<double>(count);
  }
  return shares;
}

uint64_t PartOf(uint64_t whole, double share) {
  constexpr double kMost = 0x1p63;
  return static_cast<uint64_t>(
      std::clamp(std::round(static_cast<double>(whole) * share), 1.0, kMost));
}

}  // namespace

SampleRounds::SampleRounds(std::vector<Source> sources, const Sample& sample)
    : unread_(std::move(sources)),
      sample_(sample),
      has_sizes_(
          std::ranges::all_of(unread_, [](const Source& one) { return one.size.has_value(); })) {
  std::erase_if(unread_, [](const Source& source) { return source.size == 0; });
}

std::vector<Source> SampleRounds::Next(const Sample& read) {
  const auto is_enough = [](uint64_t got, uint64_t wanted) { return got >= wanted - wanted / 10; };
  if (unread_.empty() || is_enough(read.records, sample_.records) ||
      is_enough(read.bytes, sample_.bytes))
    return {};
  const Sample rest = {sample_.records - read.records, sample_.bytes - read.bytes};
  const uint64_t each = files_read_ == 0
                            ? kRecordsPerFile
                            : std::clamp<uint64_t>(read.records / files_read_, 1, kRecordsPerFile);
  std::vector<double> weights;
  for (const Source& source : unread_)
    weights.push_back(has_sizes_ ? static_cast<double>(source.size.value_or(1)) : 1);
  const std::vector<double> shares = SharesOf(std::move(weights), (rest.records - 1) / each + 1);
  std::vector<Source> chosen;
  for (size_t i = 0; Source & source : std::exchange(unread_, {})) {
    const double share = shares[i++];
    if (share > 0) source.head = {PartOf(rest.records, share), PartOf(rest.bytes, share)};
    (share > 0 ? chosen : unread_).push_back(std::move(source));
  }
  files_read_ += chosen.size();
  return chosen;
}

}  // namespace exparse
