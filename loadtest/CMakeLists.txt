add_library(exparse_workloads STATIC workloads.cc)
target_link_libraries(exparse_workloads PUBLIC exparse_core)

if(NOT EXPARSE_GRPC)
  return()
endif()
find_package(benchmark CONFIG REQUIRED)

add_library(exparse_file_workload STATIC file_workload.cc)
target_link_libraries(exparse_file_workload PUBLIC exparse_workloads exparse_files)

add_executable(exparse-load echo.cc load_generator.cc main.cc)
target_link_libraries(exparse-load PRIVATE
  exparse_client exparse_file_workload absl::synchronization CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O1)

add_executable(exparse-benchmark core_benchmark.cc)
target_link_libraries(exparse-benchmark PRIVATE exparse_file_workload exparse_engine benchmark::benchmark hwy::hwy)
