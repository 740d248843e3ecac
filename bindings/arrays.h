// Hands a result to Python, with no copy of its tensors.

#ifndef EXPARSE_BINDINGS_ARRAYS_H_
#define EXPARSE_BINDINGS_ARRAYS_H_

#include "bindings/interpreter.h"
#include "clients/cpp/response.h"
#include "core/parse_options.h"
#include "core/result.h"

namespace exparse::bindings {

// Call it once, before the rest.
void ImportArrayTypes();

// Gives (arrays, details, outputs), and takes the result's storage, which the arrays then own.
// The last two are serialized ParseResponses, or None: `details` has the valid rows, errors and
// statistics, if `options` asked for any, and `outputs` names the arrays, if `describe`.
nb::tuple ToPython(Result& result, const ParseOptions& options, bool describe);

// Gives (arrays, config ID, head). The last is the serialized response without its tensors' bytes.
// `viewed` is what holds the response's bytes, if it does not itself.
nb::tuple ToPython(Response response, nb::object viewed);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_ARRAYS_H_
