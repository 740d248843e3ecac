// A serialized response, and the way to write one without copying its tensors.

#ifndef EXPARSE_SERVICE_API_REPLY_H_
#define EXPARSE_SERVICE_API_REPLY_H_

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/decode/wire.h"
#include "service/engine/memory_budget.h"

namespace exparse {

// Moving it keeps its pieces valid.
struct Reply {
  Reservation memory;
  // The response is these, in order. They view the buffers below.
  std::vector<std::string_view> pieces;
  Buffer written;
  std::array<Buffer, 2> tensors;
};

// A message must be measured before it is written, since its length comes first. So the code that
// describes one is generic, and runs once with each kind of encoder. Once the job is cancelled,
// what either makes is of no use.
template <bool kWrites>
class Encoder {
 public:
  // For measuring.
  explicit Encoder(Meter& meter) : meter_(meter) {}
  // For writing. `reply.written` has room for what was measured as copied().
  Encoder(Meter& meter, Reply& reply) : meter_(meter), reply_(&reply) {}

  size_t size() const { return copied_ + viewed_; }
  size_t copied() const { return copied_; }
  size_t views() const { return views_; }
  // For loops whose length the input decides.
  [[nodiscard]] bool Spend(size_t work) { return meter_.Spend(work); }

  void Varint(uint64_t value) {
    using google::protobuf::io::CodedOutputStream;
    if constexpr (kWrites) {
      auto* out = reinterpret_cast<uint8_t*>(Next());
      copied_ += static_cast<size_t>(CodedOutputStream::WriteVarint64ToArray(value, out) - out);
    } else {
      copied_ += CodedOutputStream::VarintSize64(value);
    }
  }
  void Tag(int field, wire::Type type) { Varint(wire::Tag(static_cast<uint32_t>(field), type)); }
  void Raw(std::string_view bytes) {
    if constexpr (kWrites) std::ignore = meter_.Copy(Next(), bytes.data(), bytes.size());
    copied_ += bytes.size();
  }
  // As Raw, for bytes in the reply's tensors. A piece costs more than a short copy.
  void View(std::string_view bytes) {
    constexpr size_t kWorthAPiece = 4096;
    if (bytes.size() < kWorthAPiece) return Raw(bytes);
    if constexpr (kWrites) {
      Flush();
      reply_->pieces.push_back(bytes);
    }
    viewed_ += bytes.size();
    ++views_;
  }
  // Call it last, when writing.
  void Flush() {
    if (copied_ > flushed_) reply_->pieces.emplace_back(Next() - (copied_ - flushed_), Next());
    flushed_ = copied_;
  }

  // These write a whole field.
  void Number(int field, uint64_t value) {
    Tag(field, wire::kVarint);
    Varint(value);
  }
  void Header(int field, size_t size) {
    Tag(field, wire::kBytes);
    Varint(size);
  }
  void Bytes(int field, std::string_view bytes) {
    Header(field, bytes.size());
    Raw(bytes);
  }
  void Message(int field, const google::protobuf::MessageLite& message) {
    const size_t size = message.ByteSizeLong();
    Header(field, size);
    if constexpr (kWrites)
      std::ignore = message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(Next()));
    copied_ += size;
  }
  // A message or a packed run, which body(encoder) describes.
  template <typename Body>
  void Nested(int field, Body body) {
    Encoder<false> measured(meter_);
    body(measured);
    // A measure that was cut short would make the writing differ from what there is room for.
    if (!Spend(Meter::kStep)) return;
    Header(field, measured.size());
    if constexpr (kWrites) {
      body(*this);
    } else {
      copied_ += measured.copied_;
      viewed_ += measured.viewed_;
      views_ += measured.views_;
    }
  }

 private:
  friend class Encoder<!kWrites>;

  char* Next() const { return reply_->written.data() + copied_; }

  Meter& meter_;
  Reply* reply_ = nullptr;
  size_t copied_ = 0;
  size_t viewed_ = 0;
  size_t views_ = 0;
  size_t flushed_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_REPLY_H_
