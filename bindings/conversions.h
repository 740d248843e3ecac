// The per-value work of to_dense, to_list, to_numpy and to_arrow.

#ifndef EXPARSE_BINDINGS_CONVERSIONS_H_
#define EXPARSE_BINDINGS_CONVERSIONS_H_

#include <memory>
#include "bindings/interpreter.h"
#include "core/write/arrow_writer.h"

namespace exparse::bindings {

// `export_arrow` in _native.pyi.
std::unique_ptr<ArrowExport> ExportArrow(const nb::list& listed, nb::handle validity, bool utf8);

void DefineConversions(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_CONVERSIONS_H_
