find_package(GTest CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
# conda-forge has no FarmHash, so a build with its compiler takes the system's too.
find_library(FARMHASH NAMES libfarmhash.a farmhash REQUIRED
  PATHS /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu CMAKE_FIND_ROOT_PATH_BOTH)

add_library(exparse_test_support STATIC
  support/context_oracle.cc support/encoder_oracle.cc
  support/derived_trees.cc support/heap_watch.cc support/model.cc support/model_rules.cc support/oracle.cc
  support/random_case.cc support/random_encoding.cc support/random_ids.cc support/value_tree.cc)
target_link_libraries(exparse_test_support PUBLIC exparse_core PRIVATE hwy::hwy OpenSSL::Crypto ${FARMHASH})
target_compile_options(exparse_test_support PRIVATE -O1)

# Test bodies are slow to optimize and quick to run.
function(exparse_add_test name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE exparse_test_support GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

exparse_add_test(core_test
  core/config_test.cc core/context_test.cc core/cost_test.cc core/encoder_test.cc
  core/fast_path_test.cc core/ids_test.cc
  core/layout_test.cc core/plan_test.cc
  core/property_test.cc core/refusal_test.cc core/schema_test.cc core/table_test.cc core/text_test.cc
  core/thread_test.cc)
target_link_libraries(core_test PRIVATE exparse_workloads)

exparse_add_test(analysis_test analysis/drift_test.cc)
target_link_libraries(analysis_test PRIVATE exparse_analysis)

exparse_add_test(io_test io/epoch_test.cc io/record_reader_test.cc io/record_writer_test.cc)
target_link_libraries(io_test PRIVATE exparse_io ZLIB::ZLIB)

if(NOT EXPARSE_GRPC)
  return()
endif()

exparse_add_test(engine_test
  service/api_test.cc service/engine_test.cc service/recent_test.cc service/resources_test.cc
  service/scheduler_test.cc)
target_link_libraries(engine_test PRIVATE exparse_engine)

exparse_add_test(service_test service/front_test.cc)
target_link_libraries(service_test PRIVATE exparse_service)

exparse_add_test(client_test clients/client_test.cc)
target_link_libraries(client_test PRIVATE exparse_client)
target_compile_definitions(client_test PRIVATE EXPARSE_BINARY="$<TARGET_FILE:exparse>")
add_dependencies(client_test exparse)

add_library(exparse_fuzz_targets STATIC
  fuzz/control_socket_target.cc fuzz/drift_target.cc fuzz/file_targets.cc fuzz/lean_target.cc
  fuzz/message_targets.cc fuzz/parser_targets.cc)
target_link_libraries(exparse_fuzz_targets
  PUBLIC exparse_test_support PRIVATE exparse_client exparse_engine exparse_io ZLIB::ZLIB)
target_compile_options(exparse_fuzz_targets PRIVATE -O1)

exparse_add_test(replay_test fuzz/replay_test.cc)
target_link_libraries(replay_test PRIVATE exparse_fuzz_targets)
target_compile_definitions(replay_test PRIVATE
  EXPARSE_CORPUS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus")

if(EXPARSE_FUZZ)
  add_executable(fuzzer fuzz/fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE exparse_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  foreach(library analysis core client engine io shm_client ring)
    target_compile_options(exparse_${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
