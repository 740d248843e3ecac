#include "service/capture/capture.h"

#include <algorithm>

#include "service/process/log.h"

namespace exparse {
namespace {

constexpr size_t kBytesPerSampledRecord = size_t{16} << 10;

}  // namespace

Capture::Capture(const ServerOptions& options, MemoryBudget& budget, ServiceMetrics& metrics)
    : rate_{static_cast<double>(options.capture_rate),
            static_cast<double>(options.capture_rate * kBytesPerSampledRecord)},
      budget_(budget),
      metrics_(metrics),
      dir_(options.capture_dir, options.capture_bytes) {}

absl::Status Capture::Open() {
  absl::Status status = dir_.Open();
  metrics_.capture_bytes.Set(static_cast<double>(dir_.bytes()));
  return status;
}

Capture::Stream& Capture::StreamOf(const std::string& config, bool refused) {
  const MutexLock lock(mutex_);
  return streams_.try_emplace({config, refused}, budget_, rate_).first->second;
}

void Capture::Offer(const std::string& config, const RecordBatch& records, const Result& result,
                    bool failed) {
  if (!failed) StreamOf(config, /*refused=*/false).sampler.Offer(records, result.valid);
  if (result.refusals.errors.empty()) return;
  RecordBatch refused;
  refused.SetContext(records.context());
  for (const v1::Error& error : result.refusals.errors) {
    // A damaged context is kept alone, since a record's bytes could complete it.
    const bool is_damaged = error.in_context() && error.reason() == v1::REASON_MALFORMED;
    refused.Add(is_damaged ? "" : records[static_cast<size_t>(error.record_index())].bytes);
  }
  StreamOf(config, /*refused=*/true).sampler.Offer(refused);
}

void Capture::Advance(Clock::time_point now, bool is_last) {
  constexpr Clock::duration kFirstPause = std::chrono::seconds(1);
  constexpr Clock::duration kLongestPause = std::chrono::seconds(15);
  constexpr Clock::duration kTimeForAnyRecord = std::chrono::hours(24);
  constexpr size_t kWorthAFile = kMiB;
  const Clock::duration passed = now - std::exchange(last_advance_, now);
  std::vector<std::pair<const Key, Stream>*> streams;
  {
    const MutexLock lock(mutex_);
    for (auto& entry : streams_) streams.push_back(&entry);
  }
  for (auto* entry : streams) {
    Stream& stream = entry->second;
    Sampler::Sample sample = stream.sampler.Take(is_last ? kTimeForAnyRecord : passed);
    metrics_.capture_losses.Increment(static_cast<double>(sample.too_large));
    stream.unwritten_bytes += sample.memory.bytes();
    if (!sample.records.empty()) stream.unwritten.push_back(std::move(sample));
    if (now < stream.due && stream.unwritten_bytes < std::min(kWorthAFile, dir_.max_bytes() / 16) &&
        !is_last)
      continue;
    stream.pause = stream.unwritten.empty()
                       ? Clock::duration()
                       : std::clamp(2 * stream.pause, kFirstPause, kLongestPause);
    stream.due = now + stream.pause;
    if (!stream.unwritten.empty()) Write(entry->first, stream);
  }
}

void Capture::Write(const Key& key, Stream& stream) {
  // No file takes over a quarter of the room, unless one record does.
  const size_t most_bytes = dir_.max_bytes() / 4;
  RecordBatch records;
  const auto write = [&] {
    const absl::Status status = dir_.Write(key.first, key.second ? "refused" : "sampled", records);
    (status.ok() ? metrics_.captured_records : metrics_.capture_losses)
        .Increment(static_cast<double>(records.size()));
    if (!status.ok())
      Log(Severity::kWarning, "capture_failed",
          {{"config", key.first}, {"cause", std::string(status.message())}});
    records.Clear();
  };
  for (const Sampler::Sample& sample : stream.unwritten) {
    for (const std::string& record : sample.records) {
      if (records.size() > 0 && CaptureDir::FileBytes(records) + record.size() > most_bytes)
        write();
      records.Add(record);
    }
  }
  write();
  stream.unwritten.clear();
  stream.unwritten_bytes = 0;
  metrics_.capture_bytes.Set(static_cast<double>(dir_.bytes()));
}

}  // namespace exparse
