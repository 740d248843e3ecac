// Parses one record twice, in this process and on a server, and prints each tensor's size.
//
//   count_values CONFIG TARGET < record

#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "clients/cpp/client.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/parser.h"

namespace {

void Print(const char* where, absl::Span<const exparse::Tensor> tensors) {
  for (const exparse::Tensor& tensor : tensors)
    std::cout << where << ' ' << tensor.info->name << ' ' << tensor.size() << '\n';
}

absl::Status Run(const std::string& config_path, const std::string& target) {
  const std::vector<std::string> records = {std::string(std::istreambuf_iterator(std::cin), {})};
  const exparse::RecordBatch batch(records);

  const auto plan = exparse::CompileConfigFile(config_path);
  EXPARSE_RETURN_IF_ERROR(plan.status());
  exparse::Parser parser;
  exparse::Result result;
  EXPARSE_RETURN_IF_ERROR(parser.Parse(**plan, batch, {}, result));
  Print("local", result.tensors);

  const auto client = exparse::Client::Connect(target);
  EXPARSE_RETURN_IF_ERROR(client.status());
  const auto response = client->Parse(exparse::ConfigRef((*plan)->config()), batch);
  EXPARSE_RETURN_IF_ERROR(response.status());
  Print("remote", response->tensors());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 3
                                  ? Run(argv[1], argv[2])
                                  : absl::InvalidArgumentError("usage: count_values CONFIG TARGET");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
