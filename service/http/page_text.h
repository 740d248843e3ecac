// The text of a page, whose size the configs decide.

#ifndef EXPARSE_SERVICE_HTTP_PAGE_TEXT_H_
#define EXPARSE_SERVICE_HTTP_PAGE_TEXT_H_

#include <memory>
#include <string_view>

#include "core/base/allowance.h"
#include "core/buffer.h"
#include "service/engine/memory_budget.h"
#include "service/http/http_server.h"

namespace exparse {

// It is charged to the budget as it grows, and for as long as a client is being sent it.
class PageText {
 public:
  explicit PageText(MemoryBudget& budget)
      : held_(std::make_shared<Held>(Held{Reservation(budget, Share::kPages), {}})) {}

  // For whatever else the rendering needs.
  Allowance& allowance() { return allowance_; }

  // False if memory is refused, now or before.
  bool Append(std::string_view text) {
    char* out =
        allowance_.gate_refused() ? nullptr : held_->text.Extend<char>(text.size(), allowance_);
    if (out != nullptr) text.copy(out, text.size());
    return out != nullptr;
  }

  // `response` with this text as its body, or else a failure.
  HttpResponse Finish(HttpResponse response) {
    if (allowance_.gate_refused())
      return {.status = 503, .body = "too little memory is free for this page (memory-budget)\n"};
    held_->memory.Release(held_->memory.bytes() - held_->text.capacity());
    response.body = held_->text.view();
    response.owner = held_;
    return response;
  }

 private:
  struct Held {
    Reservation memory;
    Buffer text;
  };

  const std::shared_ptr<Held> held_;
  const Allowance::Gate gate_ = [this](size_t bytes) { return held_->memory.TryAdd(bytes); };
  Allowance allowance_{SIZE_MAX, &gate_};
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_PAGE_TEXT_H_
