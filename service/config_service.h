// Serves GetConfig and ListConfigs.

#ifndef EXPARSE_SERVICE_CONFIG_SERVICE_H_
#define EXPARSE_SERVICE_CONFIG_SERVICE_H_

#include "exparse/v1/service.grpc.pb.h"
#include "service/server_state.h"

namespace exparse {

// The methods with large requests are marked generic, which leaves them to ParseService.
class ConfigService final
    : public v1::ParserService::WithGenericMethod_Parse<
          v1::ParserService::WithGenericMethod_ParseStream<
              v1::ParserService::WithGenericMethod_RegisterConfig<v1::ParserService::Service>>> {
 public:
  explicit ConfigService(ServerState& state) : state_(state) {}

  grpc::Status GetConfig(grpc::ServerContext* context, const v1::GetConfigRequest* request,
                         v1::GetConfigResponse* response) override;
  grpc::Status ListConfigs(grpc::ServerContext* context, const v1::ListConfigsRequest* request,
                           v1::ListConfigsResponse* response) override;

 private:
  ServerState& state_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIG_SERVICE_H_
