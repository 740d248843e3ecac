# All that is not gRPC. The Python extension has it too.
add_library(exparse_shm_client STATIC shm_connection.cc request_pieces.cc response.cc shared_memory.cc)
target_link_libraries(exparse_shm_client PUBLIC exparse_ring)

if(EXPARSE_GRPC)
  add_library(exparse_client STATIC client.cc connection.cc link.cc request.cc stream.cc)
  target_link_libraries(exparse_client PUBLIC exparse_shm_client exparse_transport)
endif()
