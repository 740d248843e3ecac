#include "core/tensor.h"

#include <algorithm>

namespace exparse {

bool operator==(const Tensor& a, const Tensor& b) {
  return a.info->name == b.info->name && a.info->section == b.info->section &&
         a.info->dtype == b.info->dtype && a.shape == b.shape && a.content == b.content &&
         (a.info->dtype != v1::DATA_TYPE_STRING ||
          std::equal(a.string_offsets, a.string_offsets + a.size() + 1, b.string_offsets));
}

const Tensor* FindTensor(absl::Span<const Tensor> tensors, std::string_view name,
                         v1::Section section) {
  for (const Tensor& tensor : tensors) {
    if (tensor.info->section == section && tensor.info->name == name) return &tensor;
  }
  return nullptr;
}

}  // namespace exparse
