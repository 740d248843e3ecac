// SavedModels, for the tool that migrates them.

#ifndef EXPARSE_BINDINGS_MODELS_H_
#define EXPARSE_BINDINGS_MODELS_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

void DefineModels(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_MODELS_H_
