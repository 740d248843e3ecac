add_library(exparse_core STATIC
  base/allowance.cc
  base/inflater.cc
  base/text.cc
  base/threads.cc
  buffer.cc
  columns/row_copier.cc
  compile/compiler.cc
  compile/fill.cc
  compile/program.cc
  compile/program_size.cc
  compile/scope.cc
  config/canonical.cc
  config/config_file.cc
  config/config_id.cc
  config/cross_options.cc
  config/id_options.cc
  config/json_document.cc
  config/packed_config.cc
  config/read_file.cc
  config/text_document.cc
  config/tfds_features.cc
  config/tfx_schema.cc
  config/vocabulary_file.cc
  context/context_reader.cc
  context/inheritance.cc
  context/joined_records.cc
  decode/chunk.cc
  decode/column_reader.cc
  decode/diagnosis.cc
  decode/fault_log.cc
  decode/finisher.cc
  decode/general_list.cc
  decode/kernels.cc
  decode/list_reader.cc
  decode/nested_reader.cc
  decode/serialized_tensor.cc
  decode/shaper.cc
  decode/sparse_sorter.cc
  decode/value_statistics.cc
  decode/wire.cc
  dtype.cc
  encode/arrow_reader.cc
  encode/column_writer.cc
  encode/piece_list.cc
  encode/refusal.cc
  encoder.cc
  error.cc
  message_converter.cc
  parser.cc
  plan.cc
  result.cc
  scan/cell_table.cc
  scan/key_counter.cc
  scan/key_set.cc
  scan/key_table.cc
  scan/record_scanner.cc
  scan/tail_copies.cc
  steps/boundaries_step.cc
  steps/cross.cc
  steps/fingerprint.cc
  steps/hash_step.cc
  steps/length.cc
  steps/sip_hash.cc
  steps/vocabulary.cc
  steps/vocabulary_step.cc
  survey/record_kind.cc
  survey/record_walker.cc
  table/array_writer.cc
  table/table_parser.cc
  table/table_plan.cc
  tensor.cc
  thread_pool.cc
  write/arrow_writer.cc
  write/assembler.cc
  write/dense_layout.cc
  write/ragged_layout.cc
  write/sparse_indices.cc
  write/sparse_layout.cc)
# Highway includes this file in itself. GCC 12 gives this warning inside its own AVX-512 headers.
set_source_files_properties(decode/kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# GCC would join neighbouring loads, which then stall on the separate stores just before them.
target_compile_options(exparse_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
target_compile_features(exparse_core PUBLIC cxx_std_20)
target_include_directories(exparse_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(exparse_core SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})
target_link_libraries(exparse_core
  PUBLIC exparse_protos absl::flat_hash_map absl::flat_hash_set absl::hash absl::inlined_vector absl::span absl::status
         absl::statusor absl::str_format absl::strings absl::cord Threads::Threads
  PRIVATE hwy::hwy PkgConfig::isal OpenSSL::Crypto $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
