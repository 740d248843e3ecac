// The per-value work of to_dense, to_list, to_numpy and to_arrow.

#ifndef EXPARSE_BINDINGS_CONVERSIONS_H_
#define EXPARSE_BINDINGS_CONVERSIONS_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

void DefineConversions(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_CONVERSIONS_H_
