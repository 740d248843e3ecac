// Records to TFRecord files.

#ifndef EXPARSE_BINDINGS_WRITING_H_
#define EXPARSE_BINDINGS_WRITING_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

void DefineWriting(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_WRITING_H_
