#include "service/drift/sampler.h"

#include <algorithm>
#include <random>
#include <utility>

namespace exparse {
namespace {

// From 0 up to 1.
double Draw() {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::uniform_real_distribution<double>()(random);
}

}  // namespace

void Sampler::Offer(const RecordBatch& records) {
  const auto size = static_cast<double>(records.size());
  auto wanted = static_cast<size_t>(chance_.load(std::memory_order_relaxed) * size + Draw());
  if (wanted == 0 || records.size() == 0) return;
  const MutexLock lock(mutex_);
  const double mean_bytes = static_cast<double>(records.bytes()) / size + 1;
  const double affordable =
      std::min(record_credit_ * kRecordsPerSecond, byte_credit_ * kBytesPerSecond / mean_bytes);
  wanted = std::min({wanted, records.size(), static_cast<size_t>(std::max(affordable + 1, 0.0))});
  // One from each equal stretch, so that no order of a batch's records can bias the sample.
  for (size_t i = 0; i < wanted && byte_credit_ > -kSecondsOfCredit; ++i) {
    const size_t first = i * records.size() / wanted;
    const size_t end = (i + 1) * records.size() / wanted;
    const std::string_view record =
        records[std::min(first + static_cast<size_t>(Draw() * static_cast<double>(end - first)),
                         end - 1)]
            .bytes;
    const double cost = static_cast<double>(record.size()) / kBytesPerSecond;
    record_credit_ -= 1 / kRecordsPerSecond;
    if (cost > kSecondsOfCredit ||
        sample_.memory.bytes() + record.size() > budget_.policy().sample ||
        !sample_.memory.TryAdd(record.size() + 3 * sizeof(std::string)))
      continue;
    byte_credit_ -= cost;
    sample_.records.emplace_back(record);
  }
  UpdateChance();
}

Sampler::Sample Sampler::Take(std::chrono::duration<double> passed) {
  const MutexLock lock(mutex_);
  record_credit_ = std::min(record_credit_ + passed.count(), kSecondsOfCredit);
  byte_credit_ = std::min(byte_credit_ + passed.count(), kSecondsOfCredit);
  UpdateChance();
  return std::exchange(sample_, {Reservation(budget_), {}});
}

void Sampler::UpdateChance() {
  chance_.store(std::max(std::min(record_credit_, byte_credit_), 0.0) / kSecondsOfCredit,
                std::memory_order_relaxed);
}

}  // namespace exparse
