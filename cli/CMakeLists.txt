# The load generator reads files too.
add_library(exparse_files STATIC record_files.cc)
target_link_libraries(exparse_files PUBLIC exparse_analysis)

add_executable(exparse
  check.cc file_commands.cc flags.cc infer.cc main.cc parse.cc record_json.cc
  server_commands.cc show.cc stats.cc)
target_link_libraries(exparse PRIVATE
  exparse_client exparse_files exparse_saved_model exparse_service CLI11::CLI11 nlohmann_json::nlohmann_json)
# Flag parsing is all templates, and is not worth optimizing.
set_source_files_properties(file_commands.cc flags.cc main.cc server_commands.cc
  PROPERTIES COMPILE_OPTIONS -O0)
