#include "bindings/arrow_source.h"

#include <cstring>
#include <utility>

#include "core/base/text.h"

namespace exparse::bindings {
namespace {

template <typename T>
T& InCapsule(nb::handle capsule, const char* name) {
  auto* const held = static_cast<T*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (held == nullptr) throw nb::python_error();
  if (held->release == nullptr) throw nb::value_error("the Arrow data has been read already");
  return *held;
}

}  // namespace

std::unique_ptr<ArrowSource> ArrowSource::Read(nb::handle object) {
  auto source = std::make_unique<ArrowSource>();
  if (nb::hasattr(object, "__arrow_c_array__")) {
    const nb::object capsules = object.attr("__arrow_c_array__")();
    source->schema_ = std::exchange(InCapsule<ArrowSchema>(capsules[0], "arrow_schema"), {});
    source->chunks_ = {std::exchange(InCapsule<ArrowArray>(capsules[1], "arrow_array"), {})};
    return source;
  }
  const nb::object capsule = object.attr("__arrow_c_stream__")();
  auto& stream = InCapsule<ArrowArrayStream>(capsule, "arrow_array_stream");
  // The producer may need the GIL on a thread of its own.
  const int error = WithoutGil([&] { return source->Drain(stream); });
  if (error == 0) return source;
  const char* const cause = stream.get_last_error(&stream);
  Raise(absl::DataLossError("the Arrow stream failed: " +
                            Abridge(cause != nullptr ? cause : std::strerror(error), 900)));
}

int ArrowSource::Drain(ArrowArrayStream& stream) {
  int error = stream.get_schema(&stream, &schema_);
  while (error == 0) {
    error = stream.get_next(&stream, &chunks_.emplace_back());
    if (error == 0 && chunks_.back().release != nullptr) continue;
    chunks_.pop_back();
    break;
  }
  return error;
}

ArrowSource::~ArrowSource() {
  for (ArrowArray& chunk : chunks_) {
    if (chunk.release != nullptr) chunk.release(&chunk);
  }
  if (schema_.release != nullptr) schema_.release(&schema_);
}

}  // namespace exparse::bindings
