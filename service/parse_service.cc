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
  for (size_t i = 0; i <= state_.options.threads; ++i) {
    Call::Accept(*this);
    threads_.emplace_back([this] { Serve(); });
  }
}

void ParseService::Serve() {
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) Call::Dispatch(tag, ok);
}

void ParseService::Sweep() {
  const bool memory_is_short = admission_.TakeShortage();
  {
    const std::lock_guard lock(mutex_);
    const auto now = Call::Clock::now();
    for (Call* call : calls_) call->Sweep(now, memory_is_short);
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
  for (std::thread& thread : threads_) thread.join();
  if (threads_.empty()) Serve();
}

}  // namespace exparse
