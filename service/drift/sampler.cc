#include "service/drift/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

namespace exparse {
namespace {

constexpr size_t kBytesBesideCopy = 128;

// Above 0, and up to 1.
double Draw() {
  thread_local std::mt19937_64 random(std::random_device{}());
  return 1 - std::uniform_real_distribution<double>()(random);
}

// How many records go by before one draws a priority below `threshold`.
double RecordsToPass(double threshold) {
  return threshold >= 1 ? 0 : std::floor(std::log(Draw()) / std::log1p(-threshold));
}

}  // namespace

void Sampler::Offer(const RecordBatch& records, absl::Span<const uint8_t> valid) {
  const auto size = static_cast<double>(records.size());
  double threshold = threshold_.load(std::memory_order_relaxed);
  double next = RecordsToPass(threshold);
  if (next >= size) return;
  const MutexLock lock(mutex_);
  ++batches_;
  while (next < size) {
    if (const auto index = static_cast<size_t>(next); valid.empty() || valid[index] != 0)
      Keep(records.context(), records[index].bytes, threshold * Draw());
    threshold = threshold_;
    next += 1 + RecordsToPass(threshold);
  }
}

void Sampler::Keep(std::string_view context, std::string_view record, double priority) {
  const size_t size = context.size() + record.size();
  const size_t room = budget_.policy().sample;
  if (priority > threshold_) return;
  if (size + kBytesBesideCopy > room) {
    ++too_large_;
    return;
  }
  const auto is_over_limits = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const size_t bytes = kept_bytes_ + size;
    return static_cast<double>(kept_.size() + 1) > record_credit_ * rate_.records ||
           static_cast<double>(bytes) > byte_credit_ * rate_.bytes ||
           bytes + (kept_.size() + 1) * kBytesBesideCopy > room;
  };
  while (!kept_.empty() && is_over_limits()) {
    threshold_ = std::max(priority, kept_.front().priority);
    if (priority >= kept_.front().priority) return;
    std::pop_heap(kept_.begin(), kept_.end());
    kept_bytes_ -= kept_.back().bytes.size();
    memory_.Release(kept_.back().bytes.size() + kBytesBesideCopy);
    kept_.pop_back();
  }
  if (!memory_.TryAdd(size + kBytesBesideCopy)) {
    ++too_large_;
    return;
  }
  kept_bytes_ += size;
  std::string& copy = kept_.emplace_back(Kept{priority, arrivals_++, batches_, {}}).bytes;
  copy.reserve(size);
  copy.append(context).append(record);
  std::push_heap(kept_.begin(), kept_.end());
}

Sampler::Sample Sampler::Take(std::chrono::duration<double> passed) {
  const MutexLock lock(mutex_);
  const double cost = static_cast<double>(kept_bytes_) / rate_.bytes;
  const bool is_paid_for = cost <= byte_credit_ + passed.count();
  Sample sample{Reservation(budget_)};
  sample.too_large = std::exchange(too_large_, 0);
  record_credit_ += passed.count();
  byte_credit_ += passed.count();
  if (is_paid_for) {
    record_credit_ -= static_cast<double>(kept_.size()) / rate_.records;
    byte_credit_ = std::min(byte_credit_ - cost, kSecondsOfCredit);
    std::ranges::sort(kept_, {}, &Kept::arrival);
    for (Kept& kept : kept_) {
      sample.records.push_back(std::move(kept.bytes));
      sample.batches.push_back(kept.batch);
    }
    sample.weight = 1 / threshold_.exchange(1);
    std::swap(sample.memory, memory_);
    kept_.clear();
    kept_bytes_ = 0;
  }
  record_credit_ = std::min(record_credit_, kSecondsOfCredit);
  return sample;
}

}  // namespace exparse
