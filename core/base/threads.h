// Starts threads in a process that may be short of memory or of threads.

#ifndef EXPARSE_CORE_BASE_THREADS_H_
#define EXPARSE_CORE_BASE_THREADS_H_

#include <cstddef>
#include <functional>
#include <thread>
#include <vector>
#include "absl/status/status.h"

namespace exparse {

// How many CPUs this process may run on.
size_t UsableCpus();

// REASON_OVERLOADED, for when not even one thread could be started.
absl::Status NoThreadError();

// Starts up to `count` threads that each run `work`, and returns those that the system allowed.
std::vector<std::thread> StartThreads(size_t count, const std::function<void()>& work);

}  // namespace exparse

#endif  // EXPARSE_CORE_BASE_THREADS_H_
