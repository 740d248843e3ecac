// The flags of the subcommands that work on files.

#include <algorithm>
#include <memory>

#include "cli/client_flags.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace exparse {
namespace {

constexpr char kConfigHelp[] = "A config as JSON or text format, or a TFX schema";

template <typename Options>
Options& OptionsOf(const CLI::App& command, absl::Status (*run)(const Options&),
                   Commands& commands) {
  const auto options = std::make_shared<Options>();
  commands[&command] = [options, run] { return run(*options); };
  return *options;
}

CLI::Validator WholeNumber() { return Matching("[0-9]{1,18}", "must be a whole number"); }

void AddFiles(CLI::App& command, RecordFiles& files, bool required) {
  command
      .add_option(
          "FILE", files.patterns,
          "TFRecord files (plain, gzip or zlib), folders, globs or NAME@N. - is standard input")
      ->required(required);
  command.add_option("-n,--limit", files.limit, "Read at most this many records")
      ->check(WholeNumber());
  AsSize(command.add_option("--max-record-bytes", files.max_record_bytes, "Refuse a longer record"),
         0, ReadOptions::kLargestRecord, files.max_record_bytes);
}

void AddSample(CLI::App& command, RecordFiles& files) {
  command
      .add_option("--sample", files.sample,
                  "Read about this many records, from the starts of files across the list")
      ->check(Matching("[1-9][0-9]{0,17}", "must be a whole number above 0"));
}

void AddKind(CLI::App& command, std::optional<RecordKind>& kind) {
  const std::vector<std::string> names(kRecordKindNames.begin(), kRecordKindNames.end());
  const auto set = [&kind](const std::string& name) { kind = KindNamed(name); };
  command.add_option_function<std::string>("--kind", set, "The kind of record, instead of a guess")
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

void AddInfer(CLI::App& app, Commands& commands) {
  CLI::App& infer =
      AddCommand(app, "infer", "Print a config for TFRecord files, a SavedModel or a TFX schema",
                 "infer train-*.gz > config.json");
  InferOptions& options = OptionsOf(infer, RunInfer, commands);
  AddFiles(infer, options.files, /*required=*/true);
  infer.get_option("FILE")->description(infer.get_option("FILE")->get_description() +
                                        ". Or a SavedModel's folder, or a TFX schema");
  AddSample(infer, options.files);
  AddKind(infer, options.kind);
  CLI::Option* signature = infer
                               .add_option("--signature", options.signature,
                                           "The SavedModel's signature, if not serving_default")
                               ->type_name("NAME");
  infer
      .add_option("--environment", options.environment,
                  "Only the schema's features in this environment, such as SERVING")
      ->type_name("NAME")
      ->excludes(signature);
}

void AddParse(CLI::App& app, Commands& commands) {
  CLI::App& parse = AddCommand(app, "parse", "Print each record's features as a line of JSON",
                               "parse --config config.json train-*.gz");
  ParseCommandOptions& options = OptionsOf(parse, RunParse, commands);
  parse
      .add_option("--config", options.config,
                  std::string(kConfigHelp) + ". Or the name of one on the target")
      ->type_name("FILE")
      ->required();
  AddFiles(parse, options.files, /*required=*/true);
  parse.add_flag("--skip-bad-records", options.skip_bad_records,
                 "Print null for a bad record, and go on");
  parse.add_option("--target", options.target, "Parse on this server instead of here")
      ->type_name("ADDR");
  AddClientFlags(parse, options.client);
}

void AddShow(CLI::App& app, Commands& commands) {
  CLI::App& show =
      AddCommand(app, "show", "Print records readably, with no config", "show -n 3 train.tfrecord");
  ShowOptions& options = OptionsOf(show, RunShow, commands);
  AddFiles(show, options.files, /*required=*/true);
  AddKind(show, options.kind);
  CLI::Option* record =
      show.add_option("--record", options.files.first,
                      "Show the record with this number, from 0; with -n, that many from it on")
          ->check(WholeNumber());
  show.add_option("--feature", options.features, "Show only this key; may be repeated")
      ->type_name("KEY")
      ->allow_extra_args(false);
  show.add_flag("--bare", options.files.bare,
                "Each file is one serialized record, with no TFRecord frame")
      ->excludes(record);
  show.add_flag("--full", options.full, "Do not shorten long lists and strings");
  show.add_flag("--json", options.json, "Print each record whole, as a line of JSON");
  show.final_callback([&show, &options] {
    if (options.files.first && show.count("--limit") == 0) options.files.limit = 1;
  });
}

void AddCheck(CLI::App& app, Commands& commands) {
  CLI::App& check =
      AddCommand(app, "check",
                 "Check a config, that it parses the given files, and that they have not drifted",
                 "check config.json eval-*.gz --baseline config.stats.pb");
  CheckOptions& options = OptionsOf(check, RunCheck, commands);
  const auto first_word = std::make_shared<std::optional<std::string>>();
  check.add_option("CONFIG", *first_word, kConfigHelp);
  AddFiles(check, options.files, /*required=*/false);
  AddSample(check, options.files);
  check.add_option("--config", options.config, "Another way to give CONFIG")->type_name("FILE");
  check
      .add_option("--baseline", options.baseline,
                  "Compare the records with these statistics, from exparse stats or TFDV")
      ->type_name("FILE");
  check.add_flag("--json", options.json, "Print the report as JSON");
  check.add_option("--max-errors", options.max_errors, "Describe at most this many records")
      ->capture_default_str();
  check.final_callback([&check, &options, first_word] {
    std::vector<std::string>& patterns = options.files.patterns;
    if (check.count("--config") > 0) {
      if (*first_word) patterns.insert(patterns.begin(), **first_word);
    } else if (*first_word) {
      options.config = **first_word;
    } else {
      throw CLI::RequiredError("CONFIG");
    }
    if (options.baseline && patterns.empty()) throw CLI::RequiresError("--baseline", "FILE");
  });
}

void AddStats(CLI::App& app, Commands& commands) {
  CLI::App& stats = AddCommand(
      app, "stats", "Describe each feature of training files, and save that as a baseline",
      "stats --config config.json train-*.gz --output config.stats.pb");
  StatsOptions& options = OptionsOf(stats, RunStats, commands);
  stats.add_option("--config", options.config, kConfigHelp)->type_name("FILE")->required();
  AddFiles(stats, options.files, /*required=*/true);
  AddSample(stats, options.files);
  stats.add_option("-o,--output", options.output, "Write the baseline here")->type_name("FILE");
  stats.add_flag("--skip-bad-records", options.skip_bad_records,
                 "Leave out the records that a parse would refuse");
}

}  // namespace

void AddFileCommands(CLI::App& app, Commands& commands) {
  for (const auto add : {AddInfer, AddParse, AddShow, AddCheck, AddStats}) add(app, commands);
}

}  // namespace exparse
