#include "loadtest/load_generator.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "analysis/report/progress.h"

namespace exparse {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr double kBucketsPerDoubling = 128;

struct Ticket {
  uint64_t number;
  Clock::time_point due;
};

// Hands out the batches of a run. Thread-safe.
class Schedule {
 public:
  explicit Schedule(const LoadOptions& options) : options_(options) {}

  double elapsed() const { return Seconds(Clock::now() - start_).count(); }

  std::optional<Ticket> Next() {
    const uint64_t number = next_++;
    const double now = elapsed();
    const double due = options_.rate > 0 ? static_cast<double>(number) / options_.rate : now;
    if (number >= options_.count || std::max(now, due) >= options_.seconds) return std::nullopt;
    return Ticket{number, start_ + std::chrono::duration_cast<Clock::duration>(Seconds(due))};
  }

  std::atomic<uint64_t> done = 0;

 private:
  const LoadOptions& options_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<uint64_t> next_ = 0;
};

LoadReport Work(const LoadOptions& options, Schedule& schedule, Session& session) {
  LoadReport report;
  std::deque<Ticket> pending;
  const auto receive = [&] {
    const Ticket ticket = pending.front();
    pending.pop_front();
    absl::Status status = session.Receive(ticket.number);
    report.latency.Add(Seconds(Clock::now() - ticket.due).count());
    if (status.ok()) status = session.Verify(ticket.number);
    ++schedule.done;
    ++(status.ok() ? report.batches : report.errors[absl::StatusCodeToString(status.code())]);
    if (report.first_error.empty()) report.first_error = std::string(status.message());
  };
  while (const std::optional<Ticket> ticket = schedule.Next()) {
    while (!pending.empty() && Clock::now() < ticket->due &&
           session.Wait(std::chrono::system_clock::now() + (ticket->due - Clock::now()))) {
      receive();
    }
    std::this_thread::sleep_until(ticket->due);
    session.Send(ticket->number);
    pending.push_back(*ticket);
    if (pending.size() == options.in_flight) receive();
  }
  while (!pending.empty()) receive();
  report.seconds = schedule.elapsed();
  return report;
}

}  // namespace

void LatencyHistogram::Add(double seconds) {
  ++buckets_[static_cast<int>(std::ceil(kBucketsPerDoubling * std::log2(std::max(seconds, 1e-9))))];
}

void LatencyHistogram::Merge(const LatencyHistogram& other) {
  for (const auto& [bucket, count] : other.buckets_) buckets_[bucket] += count;
}

double LatencyHistogram::Quantile(double fraction) const {
  double rank = 0;
  for (const auto& [bucket, count] : buckets_) rank += static_cast<double>(count);
  rank *= fraction;
  for (const auto& [bucket, count] : buckets_) {
    rank -= static_cast<double>(count);
    if (rank <= 0) return std::exp2(bucket / kBucketsPerDoubling);
  }
  return 0;
}

LoadReport GenerateLoad(const LoadOptions& options, size_t batch_size,
                        const std::function<std::unique_ptr<Session>()>& open_session) {
  Schedule schedule(options);
  std::vector<std::future<LoadReport>> workers(options.concurrency);
  for (auto& worker : workers) {
    worker =
        std::async(std::launch::async, [&] { return Work(options, schedule, *open_session()); });
  }
  ProgressBar progress(stderr);
  LoadReport total;
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      const uint64_t done = schedule.done;
      progress.Update(std::max(schedule.elapsed() / options.seconds,
                               static_cast<double>(done) / static_cast<double>(options.count)),
                      done * batch_size);
    }
    const LoadReport report = worker.get();
    total.seconds = std::max(total.seconds, report.seconds);
    total.batches += report.batches;
    for (const auto& [code, count] : report.errors) total.errors[code] += count;
    if (total.first_error.empty()) total.first_error = report.first_error;
    total.latency.Merge(report.latency);
  }
  return total;
}

}  // namespace exparse
