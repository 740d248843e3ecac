// Reads the bytes of tf.io.serialize_tensor, which are a TensorProto.

#ifndef EXPARSE_CORE_DECODE_SERIALIZED_TENSOR_H_
#define EXPARSE_CORE_DECODE_SERIALIZED_TENSOR_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/compile/program.h"
#include "core/config/canonical.h"
#include "core/decode/fault.h"
#include "core/dtype.h"

namespace exparse {

// It views the bytes that it was read from.
class SerializedTensor {
 public:
  // Nothing if they are no tensor, if its elements do not fit its shape, or if the job is
  // cancelled. A typed field may list fewer, as for a constant: the last then repeats, or else they
  // are zeros. The elements of a dtype that exparse lacks are not counted.
  static std::optional<SerializedTensor> Read(std::string_view bytes, Meter& meter);

  // A number of TensorFlow's, which may be no DType.
  int dtype() const { return dtype_; }
  absl::Span<const int64_t> shape() const { return {dims_.data(), rank_}; }
  // Such as "float32 [2, 3]".
  std::string Describe() const;

  // Appends its elements: numbers, or StringRefs. False if the job has stopped.
  [[nodiscard]] bool AppendTo(Buffer& out, Meter& meter) const;

 private:
  bool ReadShape(std::string_view shape, Meter& meter);
  // Calls visit(bytes) for each element of the typed field, until it says false.
  template <typename Visitor>
  bool ForEachListed(Meter& meter, Visitor visit) const;

  std::string_view bytes_;
  std::string_view content_;
  int dtype_ = 0;
  size_t rank_ = 0;
  size_t implied_ = 0;  // The elements that the typed field leaves out.
  std::array<int64_t, kMaxRank + 1> dims_{};
};

// What is wrong with `tensor`, if anything, as string `index` of the `strings` in an input's list.
// It must be one block of the feature's shape, or for most layouts a row of them. An exact feature
// is one block in all, which several strings may give a slice each.
std::optional<Fault> CheckTensor(const Program& program, const Program::Input& input,
                                 const std::optional<SerializedTensor>& tensor, size_t index,
                                 size_t strings);

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_SERIALIZED_TENSOR_H_
