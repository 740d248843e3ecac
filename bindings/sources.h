// Files and file systems that are Python objects.

#ifndef EXPARSE_BINDINGS_SOURCES_H_
#define EXPARSE_BINDINGS_SOURCES_H_

#include <vector>

#include "bindings/interpreter.h"
#include "io/source.h"

namespace exparse::bindings {

// From `Source` in _native.pyi.
Source ToSource(nb::handle source);
std::vector<Source> ToSources(nb::handle sources);

void DefineFindFiles(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_SOURCES_H_
