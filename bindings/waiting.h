// Waits for background threads in a way that Ctrl-C can end, and that outlasts a fork.

#ifndef EXPARSE_BINDINGS_WAITING_H_
#define EXPARSE_BINDINGS_WAITING_H_

#include <unistd.h>

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "bindings/interpreter.h"

namespace exparse::bindings {

inline constexpr std::chrono::milliseconds kCheckSignalsEvery(50);

// For a thread of Python's that has released the GIL.
class SignalWatch {
 public:
  // Runs Python's signal handlers if that is due. True if one raised, and then its error is set.
  bool IsInterrupted() {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_check_) return false;
    next_check_ = now + kCheckSignalsEvery;
    return WithGil([] { return PyErr_CheckSignals() < 0; });
  }

 private:
  std::chrono::steady_clock::time_point next_check_ =
      std::chrono::steady_clock::now() + kCheckSignalsEvery;
};

// Calls `function` without the GIL, whether or not this thread has it.
template <typename Function>
auto WithoutAnyGil(Function function) {
  const auto has_gil = [] {
    const EntryPermit permit;
    return permit && PyGILState_Check() != 0;
  };
  return has_gil() ? WithoutGil(function) : function();
}

// Owns a BatchPipeline, whose threads may need the GIL to end.
template <typename Pipeline>
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { Close(); }

  void Start(std::shared_ptr<Pipeline> pipeline) { pipeline_ = std::move(pipeline); }
  void Close() {
    std::shared_ptr<Pipeline> pipeline = std::move(pipeline_);
    if (getpid() == process_) return WithoutAnyGil([&] { pipeline.reset(); });
    // A forked child has none of its threads, and one of them may have held its lock.
    static auto* const inherited = new std::vector<std::shared_ptr<Pipeline>>;
    inherited->push_back(std::move(pipeline));
  }

  // Null unless it is running in this process.
  std::shared_ptr<Pipeline> get() const { return getpid() == process_ ? pipeline_ : nullptr; }

  // Returns the pipeline once its next answer is ready, or raises. Call it with the GIL.
  std::shared_ptr<Pipeline> Wait() const {
    // Another thread may close it while this one waits.
    std::shared_ptr<Pipeline> pipeline = get();
    if (pipeline == nullptr) Raise(absl::FailedPreconditionError(kNotRunning));
    if (pipeline->Wait({})) return pipeline;
    while (!WithoutGil([&] { return pipeline->Wait(kCheckSignalsEvery); })) {
      if (PyErr_CheckSignals() < 0) throw nb::python_error();
    }
    return pipeline;
  }

  static constexpr char kNotRunning[] =
      "the iterator has been closed, or was started before a fork";

 private:
  const pid_t process_ = getpid();
  std::shared_ptr<Pipeline> pipeline_;
};

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_WAITING_H_
