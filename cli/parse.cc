#include <deque>
#include <filesystem>
#include <iostream>

#include "cli/commands.h"
#include "cli/record_files.h"
#include "cli/record_json.h"
#include "core/base/text.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/parser.h"

namespace exparse {
namespace {

// Each record is parsed alone, so that its line shows no padding from another's.
class LinePrinter {
 public:
  LinePrinter(const Plan& plan, bool skip_bad_records)
      : plan_(plan), skip_bad_records_(skip_bad_records) {}

  absl::Status Print(const absl::Status& status, absl::Span<const Tensor> tensors,
                     const RecordPlace& place) {
    line_.clear();
    if (status.ok()) {
      AppendRecordJson(plan_, tensors, line_);
    } else if (const v1::Error error = ErrorOf(status);
               skip_bad_records_ && error.has_record_index()) {
      std::cerr << "skipped " << place.Describe(error) << "\n";
      line_ = "null";
    } else {
      return {status.code(), place.Describe(error)};
    }
    std::cout << line_ << '\n';
    return absl::OkStatus();
  }

 private:
  const Plan& plan_;
  const bool skip_bad_records_;
  std::string line_;
};

// A filter may well be given nothing.
VisitOptions RulesFor(const Plan& plan) {
  return {.kind = plan.kind(), .may_be_empty = true, .show_progress = !StdoutIsTerminal()};
}

absl::Status ParseHere(const Plan& plan, const ParseCommandOptions& options) {
  LinePrinter printer(plan, options.skip_bad_records);
  Parser parser;
  Result result;
  RecordBatch batch;
  return ForEachRecord(
      options.files, RulesFor(plan), [&](std::string_view record, const RecordPlace& place) {
        batch.Clear();
        batch.Add(record);
        const absl::Status status =
            parser.Parse(plan, batch, {.single = true, .statistics = false}, result);
        return printer.Print(status, result.tensors, place);
      });
}

absl::Status ParseOnServer(const Client& client, const ConfigRef& config, const Plan& plan,
                           const ParseCommandOptions& options) {
  constexpr size_t kInFlight = 16;
  LinePrinter printer(plan, options.skip_bad_records);
  Stream stream = client.OpenStream();
  std::deque<RecordPlace> places;
  absl::Status printing;
  const auto print_down_to = [&](size_t pending) {
    for (; printing.ok() && stream.pending() > pending; places.pop_front()) {
      const absl::StatusOr<Response> response = stream.Receive();
      printing = printer.Print(response.status(),
                               response.ok() ? response->tensors() : absl::Span<const Tensor>(),
                               places.front());
    }
    return printing;
  };
  absl::Status reading = ForEachRecord(options.files, RulesFor(plan),
                                       [&](std::string_view record, const RecordPlace& place) {
                                         RecordBatch batch;
                                         batch.Add(record);
                                         stream.Send(config, batch, {.single = true});
                                         places.push_back(place);
                                         return print_down_to(kInFlight);
                                       });
  // The records before any damage are printed first.
  EXPARSE_RETURN_IF_ERROR(print_down_to(0));
  return reading;
}

absl::Status ParseByName(const Client& client, const ParseCommandOptions& options) {
  const absl::StatusOr<v1::GetConfigResponse> named = client.GetConfig(options.config);
  if (absl::IsNotFound(named.status()))
    return absl::NotFoundError(Quote(options.config) +
                               " is neither a file nor a config that the server has");
  const auto plan = named.ok() ? Plan::Compile(named->config()) : named.status();
  if (!plan.ok()) return plan.status();
  // By ID, since a reload may give the name another meaning.
  return ParseOnServer(client, ConfigRef(named->config_id()), **plan, options);
}

}  // namespace

absl::Status RunParse(const ParseCommandOptions& options) {
  std::error_code ignored;
  const bool is_name = !options.target.empty() && options.config.find('/') == std::string::npos &&
                       (!std::filesystem::exists(options.config, ignored) ||
                        std::filesystem::is_directory(options.config, ignored));
  const auto plan = is_name ? std::shared_ptr<const Plan>() : CompileConfigFile(options.config);
  if (!plan.ok()) return plan.status();
  if (options.target.empty()) return ParseHere(**plan, options);
  const absl::StatusOr<Client> client = Client::Connect(options.target, options.client);
  if (!client.ok()) return client.status();
  return is_name ? ParseByName(*client, options)
                 : ParseOnServer(*client, ConfigRef((*plan)->config()), **plan, options);
}

}  // namespace exparse
