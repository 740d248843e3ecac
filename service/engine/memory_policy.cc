#include "service/engine/memory_policy.h"

#include <algorithm>
#include <bit>

#include "transport/region.h"

namespace exparse {

MemoryPolicy::MemoryPolicy(const ServerOptions& options) : budget(options.memory_budget) {
  small_share = page_share = budget / 16;
  common_share = budget - small_share - page_share;
  request = budget / 4;
  batch = budget / 2;
  default_cache = std::min(budget / 8, 256 * kMiB);

  serialized_configs = default_cache / 8;
  replaced_configs = budget / 4;
  baselines = budget / 8;
  sample = budget / 8;
  small_batch = small_share / 4;
  small_request = std::min(small_batch / 2, kMiB);
  stream_requests = waiting_requests = budget / 4;
  regions = budget / 8;
  region = NextRegion(0);

  const size_t beyond = std::max(budget / 4, 64 * kMiB);
  buffer_pool = std::min(budget / 16, 256 * kMiB);
  kept_by_parser = std::min(budget / 64 / options.threads, 32 * kMiB);
  kept_by_malloc = std::min(budget / 32, 32 * kMiB);
  stream_window = std::clamp(budget / 4 / options.max_streams, kMiB / 16, kMiB);
  resident_limit = budget + beyond;
  resident_mark = budget + beyond / 2;
}

size_t MemoryPolicy::NextRegion(size_t in_use) const {
  const size_t left = regions - std::min(in_use, regions);
  // A message passes a small region in many turns, each of which wakes both ends. In a crowd that
  // starves the callers who are left with gRPC, so the rest of the share is not handed out.
  constexpr size_t kCrowdedBytes = 4 * kMiB;
  if (left < std::max(Region::kSmallest, std::min(kCrowdedBytes, regions / 2))) return 0;
  return std::clamp(std::bit_floor(left / 16), Region::kSmallest, Region::kLargest);
}

ServerOptions MemoryPolicy::Fit(ServerOptions options) const {
  options.max_request_bytes = std::min(options.max_request_bytes, request);
  options.max_response_bytes = std::min(options.max_response_bytes, batch);
  options.cache_bytes =
      options.cache_bytes == 0 ? default_cache : std::min(options.cache_bytes, budget / 4);
  return options;
}

}  // namespace exparse
