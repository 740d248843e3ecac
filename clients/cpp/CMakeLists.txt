# All that is not gRPC. The Python extension has it too.
add_library(exparse_lanes STATIC lane.cc request_pieces.cc response.cc shared_memory.cc)
target_link_libraries(exparse_lanes PUBLIC exparse_ring)

if(EXPARSE_GRPC)
  add_library(exparse_client STATIC client.cc connection.cc link.cc request.cc stream.cc)
  target_link_libraries(exparse_client PUBLIC exparse_lanes exparse_transport)
endif()
