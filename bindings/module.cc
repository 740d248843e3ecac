// The extension exparse._native. The package's Python modules are its only callers.

#include "bindings/analyses.h"
#include "bindings/arrays.h"
#include "bindings/calls.h"
#include "bindings/conversions.h"
#include "bindings/encoding.h"
#include "bindings/epoch.h"
#include "bindings/models.h"
#include "bindings/parsing.h"
#include "bindings/sources.h"
#include "bindings/tables.h"
#include "bindings/writing.h"

NB_MODULE(_native, module) {
  namespace bindings = exparse::bindings;
  // Caches and daemon threads rightly hold plans until the process ends.
  nanobind::set_leak_warnings(false);
  bindings::EntryPermit::RevokeAtExit();
  bindings::ImportArrayTypes();
  bindings::DefineParsing(module);
  bindings::DefineConversions(module);
  bindings::DefineEncoding(module);
  bindings::DefineWriting(module);
  bindings::DefineCalls(module);
  bindings::DefineFindFiles(module);
  bindings::DefineEpoch(module);
  bindings::DefineTables(module);
  bindings::DefineAnalyses(module);
  bindings::DefineModels(module);
}
