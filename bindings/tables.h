// Files as streams of Arrow record batches.

#ifndef EXPARSE_BINDINGS_TABLES_H_
#define EXPARSE_BINDINGS_TABLES_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

void DefineTables(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_TABLES_H_
