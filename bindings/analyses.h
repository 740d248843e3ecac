// The passes over files that the commands infer, stats and check make.

#ifndef EXPARSE_BINDINGS_ANALYSES_H_
#define EXPARSE_BINDINGS_ANALYSES_H_

#include "bindings/interpreter.h"

namespace exparse::bindings {

void DefineAnalyses(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_ANALYSES_H_
