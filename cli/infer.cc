#include <cstddef>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/display_name.h"
#include "analysis/infer.h"
#include "analysis/report/report_page.h"
#include "analysis/saved_model/infer_model.h"
#include "cli/commands.h"
#include "core/base/text.h"
#include "core/compile/compiler.h"
#include "core/config/canonical.h"
#include "core/config/config_file.h"

namespace exparse {
namespace {

// These two print what they found to standard error.

absl::StatusOr<v1::Config> FromRecords(const InferOptions& options) {
  absl::StatusOr<Inputs> inputs = InputsOf(options.files);
  if (!inputs.ok()) return inputs.status();
  const absl::StatusOr<InferReport> report =
      InferFromFiles(Inputs(*std::move(inputs)), options.kind);
  if (!report.ok()) return report.status();
  Table table = {{"SECTION", "KEY", "DTYPE", "PRESENT", "VALUES"}};
  std::string notes;
  for (const InferReport::Key& key : report->keys) {
    table.push_back({std::string(SectionField(key.section)->name()), DisplayName(key.key),
                     key.dtypes,
                     absl::StrCat(key.present, " (", Percent(key.present, key.units), ")"),
                     key.fewest == key.most ? absl::StrCat(key.most)
                                            : absl::StrCat(key.fewest, " to ", key.most)});
    if (!key.note.empty()) absl::StrAppend(&notes, "note: ", Quote(key.key), " ", key.note, "\n");
  }
  std::cerr << report->records << " records of kind " << NameOf(report->kind) << "\n"
            << FormatTable(table) << notes;
  return report->config;
}

absl::StatusOr<v1::Config> FromModel(const std::string& path,
                                     const std::optional<std::string>& signature) {
  const absl::StatusOr<saved_model::ModelReport> report = saved_model::InferConfig(path, signature);
  if (!report.ok()) return report.status();
  std::cerr << "This is the parse op of the signature " << Quote(report->signature)
            << ". What the graph does after the parse is not carried over.\n";
  if (report->makes_ids) {
    std::cerr << "The graph goes on to make IDs, which this config does not. To carry those steps "
                 "over, run:\n"
                 "  python -m exparse.migrate SAVED_MODEL OUT --records FILE...\n";
  }
  if (report->parses_more) {
    std::cerr
        << "The graph has a second parse op, inside a loop or a condition or fed by other ops. "
           "This config leaves out its features.\n";
  }
  return report->config;
}

absl::StatusOr<v1::Config> Infer(const InferOptions& options) {
  const std::string& path = options.files.patterns[0];
  const bool alone = options.files.patterns.size() == 1;
  if (!alone && (options.signature || options.environment))
    return absl::InvalidArgumentError(
        "--signature takes one SavedModel, and --environment one schema");
  if (options.signature || (alone && !options.environment && saved_model::LooksLikeModel(path)))
    return FromModel(path, options.signature);

  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  const bool is_text = absl::c_linear_search(kTextConfigExtensions, extension);
  if (options.environment ||
      (alone && (is_text || absl::c_linear_search(kBinaryConfigExtensions, extension)))) {
    Allowance unlimited;
    Meter meter(unlimited);
    const absl::StatusOr<PackedConfig> config =
        ReadConfigFile(path, meter, {.environment = options.environment});
    if (config.ok()) return config->Unpack();
    if (options.environment || is_text) return config.status();
  }
  return FromRecords(options);
}

}  // namespace

absl::Status RunInfer(const InferOptions& options) {
  const absl::StatusOr<v1::Config> config = Infer(options);
  if (config.ok()) std::cout << ConfigToJson(*config);
  return config.status();
}

}  // namespace exparse
