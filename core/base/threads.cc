#include "core/base/threads.h"

#include <cxxabi.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <system_error>
#include "core/base/allowance.h"
#include "core/error.h"

namespace exparse {
namespace {

// True if the address space can hold a stack and a thread's first allocations.
bool HasRoomForAThread() {
  constexpr size_t kBytes = size_t{32} << 20;
  void* const probe = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, kBytes) == 0;
}

template <typename Work>
bool TryToStart(std::vector<std::thread>& threads, const Work& work) {
  try {
    threads.emplace_back(work);
  } catch (const std::system_error&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
  return true;
}

}  // namespace

size_t UsableCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    return static_cast<size_t>(CPU_COUNT(&allowed));
  return std::max(std::thread::hardware_concurrency(), 1U);
}

absl::Status NoThreadError() {
  return OverloadError(kSystemMemory, "no thread could be started: memory or threads have run out");
}

std::vector<std::thread> StartThreads(size_t count, const std::function<void()>& work) {
  // The C library ends the process if it cannot allocate a thread's own variables, which it does
  // when they are first used. So each thread uses them at once, while there is room and no other
  // works.
  struct Gate {
    std::atomic<size_t> ready = 0;
    std::atomic<bool> open = false;
  };
  const auto gate = std::make_shared<Gate>();
  const auto start = [work, gate] {
    static thread_local volatile bool has_variables = false;
    has_variables = abi::__cxa_get_globals() != nullptr || has_variables;
    ++gate->ready;
    gate->ready.notify_one();
    gate->open.wait(false);
    work();
  };
  std::vector<std::thread> threads;
  threads.reserve(count);
  while (threads.size() < count && HasRoomForAThread() && TryToStart(threads, start))
    gate->ready.wait(threads.size() - 1);
  gate->open = true;
  gate->open.notify_all();
  return threads;
}

}  // namespace exparse
