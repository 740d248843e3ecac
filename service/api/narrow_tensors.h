// Shrinks a result in place, for ParseRequest.narrow_integers.

#ifndef EXPARSE_SERVICE_API_NARROW_TENSORS_H_
#define EXPARSE_SERVICE_API_NARROW_TENSORS_H_

#include <vector>

#include "core/base/allowance.h"
#include "core/result.h"

namespace exparse {

// Stores each integer tensor at its narrowest width, and closes the gaps that this leaves in the
// storage. `stored` is set to the type of each tensor's content. Returns false if the job has
// stopped.
[[nodiscard]] bool NarrowTensors(Result& result, std::vector<DType>& stored, Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_NARROW_TENSORS_H_
