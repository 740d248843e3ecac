// How the memory budget is divided. No other file holds a fraction of it.

#ifndef EXPARSE_SERVICE_ENGINE_MEMORY_POLICY_H_
#define EXPARSE_SERVICE_ENGINE_MEMORY_POLICY_H_

#include <cstddef>

#include "service/options.h"

namespace exparse {

// All are bytes. docs/reference/architecture.md has the picture.
struct MemoryPolicy {
  // `options.threads` and `options.memory_budget` are not zero.
  explicit MemoryPolicy(const ServerOptions& options);

  // The budget for a process that may use `limit` bytes.
  static size_t DefaultBudget(size_t limit) { return limit / 2; }

  // Lowers the limits on messages and on the cache to what this budget can hold. A request that can
  // never fit must meet a size limit, and not look like overload, which clients retry.
  ServerOptions Fit(ServerOptions options) const;

  // The size of the next region, when the others hold `in_use`. They get smaller as they get more
  // numerous, which costs only speed. Zero if there is no room for one.
  size_t NextRegion(size_t in_use) const;

  size_t budget;

  // The budget is these three shares. Anything may use the common one. When that is full, small
  // batches and the HTTP pages each go on in their own.
  size_t common_share;
  size_t small_share;
  size_t page_share;

  // Within the common share there is room for one of each of these at its largest.
  size_t request;
  size_t batch;  // What is made of a request: its config, staging, tensors and response.
  size_t default_cache;
  size_t serialized_configs;  // Of the configs that come with every request.

  // The versions of named configs that have been replaced, unless there is only one or they are in
  // use.
  size_t replaced_configs;

  // All the baselines with what is counted against them, and one config's sample.
  size_t baselines;
  size_t sample;

  // A batch is small if its request is within the first, and what is made of it within the second.
  size_t small_request;
  size_t small_batch;

  // What streams and shared memory may be receiving or holding in large requests, and what unary
  // calls may hold while they wait for memory.
  size_t stream_requests;
  size_t waiting_requests;

  // The regions of shared memory, which are in the common share too: all of them, and the largest.
  size_t regions;
  size_t region;

  // Beyond the budget lie the program itself, and these.
  size_t buffer_pool;
  size_t kept_by_parser;  // Each of them. There are two for each thread.
  size_t kept_by_malloc;
  size_t stream_window;  // What a call may send before it is read.

  // Resident memory stays below the limit. From the mark on, requests that are still arriving are
  // turned away.
  size_t resident_mark;
  size_t resident_limit;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_ENGINE_MEMORY_POLICY_H_
