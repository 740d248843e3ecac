#include "clients/cpp/client.h"

#include <google/protobuf/wrappers.pb.h>

#include "absl/strings/str_cat.h"
#include "clients/cpp/connection.h"
#include "transport/channel.h"
#include "transport/slices.h"

namespace exparse {
namespace {

template <typename Message>
absl::StatusOr<Message> Decode(const absl::StatusOr<grpc::ByteBuffer>& bytes) {
  if (!bytes.ok()) return bytes.status();
  Message message;
  if (!message.ParseFromString(ToString(*bytes)))
    return absl::DataLossError("the server's response is not valid");
  return message;
}

template <typename Message>
absl::StatusOr<Message> Call(Connection& connection, const char* method,
                             const google::protobuf::MessageLite& request) {
  return Decode<Message>(connection.Call(absl::StrCat("/", kServiceName, "/", method),
                                         ToByteBuffer(request), connection.NewDeadline()));
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& target, const ClientOptions& options) {
  absl::StatusOr<std::shared_ptr<Connection>> connection = Connection::Open(target, options);
  if (!connection.ok()) return connection.status();
  return Client(*std::move(connection));
}

absl::StatusOr<Response> Client::Parse(const ConfigRef& config, const RecordBatch& records,
                                       const CallOptions& options) const {
  absl::StatusOr<Request> request =
      Request::View(config, records, options, connection_->metadata());
  if (!request.ok()) return request.status();
  return connection_->Parse(*request, connection_->NewDeadline());
}

Transport Client::transport() const { return connection_->transport(); }

Stream Client::OpenStream() const { return Stream(connection_); }

absl::StatusOr<std::string> Client::RegisterConfig(const v1::Config& config) const {
  v1::RegisterConfigRequest request;
  *request.mutable_config() = config;
  const auto response = Call<v1::RegisterConfigResponse>(*connection_, "RegisterConfig", request);
  if (!response.ok()) return response.status();
  return response->config_id();
}

absl::StatusOr<v1::GetConfigResponse> Client::GetConfig(const std::string& id_or_name) const {
  v1::GetConfigRequest request;
  request.set_config_id(id_or_name);
  return Call<v1::GetConfigResponse>(*connection_, "GetConfig", request);
}

absl::StatusOr<std::vector<v1::ListConfigsResponse::Entry>> Client::ListConfigs() const {
  std::vector<v1::ListConfigsResponse::Entry> configs;
  v1::ListConfigsRequest request;
  do {
    const auto page = Call<v1::ListConfigsResponse>(*connection_, "ListConfigs", request);
    if (!page.ok()) return page.status();
    configs.insert(configs.end(), page->configs().begin(), page->configs().end());
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  return configs;
}

absl::Status Client::CheckHealth() const {
  // The health messages are one field each, and these are the same on the wire. Their
  // own definitions would clash with a copy in the user's program.
  constexpr int kServing = 1;
  connection_->ForgetOldFailure();
  const auto status = Decode<google::protobuf::Int32Value>(connection_->CallOnce(
      "/grpc.health.v1.Health/Check", ToByteBuffer(google::protobuf::StringValue()),
      connection_->NewDeadline()));
  if (!status.ok()) return status.status();
  return status->value() == kServing ? absl::OkStatus()
                                     : absl::UnavailableError("the server is not serving");
}

}  // namespace exparse
