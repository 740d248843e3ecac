add_library(exparse_service STATIC
  address.cc
  admission.cc
  batch_handler.cc
  config_dir.cc
  config_service.cc
  config_store.cc
  health_service.cc
  http_server.cc
  log.cc
  metrics/config_metrics.cc
  metrics/config_series.cc
  metrics/recent_errors.cc
  metrics/service_metrics.cc
  metrics/status_page.cc
  parse_call.cc
  parse_service.cc
  pollers.cc
  request_reader.cc
  resources.cc
  response_writer.cc
  scheduler.cc
  server.cc)
target_compile_definitions(exparse_service PUBLIC EXPARSE_VERSION="${PROJECT_VERSION}")
target_link_libraries(exparse_service
  PUBLIC exparse_transport exparse_service_protos PkgConfig::prometheus absl::time
  PRIVATE gRPC::grpc++_reflection httplib::httplib nlohmann_json::nlohmann_json absl::cleanup absl::synchronization
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize> $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)
