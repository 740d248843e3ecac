# All that is not gRPC or HTTP, so that it can be tested under ThreadSanitizer.
add_library(exparse_engine STATIC
  api/api.cc
  api/batch_log.cc
  api/call_rules.cc
  api/intake.cc
  api/narrow_tensors.cc
  api/request_reader.cc
  api/response_writer.cc
  capture/capture.cc
  capture/capture_dir.cc
  configs/config_dir.cc
  configs/config_reference.cc
  configs/config_store.cc
  configs/named_configs.cc
  configs/serialized_configs.cc
  configs/write_watch.cc
  drift/drift_watch.cc
  drift/sampler.cc
  engine/engine.cc
  engine/memory_budget.cc
  engine/memory_policy.cc
  engine/scheduler.cc
  engine/work.cc
  metrics/callers.cc
  metrics/config_metrics.cc
  metrics/config_series.cc
  metrics/recent_errors.cc
  metrics/service_metrics.cc
  metrics/problems.cc
  process/log.cc
  process/resources.cc
  shared_memory/front.cc
  shared_memory/connection.cc)
target_compile_definitions(exparse_engine PUBLIC EXPARSE_VERSION="${PROJECT_VERSION}")
target_link_libraries(exparse_engine
  PUBLIC exparse_analysis exparse_ring PkgConfig::prometheus absl::time
  PRIVATE nlohmann_json::nlohmann_json)

add_library(exparse_service STATIC
  grpc/call.cc
  grpc/call_table.cc
  grpc/front.cc
  grpc/library_logs.cc
  grpc/standard_services.cc
  http/config_page.cc
  http/error_tables.cc
  http/html.cc
  http/http_server.cc
  http/metrics_page.cc
  http/status_page.cc
  http/problem_table.cc
  process/acceptor.cc
  process/address.cc
  process/listener.cc
  process/memory_guard.cc
  server.cc
  shared_memory/listeners.cc)
# Beast is slow to compile and seldom changes, and its speed does not matter here.
set_source_files_properties(http/http_server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -O1)
target_link_libraries(exparse_service
  PUBLIC exparse_engine exparse_transport exparse_standard_protos
  PRIVATE absl::cleanup absl::synchronization
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize> $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)
target_include_directories(exparse_service SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
