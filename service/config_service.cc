#include "service/config_service.h"

#include <algorithm>
#include <map>

#include "transport/grpc_status.h"

namespace exparse {

grpc::Status ConfigService::GetConfig(grpc::ServerContext* /*context*/,
                                      const v1::GetConfigRequest* request,
                                      v1::GetConfigResponse* response) {
  const absl::StatusOr<ConfigStore::Handle> config = state_.configs.Find(request->config_id());
  if (config.ok()) {
    response->set_config_id((*config)->plan->id());
    *response->mutable_config() = (*config)->plan->config();
  }
  state_.metrics.CountCall(Method::kGetConfig, config.status().code());
  return ToGrpc(config.status());
}

grpc::Status ConfigService::ListConfigs(grpc::ServerContext* /*context*/,
                                        const v1::ListConfigsRequest* request,
                                        v1::ListConfigsResponse* response) {
  constexpr size_t kPageSize = 1000;
  // A token is the sort key of the last config listed, so pages stay in step while
  // the cache changes.
  std::map<std::string, ConfigStore::Handle> page;
  bool more = false;
  for (const ConfigStore::Handle& config : state_.configs.List()) {
    std::string key = config->name.empty() ? "1" + config->plan->id() : "0" + config->name;
    if (key > request->page_token()) page.emplace(std::move(key), config);
    if (page.size() <= kPageSize) continue;
    page.erase(std::prev(page.end()));
    more = true;
  }
  for (const auto& [key, config] : page) {
    v1::ListConfigsResponse::Entry& entry = *response->add_configs();
    entry.set_config_id(config->plan->id());
    entry.set_name(config->name);
    entry.set_kind(config->plan->config().kind());
    entry.set_feature_count(static_cast<uint32_t>(config->plan->features().size()));
  }
  if (more) response->set_next_page_token(page.rbegin()->first);
  state_.metrics.CountCall(Method::kListConfigs, absl::StatusCode::kOk);
  return grpc::Status::OK;
}

}  // namespace exparse
