// Columns to records.

#ifndef EXPARSE_BINDINGS_ENCODING_H_
#define EXPARSE_BINDINGS_ENCODING_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

void DefineEncoding(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_ENCODING_H_
