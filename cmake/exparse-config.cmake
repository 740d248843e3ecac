# Gives exparse::core, the parser, and exparse::client, the gRPC client.
include(${CMAKE_CURRENT_LIST_DIR}/library_dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/exparse-targets.cmake)
