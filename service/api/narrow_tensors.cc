#include "service/api/narrow_tensors.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "transport/integer_widths.h"

namespace exparse {
namespace {

// A tensor's content, or its string offsets.
struct StoredRun {
  std::string_view bytes;
  size_t tensor;
  bool is_offsets;
};

// Pads `buffer` with zeros to a multiple of `alignment`.
void PadTo(size_t alignment, Buffer& buffer) {
  const size_t padding = -buffer.size() % alignment;
  std::fill_n(buffer.end(), padding, 0);
  buffer.Resize(buffer.size() + padding);
}

// Appends a run that lies later in the same buffer.
bool MoveBack(const StoredRun& run, Tensor& tensor, DType& stored, Buffer& buffer, Meter& meter) {
  PadTo(sizeof(int64_t), buffer);
  char* const out = buffer.end();
  const DType dtype = tensor.info->dtype;
  size_t size = run.bytes.size();
  if (IsInteger(dtype) && size > 0) stored = NarrowestType(dtype, run.bytes, meter);
  const auto move = [&](size_t first, size_t end) {
    std::memmove(out + first, run.bytes.data() + first, end - first);
  };
  if (stored != dtype) {
    size = size / SizeOf(dtype) * SizeOf(stored);
    if (!ConvertIntegers(dtype, run.bytes, stored, out, meter)) return false;
  } else if (out != run.bytes.data() && !meter.InSlices(size, 1, move)) {
    return false;
  }
  buffer.Resize(buffer.size() + size);
  if (run.is_offsets) {
    tensor.string_offsets = reinterpret_cast<const int32_t*>(out);
  } else {
    tensor.content = {out, size};
  }
  return true;
}

}  // namespace

bool NarrowTensors(Result& result, std::vector<DType>& stored, Meter& meter) {
  std::vector<StoredRun> runs;
  const size_t count = result.tensors.size();
  if (!meter.allowance().Fit(stored, count) || !meter.allowance().Fit(runs, 2 * count))
    return false;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& tensor = result.tensors[i];
    stored.push_back(tensor.info->dtype);
    runs.push_back({tensor.content, i, false});
    if (tensor.string_offsets != nullptr)
      runs.push_back({{reinterpret_cast<const char*>(tensor.string_offsets),
                       (tensor.size() + 1) * sizeof(int32_t)},
                      i,
                      true});
  }
  const auto address = [](const char* at) { return reinterpret_cast<uintptr_t>(at); };
  std::ranges::sort(runs, {}, [&](const StoredRun& run) {
    return std::pair(address(run.bytes.data()), run.bytes.size());
  });
  for (Buffer& buffer : result.storage) {
    const size_t size = buffer.size();
    buffer.Resize(0);
    for (const StoredRun& run : runs) {
      if (address(run.bytes.data()) - address(buffer.data()) <= size &&
          !MoveBack(run, result.tensors[run.tensor], stored[run.tensor], buffer, meter))
        return false;
    }
    PadTo(Buffer::kAlignment, buffer);
  }
  return true;
}

}  // namespace exparse
