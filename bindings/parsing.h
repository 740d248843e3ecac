// Configs, and the parsing of records that Python holds.

#ifndef EXPARSE_BINDINGS_PARSING_H_
#define EXPARSE_BINDINGS_PARSING_H_

#include <memory>

#include "bindings/interpreter.h"
#include "core/plan.h"

namespace exparse::bindings {

struct PlanHandle {
  std::shared_ptr<const Plan> plan;
};

// Raises unless the bytes are an exparse.v1.Config.
v1::Config ToConfig(const nb::bytes& serialized);

void DefineParsing(nb::module_& module);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_PARSING_H_
