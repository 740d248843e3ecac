#include "service/grpc/call_table.h"

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "core/error.h"
#include "service/grpc/call.h"
#include "transport/channel.h"

namespace exparse {
namespace {

constexpr std::array<Route, 9> kRoutes = {{
    {kParseMethod, Route::Service::kParser, false, Method::kParse},
    {kParseStreamMethod, Route::Service::kParser, true, Method::kParseStream},
    {kRegisterConfigMethod, Route::Service::kParser, false, Method::kRegisterConfig},
    {"/exparse.v1.ParserService/GetConfig", Route::Service::kParser, false, Method::kGetConfig},
    {"/exparse.v1.ParserService/ListConfigs", Route::Service::kParser, false, Method::kListConfigs},
    {"/grpc.health.v1.Health/Check", Route::Service::kHealthCheck, false},
    {"/grpc.health.v1.Health/Watch", Route::Service::kHealthWatch, false},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Route::Service::kReflection,
     true},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Route::Service::kReflection,
     true},
}};

// Of health watches, and of reflection streams.
constexpr size_t kMaxStandardStreams = 256;

}  // namespace

const Route* Route::Find(std::string_view path) {
  const auto* route = std::ranges::find(kRoutes, path, &Route::path);
  return route == kRoutes.end() ? nullptr : route;
}

void CallTable::Add(Call* call) {
  ++alive_;
  const MutexLock lock(mutex_);
  calls_.insert(call);
}

void CallTable::Delete(Call* call) {
  {
    const MutexLock lock(mutex_);
    calls_.erase(call);
  }
  delete call;
  --alive_;
}

absl::Status CallTable::Open(const Route& route, const Api::GetOrigin& origin) {
  const size_t open = ++open_[static_cast<size_t>(route.service)];
  if (route.service == Route::Service::kParser)
    return context_.api.OpenCall(route.method, {}, origin);
  if (route.service == Route::Service::kHealthCheck || open <= kMaxStandardStreams)
    return absl::OkStatus();
  return absl::ResourceExhaustedError("too many calls of this method are open");
}

void CallTable::Close(const Route& route, absl::StatusCode outcome) {
  if (route.service == Route::Service::kParser) context_.api.CloseCall(route.method, outcome);
  --open_[static_cast<size_t>(route.service)];
}

size_t CallTable::open_calls() const { return open_[0] + open_[1] + open_[2] + open_[3]; }

grpc::ByteBuffer CallTable::Wrap(Reply reply) {
  ++alive_;
  const std::shared_ptr<Reply> owner(new Reply(std::move(reply)), [this](Reply* sent) {
    delete sent;
    --alive_;
  });
  std::vector<grpc::Slice> slices;
  slices.reserve(owner->pieces.size());
  for (const std::string_view piece : owner->pieces) {
    // gRPC asks for bytes that it could write to, and does not.
    slices.emplace_back(
        const_cast<char*>(piece.data()), piece.size(),
        [](void* share) { delete static_cast<std::shared_ptr<Reply>*>(share); },
        new std::shared_ptr<Reply>(owner));
  }
  return {slices.data(), slices.size()};
}

void CallTable::Sweep(Clock::time_point now, bool short_of_memory) {
  const MutexLock lock(mutex_);
  for (Call* call : calls_) call->Sweep(now, short_of_memory);
}

void CallTable::Shed(int urgency) {
  const Clock::time_point now = Clock::now();
  const MutexLock lock(mutex_);
  std::vector<std::pair<Clock::time_point, Call*>> suspects;
  for (Call* call : calls_) {
    const std::optional<Call::Arrival> arrival = call->Arriving(now);
    if (arrival && static_cast<int>(arrival->suspicion) < urgency)
      suspects.emplace_back(arrival->since, call);
  }
  // The oldest are nearest to being whole.
  std::ranges::sort(suspects);
  for (size_t i = urgency == 1 ? suspects.size() / 2 : 0; i < suspects.size(); ++i)
    suspects[i].second->Shed();
}

void CallTable::AwaitEmpty() {
  while (alive_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace exparse
