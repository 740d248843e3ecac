// What a client receives.

#ifndef EXPARSE_CLIENTS_CPP_RESPONSE_H_
#define EXPARSE_CLIENTS_CPP_RESPONSE_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/buffer.h"
#include "core/tensor.h"
#include "exparse/v1/service.pb.h"

namespace exparse {

// The tensors of one batch, and their memory. Moving it keeps them valid.
class Response {
 public:
  // Fails with the error in `bytes`, if they hold one.
  static absl::StatusOr<Response> Decode(Buffer bytes);
  // The same, for bytes that are aligned to 8 and that outlive the response.
  static absl::StatusOr<Response> View(std::string_view bytes);

  absl::Span<const Tensor> tensors() const { return tensors_; }
  // See FindTensor.
  const Tensor* Find(std::string_view name, v1::Section section = v1::SECTION_FEATURES) const {
    return FindTensor(tensors_, name, section);
  }
  const Tensor* Find(std::string_view feature, v1::Role role,
                     v1::Section section = v1::SECTION_FEATURES) const {
    return FindTensor(tensors_, feature, role, section);
  }

  // For config_id, kind, valid, record_errors and statistics.
  const v1::ParseResponse& message() const { return message_; }

  // Its size on the wire.
  size_t bytes() const { return bytes_.size(); }
  // The part of that which is not the tensors' bytes, and the part which is.
  std::string_view head() const { return head_; }
  std::string_view buffer() const { return buffer_; }

 private:
  struct Place;

  Response() = default;
  bool Read();
  bool ReadOutput(std::string_view output, TensorInfo& info, Place& place);
  bool AddTensor(const TensorInfo& info, const Place& place, size_t& unclaimed);
  // Converts the last tensor's `count` elements from the type `stored` to its own.
  bool Widen(DType stored, size_t count);
  // Turns the last tensor, row splits, into the index matrix of the one before it.
  bool ExpandIndices();

  Buffer owned_;
  std::string_view bytes_;
  std::string_view head_;
  std::string_view buffer_;
  v1::ParseResponse message_;
  std::vector<int64_t> dims_;
  // Each is a widened tensor, or else an index matrix's shape and then its content.
  std::vector<Buffer> expanded_;
  std::vector<TensorInfo> infos_;
  std::vector<Tensor> tensors_;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_RESPONSE_H_
