// The native part of a call to a server: shared memory, and the reading of responses.

#ifndef EXPARSE_BINDINGS_CALLS_H_
#define EXPARSE_BINDINGS_CALLS_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

// SharedMemory, its Call, and read_response.
void DefineCalls(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_CALLS_H_
