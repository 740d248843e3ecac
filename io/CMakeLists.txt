add_library(exparse_io STATIC
  batch_pipeline.cc batcher.cc checked_reader.cc compression.cc epoch_reader.cc file_system.cc
  find_files.cc record_place.cc record_reader.cc replace_file.cc selection.cc source.cc)
target_link_libraries(exparse_io PUBLIC exparse_core PkgConfig::isal PRIVATE absl::cleanup)
