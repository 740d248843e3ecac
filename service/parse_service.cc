#include "service/parse_service.h"

#include "service/parse_call.h"

namespace exparse {

ParseService::ParseService(ServerState& state, grpc::ServerBuilder& builder)
    : state_(state),
      queue_(builder.AddCompletionQueue()),
      admission_(state.budget),
      scheduler_(state) {
  builder.RegisterAsyncGenericService(&generic_);
}

void ParseService::Start() {
  // One more thread than may parse, so that one is always left to do the network
  // I/O, on which health checks and cancellation depend too.
  const size_t threads = state_.options.threads + 1;
  for (size_t i = 0; i < threads; ++i) Call::Accept(*this);
  pollers_.Start(threads, [this] { return Step(); });
}

bool ParseService::Step() {
  void* tag = nullptr;
  bool ok = false;
  if (!queue_->Next(&tag, &ok)) return false;
  Call::Dispatch(tag, ok);
  return true;
}

void ParseService::Sweep() {
  // Every thread that is awake may be deep in a parse.
  if (scheduler_.busy()) pollers_.WakeSpare();
  const bool is_short = admission_.TakeShortage();
  const Pressure pressure{
      is_short, is_short && ResidentBytes() > resident_at_start_ + state_.budget.limit() / 2};
  {
    const std::lock_guard lock(mutex_);
    const auto now = Call::Clock::now();
    for (Call* call : calls_) call->Sweep(now, pressure);
  }
  admission_.Poll();
}

void ParseService::Drain() {
  draining_ = true;
  Sweep();
}

void ParseService::Stop() {
  // No operation may start on a queue that is shut down.
  {
    std::unique_lock lock(mutex_);
    call_ended_.wait(lock, [&] { return calls_.empty(); });
  }
  queue_->Shutdown();
  pollers_.Join();
  while (Step()) {  // In case no thread was started.
  }
}

}  // namespace exparse
