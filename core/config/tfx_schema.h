// Derives a config from a TFX schema, by the non-legacy rules of tfx-bsl's record readers.

#ifndef EXPARSE_CORE_CONFIG_TFX_SCHEMA_H_
#define EXPARSE_CORE_CONFIG_TFX_SCHEMA_H_

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "exparse/tfx/v1/schema.pb.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// Takes out the features that are not in `environment`, and the tensors that are made of them.
// Fails if the schema has no such environment.
absl::Status KeepEnvironment(const std::string& environment, tfx::v1::Schema& schema);

// The result is not yet checked or canonical. A failure's v1::Error names the
// schema's feature, if one is at fault.
absl::StatusOr<v1::Config> ConfigFromSchema(const tfx::v1::Schema& schema, Allowance& allowance);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_TFX_SCHEMA_H_
