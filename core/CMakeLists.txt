add_library(exparse_core STATIC
  allowance.cc
  assemble/assembler.cc
  assemble/part_writer.cc
  buffer.cc
  compiler.cc
  config/canonical.cc
  config/config_file.cc
  config/config_id.cc
  config/json_document.cc
  config/read_file.cc
  config/text_document.cc
  config/tfx_schema.cc
  config/vocabulary_file.cc
  decode/chunk.cc
  decode/column_reader.cc
  decode/fault_log.cc
  decode/general_list.cc
  decode/kernels.cc
  decode/key_set.cc
  decode/key_table.cc
  decode/list_reader.cc
  decode/nested_reader.cc
  decode/record_scanner.cc
  decode/scanner.cc
  decode/shaper.cc
  decode/sparse_sorter.cc
  decode/value_statistics.cc
  decode/wire.cc
  diagnosis.cc
  drift/baseline.cc
  drift/chart.cc
  drift/comparison.cc
  drift/quantile_sketch.cc
  drift/record_walker.cc
  drift/summarizer.cc
  drift/verdict.cc
  dtype.cc
  error.cc
  ids/fingerprint.cc
  ids/id_map.cc
  ids/word_table.cc
  parser.cc
  plain/message_converter.cc
  plain/value_tree.cc
  plan.cc
  program.cc
  record_kind.cc
  result.cc
  serialized_tensor.cc
  tensor.cc
  text.cc
  thread_pool.cc)
# Highway includes this file in itself. GCC 12 gives this warning inside its own AVX-512 headers.
set_source_files_properties(decode/kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# GCC would join neighbouring loads, which then stall on the separate stores just before them.
target_compile_options(exparse_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
target_compile_features(exparse_core PUBLIC cxx_std_20)
target_include_directories(exparse_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(exparse_core SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})
target_link_libraries(exparse_core
  PUBLIC exparse_protos absl::flat_hash_map absl::flat_hash_set absl::hash absl::span absl::status
         absl::statusor absl::str_format absl::strings absl::cord Threads::Threads
  PRIVATE hwy::hwy PkgConfig::isal OpenSSL::Crypto $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
