add_library(exparse_io STATIC
  batch_pipeline.cc batcher.cc checked_reader.cc compression.cc draft_file.cc epoch_reader.cc file_system.cc
  find_files.cc interleaver.cc prefetcher.cc record_copies.cc record_place.cc output_files.cc record_reader.cc record_writer.cc selection.cc source.cc
  table_reader.cc)
target_link_libraries(exparse_io PUBLIC exparse_core PkgConfig::isal PRIVATE absl::cleanup)
